"""From a box file to a labelling tool's files."""

import csv
import io
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mmevent.errors import InputError, warn
from mmevent.events.labels.box_csv import HEADER, csv_rows
from mmevent.events.labels.boxes import IGNORE
from mmevent.events.labels.empty_frames import EmptyFrames
from mmevent.labelling.coco import write_coco
from mmevent.labelling.cvat import write_cvat
from mmevent.labelling.drawn import Drawn
from mmevent.labelling.frame_table import FrameTable
from mmevent.labelling.label_studio import write_label_studio
from mmevent.labelling.metavision import write_metavision
from mmevent.labelling.reading import from_rows
from mmevent.labelling.text_formats import write_mot, write_yolo
from mmevent.outputs import OutputGuard, atomic_path, write_text

Files = dict[str, str]
WRITERS: dict[str, tuple[Callable[[Drawn, FrameTable, Sequence[str]], str | Files], str]] = {
    'cvat': (write_cvat, 'annotations.xml'),
    'mot': (write_mot, 'gt/gt.txt'),
    'yolo': (write_yolo, ''),
    'coco': (write_coco, 'annotations.json'),
    'label-studio': (write_label_studio, 'tasks.json'),
    'metavision': (write_metavision, 'labels_metavision.txt'),
}
"""Each format's writer, and the name of its main file in a folder or an archive."""


def _nearest(times: np.ndarray, to: np.ndarray) -> np.ndarray:
    after = np.searchsorted(times, to).clip(max=len(times) - 1)
    before = (after - 1).clip(0)
    return np.where(to - times[before] <= times[after] - to, times[before], times[after])


def clock_offset(times: np.ndarray, table: FrameTable, clock: str | None, source: Path) -> int:
    """What puts these label times on the frames' clock. Without ``clock``, theirs is the one that fits best."""
    other = -table.time_shift if table.clock == 'shifted' else table.time_shift
    if clock is not None or 2 * abs(other) < table.period:
        return 0 if clock in (None, table.clock) else other
    low, high = table.times[0] - table.period / 2, table.times[-1] + table.period / 2
    fits = [np.count_nonzero((times + offset >= low) & (times + offset <= high)) for offset in (0, other)]
    if 0 < fits[1] >= fits[0]:
        taken = 'on the other one' if fits[1] > fits[0] else f"on that of the frames, '{table.clock}'"
        warn(
            f'The recording has two clocks, {abs(other)} us apart. {source} is taken to be {taken}. --clock states it.'
        )
    return other if fits[1] > fits[0] else 0


def on_frames(boxes: np.ndarray, empty: EmptyFrames, table: FrameTable, classes: Sequence[str], source: Path) -> Drawn:
    """Each frame gets the boxes of the label time nearest to it, if that is within half a period."""
    frames, times = np.array(table.times), np.union1d(boxes['t'], empty.times)
    targets = _nearest(frames, times)
    is_kept = 2 * np.abs(targets - times) <= table.period
    if len(times):
        is_kept &= _nearest(times, targets) == times
        if not is_kept.any():
            raise InputError(
                f'{source} has times from {times[0]} to {times[-1]}, but the frames are from {frames[0]} to '
                f'{frames[-1]}. Check that both are of one recording, and on one clock.'
            )
    if moved := np.count_nonzero(is_kept & (targets != times)):
        warn(f'{moved} label times of {source} lie between frames. Their boxes go to the nearest, and take its time.')
    places = np.searchsorted(times, boxes['t'])
    kept = boxes[is_kept[places]]
    kept['t'] = targets[places[is_kept[places]]]
    drawn = from_rows(kept, [classes[each] for each in kept['class_id']])
    drawn.seen = set((frames if empty.everywhere else targets[is_kept]).tolist())
    drawn.notes['boxes at times without a frame, left out'] += len(boxes) - len(kept)
    return drawn


def as_csv(boxes: np.ndarray, classes: Sequence[str]) -> str:
    extra = [name for name in ('track_id', IGNORE) if name in (boxes.dtype.names or ()) and boxes[name].any()]
    text = io.StringIO()
    csv.writer(text, lineterminator='\n').writerows([[*HEADER, *extra], *csv_rows(boxes, classes, extra)])
    return text.getvalue()


def save(content: str | Files, main_name: str, target: Path, guard: OutputGuard) -> None:
    """As an archive if ``target`` ends in .zip, as the main file alone if it has that suffix, and else as a folder."""
    files = {main_name: content} if isinstance(content, str) else content
    if target.suffix.lower() == '.zip':
        with guard.writing(target), atomic_path(target) as partial, zipfile.ZipFile(partial, 'w') as archive:
            for name, text in files.items():
                archive.writestr(name, text, zipfile.ZIP_DEFLATED)
        return
    is_one_file = main_name and target.suffix and not target.is_dir()
    paths = {target: files[main_name]} if is_one_file else {target / name: text for name, text in files.items()}
    # A file of an earlier export would say that its frame has boxes.
    outdated = [] if main_name else [path for path in target.glob('*_[0-9]*.txt') if path not in paths]
    outdated = [path for path in outdated if any(name[:-10] == path.name[:-10] for name in files)]
    with guard.writing(*paths, *outdated):
        for path, text in paths.items():
            write_text(path, text)
        for path in outdated:
            path.unlink()
