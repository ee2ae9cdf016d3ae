"""How many of the real road sample's 147 cars each teacher finds through ``labels auto``, and how fast.

Each of the sample's 59 times is compared with the nearest labelled time, at IoU 0.5. Only kept boxes find a car. Every
other box at those times counts against the teacher, an ignored one too. The time is the CPU's, on one thread, for a
whole call of ``auto_label`` in a running program. It needs ``samples/road`` in ``$MMEVENT_TEST_DATA``, and
for DETR the extra "teachers".
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

import mmevent
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored
from mmevent.labels.empty_frames import empty_frames_file, read_empty_frames

ROAD = Path(os.environ.get('MMEVENT_TEST_DATA', Path(__file__).parents[3] / 'shared'), 'samples/road')
TEACHERS: dict[str, dict[str, Any]] = {
    'motion': dict(teacher='motion'),
    'detr': dict(teacher='facebook/detr-resnet-50', classes=['car=car,truck,bus']),
}
"""The arguments of ``auto_label`` for each row."""
_TIMING_SECONDS = 3
"""A teacher runs again until it has taken this long in all, and the median counts."""


class Tally(NamedTuple):
    cars: int
    found: int
    other_kept: int
    ignored: int


def true_cars(folder: Path = ROAD) -> np.ndarray:
    """Read the sample's boxes, which are model-labelled."""
    rows = np.genfromtxt(folder / 'moving_cars.csv', delimiter=',', names=True, dtype=None)
    corners = np.c_[rows['x'], rows['y'], rows['x'] + rows['w'], rows['y'] + rows['h']]
    return mmevent.make_boxes(rows['t'], corners, 0, track_id=rows['track_id'])


def tally(boxes: np.ndarray, times: np.ndarray, cars: np.ndarray) -> Tally:
    """Compare the cars of each time with the boxes at the nearest of ``times``."""
    found = kept = ignored = 0
    for true_time in np.unique(cars['t']):
        near = boxes[boxes['t'] == times[np.abs(times - true_time).argmin()]]
        is_kept = ~is_ignored(near)
        fits = corner_overlaps(corners_of(near[is_kept]), corners_of(cars[cars['t'] == true_time])) >= 0.5
        found += int(fits[linear_sum_assignment(fits, maximize=True)].sum())
        kept += int(is_kept.sum())
        ignored += int((~is_kept).sum())
    return Tally(len(cars), found, kept - found, ignored)


def tally_labels(box_file: Path, cars: np.ndarray) -> Tally:
    """Do as ``tally`` for what ``labels auto`` wrote."""
    boxes = mmevent.read_boxes(box_file)
    empty_file = empty_frames_file(box_file)
    times = boxes['t']
    if empty_file.exists():
        times = np.union1d(times, read_empty_frames(empty_file).times)
    return tally(boxes, times, cars)


def measure(arguments: dict[str, Any]) -> tuple[Tally, float]:
    """Label the sample, and give the tally and the CPU seconds."""
    seconds: list[float] = []
    while sum(seconds) < _TIMING_SECONDS:
        with tempfile.TemporaryDirectory() as out:
            began = time.process_time()
            made = mmevent.auto_label(ROAD / 'road.aedat4', out, **{'classes': ['car'], **arguments})
            seconds.append(time.process_time() - began)
            counts = tally_labels(made.paths['road'], true_cars())
    return counts, float(np.median(seconds))


def main() -> None:
    from common import describe_machine, print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--teachers', nargs='+', choices=list(TEACHERS), default=list(TEACHERS))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    describe_machine()
    events = mmevent.open_events(ROAD / 'road.aedat4')
    duration = (events.last_time - events.first_time) / 1e6
    rows = []
    for name in args.teachers:
        counts, seconds = measure(TEACHERS[name])
        found = f'{counts.found} of {counts.cars} ({counts.found / counts.cars:.0%})'
        rows.append([name, found, counts.other_kept, counts.ignored, f'{seconds:.3f}', duration / seconds])
    print_table(['Teacher', 'Found', 'Other kept boxes', 'Ignored boxes', 'CPU seconds', 'Times real time'], rows)


if __name__ == '__main__':
    main()
