"""Peak memory of the whole ``mmevent simulate``, with labels and kept pictures, on a video and on ten times its length.

The video is the start of PETS, played forwards and backwards. It needs ``samples/video`` in ``$MMEVENT_TEST_DATA``.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from pets import SAMPLES

from mmevent import open_pictures

SHORT = 200


def write_video(folder: Path, count: int) -> None:
    """Write ``walk.mp4`` with so many pictures, and their labels as ``gt.txt``."""
    pictures = open_pictures(SAMPLES / 'pets.mp4')
    start = [pictures.read(number) for number in range(20)]
    rows = np.loadtxt(SAMPLES / 'pets_gt.txt', delimiter=',')
    writer = cv2.VideoWriter(str(folder / 'walk.mp4'), cv2.VideoWriter_fourcc(*'mp4v'), 10, pictures.size)
    with (folder / 'gt.txt').open('w') as labels:
        for number in range(count):
            shown = abs(number % 38 - 19)
            writer.write(start[shown])
            for row in rows[rows[:, 0] == shown + 1]:
                print(number + 1, *row[1:], sep=',', file=labels)
    writer.release()


def measure(folder: Path, count: int) -> list[int]:
    """Simulate a video of this length, and give its row of the table."""
    write_video(folder, count)
    command = [sys.executable, '-m', 'mmevent', 'simulate', folder / 'walk.mp4', '--labels', folder / 'gt.txt']
    process = subprocess.Popen([*command, '--keep-pictures', '2', '--out', folder / 'out'], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit('mmevent simulate failed')
    megabytes = round((folder / 'out/walk_td.dat').stat().st_size / 1e6)
    return [count, megabytes, round(usage.ru_maxrss / 1024), round(usage.ru_utime + usage.ru_stime)]


if __name__ == '__main__':
    table = []
    for length in (2, SHORT, 10 * SHORT):  # The first run compiles the kernels, which takes memory of its own.
        with tempfile.TemporaryDirectory() as temporary:
            table.append(measure(Path(temporary), length))
    # A child's peak begins at its parent's, so torch is imported only now.
    from common import describe_machine, print_table

    describe_machine()
    print_table(['Pictures', 'Events, MB', 'Peak resident MiB', 'CPU seconds'], table[1:])
