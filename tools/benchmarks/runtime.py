"""From events to boxes on one thread: ``StreamingDetector`` in torch against ``OnnxDetector``, in turns.

Then the runtime's start-up and memory, in a process of its own. It needs the folder of `mmevent demo`.
"""

# That process runs this file too, and must not load torch. So each function imports what only it needs.
import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmevent import OnnxDetector, open_events

PERIOD = 50_000
FRAMES = 14
ROUNDS = {'convlstm_demo': 100, 'rvt_tiny_gen1': 20}


def player(detector: Any, recording: Path) -> Callable[[], None]:
    """Give a function that feeds the recording's first 14 frames, one a packet, and later in time at each call."""
    file = open_events(recording)
    stream = detector.stream(file.size)
    packets = [file.read(frame * PERIOD, (frame + 1) * PERIOD) for frame in range(FRAMES)]

    def play() -> None:
        for packet in packets:
            stream.feed(packet)
            packet.t = packet.t + FRAMES * PERIOD

    return play


def prepare(demo: Path, folder: Path) -> None:
    """Put a recording, a checkpoint and an ONNX file of each model into ``folder``."""
    import torch
    from common import GEN1, street_events

    from mmevent import StreamingDetector, build_model, write_dat
    from mmevent.apis import export_onnx

    (folder / 'convlstm_demo.pth').symlink_to(demo.absolute() / 'model.pth')
    (folder / 'convlstm_demo.dat').symlink_to(demo.absolute() / 'data/test/simulated_001_td.dat')
    write_dat(folder / 'rvt_tiny_gen1.dat', street_events(), GEN1)
    torch.save(build_model('rvt_tiny_gen1').state_dict(), folder / 'rvt_tiny_gen1.pth')  # Untrained, so NMS is idle.
    for name in ROUNDS:
        export_onnx(StreamingDetector(name, folder / f'{name}.pth', 'cpu'), folder / f'{name}.onnx')


def print_footprint(model: Path, minutes: float) -> None:
    """Print the time of the first frame, then the memory in MB after a tenth of the frames, and at its peak."""
    import psutil

    detector = OnnxDetector(model, threads=1)
    file = open_events(model.with_suffix('.dat'))
    assert detector.stream(tracker=True).feed(file.read(0, PERIOD + 5000))
    print(time.time(), flush=True)

    process = psutil.Process()
    stream = detector.stream(tracker=True)
    sizes = []
    for frame in range(round(minutes * 60e6 / PERIOD)):
        lap, position = divmod(frame, FRAMES)
        packet = file.read(position * PERIOD, (position + 1) * PERIOD)
        packet.t = packet.t + lap * FRAMES * PERIOD
        stream.feed(packet)
        sizes.append(process.memory_info().rss / 1e6)
    print(sizes[len(sizes) // 10], max(sizes))


def measure_footprint(model: Path, minutes: float) -> list[float]:
    """Give the seconds to a new process's first frame, and its two sizes."""
    command = [sys.executable, __file__, '--footprint', str(model), '--minutes', str(minutes)]
    start = time.time()
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    first_frame, early_size, peak_size = (float(word) for word in printed.split())
    return [first_frame - start, early_size, peak_size]


def compare(demo: Path, folder: Path, minutes: float) -> None:
    import torch
    from common import describe_machine, interleaved_medians, print_table

    from mmevent import StreamingDetector

    torch.set_num_threads(1)
    describe_machine()
    prepare(demo, folder)
    rows = []
    for name, rounds in ROUNDS.items():
        recording = folder / f'{name}.dat'
        exported = folder / f'{name}.onnx'
        jobs = {
            'torch': player(StreamingDetector(name, folder / f'{name}.pth', 'cpu'), recording),
            'onnx': player(OnnxDetector(exported, threads=1), recording),
        }
        seconds = interleaved_medians(jobs, rounds)
        in_torch = 1e3 * seconds['torch'] / FRAMES
        in_onnx = 1e3 * seconds['onnx'] / FRAMES
        rows.append([name, in_torch, in_onnx, in_torch / in_onnx, *measure_footprint(exported, minutes)])
    print_table(['CPU ms a frame', 'torch', 'ONNX', 'Ratio', 'First frame, s', 'MB after a tenth', 'Peak MB'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--demo', type=Path, default=Path('work_dirs/demo'))
    parser.add_argument('--minutes', type=float, default=10, help='of events, for the memory')
    parser.add_argument('--footprint', type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.footprint:
        print_footprint(args.footprint, args.minutes)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            compare(args.demo, Path(temporary), args.minutes)
