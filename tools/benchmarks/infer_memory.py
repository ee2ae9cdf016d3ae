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

if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('demo', type=Path, nargs='?', default=Path('work_dirs/demo'), help='what `mmevent demo` wrote')
    demo, rows = parser.parse_args().demo, []
    describe_machine()
    for minutes in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = write_tiled(Path(folder), simulate(TILE_FRAMES, 0)[0], minutes * 60_000_000 // PERIOD, SENSOR_SIZE)
            command = [
                '-m',
                'mmevent',
                'infer',
                demo / 'config.py',
                demo / 'model.pth',
                path,
                '--out',
                Path(folder, 'out'),
            ]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit('mmevent infer failed')
            rows.append(
                [
                    minutes,
                    round(path.stat().st_size / 1e6),
                    round(usage.ru_maxrss / 1024),
                    round(time.perf_counter() - start),
                ]
            )
    print_table(['Minutes', 'File, MB', 'Peak resident MiB', 'Seconds'], rows)
