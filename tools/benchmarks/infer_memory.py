"""Peak memory of ``mmevent infer``, video included, on a short and a long recording: a demo recording, repeated."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import PERIOD, TILE_FRAMES, describe_machine, print_table, write_tiled

from mmevent.simulation.demo_scenes import SENSOR_SIZE, simulate


def measure(demo: Path, minutes: int, folder: Path) -> list[int]:
    """Run ``infer`` on a recording of this length, and give its row of the table."""
    events, _ = simulate(TILE_FRAMES, 0)
    recording = write_tiled(folder, events, minutes * 60_000_000 // PERIOD, SENSOR_SIZE)
    command = [sys.executable, '-m', 'mmevent', 'infer', demo / 'model.pth', recording, '--out', folder / 'out']
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit('mmevent infer failed')
    return [minutes, round(recording.stat().st_size / 1e6), round(usage.ru_maxrss / 1024), round(seconds)]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('demo', type=Path, nargs='?', default=Path('work_dirs/demo'), help='what `mmevent demo` wrote')
    args = parser.parse_args()
    describe_machine()
    rows = []
    for length in (1, 10):
        with tempfile.TemporaryDirectory() as temporary:
            rows.append(measure(args.demo, length, Path(temporary)))
    print_table(['Minutes', 'File, MB', 'Peak resident MiB', 'Seconds'], rows)
