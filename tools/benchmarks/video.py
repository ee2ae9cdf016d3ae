"""Drawing and writing 720p video of 500,000 events a frame, against OpenCV's VP9 encoder, in wall-clock time."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from common import PERIOD, TILE_FRAMES, describe_machine, print_table, street_events
from loader import spread_over_1mpx

from mmevent import open_events
from mmevent.visualization.drawing import events_picture
from mmevent.visualization.writers import video_writer

SIZE = (1280, 720)


def write(name: str, path: Path, pictures: Iterator[np.ndarray]) -> None:
    if name == 'VP9 through OpenCV':
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*'VP90'), 20, SIZE)
        for picture in pictures:
            writer.write(picture)
        writer.release()
    else:
        with video_writer(path, 20) as append:
            for picture in pictures:
                append(picture)


if __name__ == '__main__':
    describe_machine()
    file = open_events(spread_over_1mpx(street_events()), SIZE)
    rows = []
    frames = [file.read(number * PERIOD, (number + 1) * PERIOD) for number in range(TILE_FRAMES)] * 2
    with tempfile.TemporaryDirectory() as folder:
        for name, file_name in {'WebM': 'a.webm', 'MP4': 'a.mp4', 'VP9 through OpenCV': 'b.webm'}.items():
            start = time.perf_counter()
            write(name, Path(folder, file_name), (events_picture(events, SIZE) for events in frames))
            rate = len(frames) / (time.perf_counter() - start)
            rows.append([name, rate, Path(folder, file_name).stat().st_size / len(frames) / 1e3])
    print_table(['Video', 'Frames a second', 'kB a frame'], rows)
