"""Reading all pictures of a real video and of a real AEDAT4 file, beside the plainest loop of another decoder."""

import time
from collections.abc import Callable

import aedat
import cv2
import numpy as np
from common import SAMPLE, describe_machine, print_table

from mmevent import open_pictures

VIDEO = SAMPLE.parents[1] / 'video/pets.mp4'
DAVIS = SAMPLE.parents[1] / 'road/road.aedat4'
TURNS = 5


def with_opencv() -> int:
    capture = cv2.VideoCapture(str(VIDEO))
    count = 0
    while capture.read()[0]:
        count += 1
    return count


def with_aedat() -> int:
    return sum('frame' in packet for packet in aedat.Decoder(str(DAVIS)))


def milliseconds_a_picture(job: Callable[[], int]) -> float:
    start = time.process_time()
    count = job()
    return 1000 * (time.process_time() - start) / count


def main() -> None:
    describe_machine()
    rows = []
    for path, peer_name, peer in ((VIDEO, 'OpenCV', with_opencv), (DAVIS, 'aedat', with_aedat)):
        jobs = (lambda path=path: sum(1 for _ in open_pictures(path)), peer)
        ours, theirs = np.median([[milliseconds_a_picture(job) for job in jobs] for _ in range(TURNS)], axis=0)
        rows.append([path.name, f'{ours:.2f}', f'{theirs:.2f} ({peer_name})'])
    print_table(['File', 'open_pictures, ms a picture', 'Other decoder'], rows)


if __name__ == '__main__':
    main()
