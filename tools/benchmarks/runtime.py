"""From events to boxes on one thread: ``OnnxDetector`` against a release's ``StreamingDetector``, in turns.

Then the runtime's start-up and memory, in a process of its own. It needs the folder of `mmevent demo`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from turns import ROOT, Server, extract_release, serve

from mmevent.events import open_events

PERIOD, FRAMES = 50_000, 14
MODELS = {'demo': 'convlstm_demo', 'rvt': 'rvt_tiny_gen1'}


def player(detector: Any, recording: Path, **options: Any) -> Callable[[], None]:
    """Each call feeds the recording's first 14 frames again, later in time, in packets of one frame."""
    file, laps = open_events(recording), count()
    stream, packets = (
        detector.stream(file.size, **options),
        [file.read(n * PERIOD, (n + 1) * PERIOD) for n in range(FRAMES)],
    )

    def play() -> None:
        shift = FRAMES * PERIOD * bool(next(laps))
        for packet in packets:
            packet.t = packet.t + shift
            stream.feed(packet)

    return play


def jobs(folder: Path, kind: str) -> dict[str, Callable[[], None]]:
    if kind == 'onnx':
        from mmevent.runtime import OnnxDetector

        detectors = {name: OnnxDetector(folder / f'{name}.onnx', threads=1) for name in MODELS}
    else:
        import torch

        from mmevent import StreamingDetector

        torch.set_num_threads(1)
        detectors = {name: StreamingDetector(config, folder / f'{name}.pth') for name, config in MODELS.items()}
    return {name: player(detector, folder / f'{name}.dat') for name, detector in detectors.items()}


def footprint(folder: Path, name: str, minutes: float) -> None:
    import psutil

    from mmevent.runtime import OnnxDetector

    detector, process = OnnxDetector(folder / f'{name}.onnx', threads=1), psutil.Process()
    assert detector.stream(tracker=True).feed(open_events(folder / f'{name}.dat').read(0, PERIOD + 5000))
    print(time.time(), flush=True)
    stream, file, sizes = detector.stream(tracker=True), open_events(folder / f'{name}.dat'), []
    for frame in range(laps := round(minutes * 60e6 / PERIOD)):
        packet = file.read(frame % FRAMES * PERIOD, (frame % FRAMES + 1) * PERIOD)
        packet.t = packet.t + frame // FRAMES * FRAMES * PERIOD
        stream.feed(packet)
        sizes.append(process.memory_info().rss / 1e6)
    print(sizes[laps // 10], max(sizes))


def prepare(demo: Path, folder: Path) -> None:
    import torch
    from common import GEN1, street_events

    from mmevent import StreamingDetector, build_model, load_config, write_dat
    from mmevent.apis import export_onnx

    (folder / 'demo.pth').symlink_to(demo.absolute() / 'model.pth')
    (folder / 'demo.dat').symlink_to(demo.absolute() / 'data/test/simulated_001_td.dat')
    write_dat(folder / 'rvt.dat', street_events(), GEN1)
    torch.save(build_model(load_config(MODELS['rvt'])).state_dict(), folder / 'rvt.pth')  # Untrained, so NMS is idle.
    for name, config in MODELS.items():
        export_onnx(StreamingDetector(config, folder / f'{name}.pth', 'cpu'), folder / f'{name}.onnx')


def compare(args: argparse.Namespace, folder: Path) -> None:
    from common import describe_machine, print_table

    describe_machine()
    prepare(args.demo, folder)
    sides = {'torch': extract_release(args.release, folder), 'onnx': ROOT}
    servers = [Server([__file__, '--serve', kind, '--folder', folder], source) for kind, source in sides.items()]
    rows = []
    for name, rounds in dict(demo=100, rvt=20).items():
        seconds = Server.take_turns(servers, name, rounds)
        command = [
            sys.executable,
            __file__,
            '--footprint',
            name,
            '--folder',
            str(folder),
            '--minutes',
            str(args.minutes),
        ]
        start = time.time()
        first, *sizes = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
        rows.append(
            [
                MODELS[name],
                *1e3 * np.median(seconds, 0) / FRAMES,
                np.median(seconds[:, 0] / seconds[:, 1]),
                first - start,
                *sizes,
            ]
        )
    print_table(
        ['CPU ms a frame', args.release, 'Runtime', 'Ratio', 'First frame, s', 'MB after a tenth', 'Peak MB'], rows
    )


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--demo', type=Path, default=Path('work_dirs/demo'))
    parser.add_argument('--release', default='e9fdd6e')
    parser.add_argument('--minutes', type=float, default=10, help='of events, for the memory')
    for hidden in ('--serve', '--footprint', '--folder'):
        parser.add_argument(hidden, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(lambda: jobs(Path(args.folder), args.serve))
    elif args.footprint:
        footprint(Path(args.folder), args.footprint, args.minutes)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(args, Path(temporary))
