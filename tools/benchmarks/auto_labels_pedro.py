"""How many people a picture detector finds in our reconstruction of PEDRo's nine real samples, through `labels auto`.

Each sample is 40 ms of a moving camera, with no earlier events. It needs the extra "teachers".
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from common import SAMPLE, describe_machine, print_table
from scipy.optimize import linear_sum_assignment

from mmevent import Events, auto_label, open_events, read_boxes, write_dat
from mmevent.datasets.layouts.frame_labels import read_voc
from mmevent.labels.boxes import corner_overlaps, corners_of, is_ignored

PEDRO = SAMPLE.parents[1] / 'pedro'
SIZE = (346, 260)
END = 50_000
"""Each sample is moved in time so that its last event, where its boxes belong, ends the first frame."""


def write_samples(folder: Path) -> dict[str, np.ndarray]:
    """Write each sample as a recording of its own, and give the corners of its people by its name."""
    people = {}
    folder.mkdir(parents=True, exist_ok=True)
    for path in sorted(PEDRO.glob('numpy/*/*.npy')):
        name = f'{path.parent.name}_{path.stem}'
        events = open_events(path, SIZE).read()
        write_dat(folder / f'{name}_td.dat', Events(events.t - events.t[-1] + END, events.x, events.y, events.p), SIZE)
        people[name] = corners_of(read_voc(PEDRO / f'xml/{path.parent.name}/{path.stem}.xml', END, ['person']))
    if not people:
        raise SystemExit(f'There are no samples in {PEDRO}. Set MMEVENT_TEST_DATA.')
    return people


def count_found(people: np.ndarray, boxes: np.ndarray) -> int:
    """The people that have a box of their own at IoU 0.5."""
    fits = corner_overlaps(people, corners_of(boxes)) >= 0.5
    return int(fits[linear_sum_assignment(fits, maximize=True)].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--teacher', default='facebook/detr-resnet-50')
    parser.add_argument('--no-mirror', dest='mirror', action='store_false')
    parser.add_argument('--work-dir', type=Path, help='keeps the recordings and their labels')
    args = parser.parse_args()
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.work_dir or Path(scratch)
        people = write_samples(folder / 'recordings')
        made = auto_label(
            folder / 'recordings', folder / 'labels', teacher=args.teacher, classes=['person'], mirror=args.mirror
        )
        rows = []
        for name, corners in people.items():
            boxes = read_boxes(made.paths[name])
            labels = boxes[~is_ignored(boxes)]
            found = count_found(corners, labels)
            found_with_ignored = count_found(corners, boxes)
            ignored = len(boxes) - len(labels)
            rows.append([name, len(corners), found, len(labels) - found, ignored, found_with_ignored - found])
    rows.append(['All', *np.sum([row[1:] for row in rows], 0).tolist()])
    print_table(['Sample', 'People', 'Found', 'False boxes', 'Ignored boxes', 'Of those, on other people'], rows)


if __name__ == '__main__':
    main()
