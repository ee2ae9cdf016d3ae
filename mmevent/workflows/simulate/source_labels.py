"""The labels of a video or of pictures, as box rows on their clock."""

import re
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import read_boxes
from mmevent.labels.empty_frames import empty_frames_file, read_empty_frames
from mmevent.labels.formats.listing import listed_files
from mmevent.labels.formats.opening import from_rows, read_labels
from mmevent.labels.formats.tool_labels import FOREIGN, ODDLY_NUMBERED, Drawn, Hints
from mmevent.labels.importing import to_boxes
from mmevent.utils.errors import InputError, MissingInputError, naming_errors, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.text_rows import open_text
from mmevent.workflows.simulate.label_clock import LabelClock, move_labels
from mmevent.workflows.simulate.picture_table import PictureTable

OFF_PICTURE = Reason(
    'boxes',
    'dropped',
    'outside the pictures',
    share=0.05,
    advice='If they were drawn on pictures of another size, give that as --label-size.',
)
OFF_CLOCK = Reason(
    'boxes',
    'dropped',
    'before the first picture or after the last',
    share=0.05,
    advice="Their times must be microseconds on the pictures' clock. Check --fps and --label-time-unit.",
)
NOT_BACKGROUND = Reason(
    'frames', 'dropped', 'that hold only tags or shapes without a usable box', 0.05, 'They stay unlabelled.'
)
ROUNDED = Reason('label times', 'moved', "from whole milliseconds to their pictures' own", NEVER)
_WITH_TIMES = ('CSV', 'a box file', 'Metavision')
_NAMED_BY_PICTURE = ('YOLO', 'COCO', 'Pascal VOC', 'LabelMe')


class Labels(NamedTuple):
    """The rows of a box file, and the times of the pictures that were seen and hold nothing."""

    boxes: np.ndarray
    empty_times: np.ndarray

    def between(self, first: int, last: int) -> 'Labels':
        """Give a copy of the labels from the time ``first`` to ``last``, both included."""
        boxes = self.boxes[(self.boxes['t'] >= first) & (self.boxes['t'] <= last)]
        return Labels(boxes, self.empty_times[(self.empty_times >= first) & (self.empty_times <= last)])

    def scaled(self, old_size: Size, new_size: Size) -> 'Labels':
        """Give the labels for pictures that were resized."""
        boxes = self.boxes.copy()
        for fields, old, new in zip(('xw', 'yh'), old_size, new_size):
            for name in fields:
                boxes[name] *= new / old
        return Labels(boxes, self.empty_times)


@dataclass(frozen=True)
class LabelOptions:
    """What the user has said about the labels. The names are those of ``simulate_recordings``."""

    classes: Sequence[str] = ()
    skip: Sequence[str] = ()
    format: str | None = None
    no_empty: bool = False
    count_from: int | None = None
    label_size: Size | None = None
    label_time_unit: str | None = None
    clock: str = 'auto'


def size_of_labels(path: Path, options: LabelOptions, picture_size: Size) -> Size:
    """Give the size of the pictures that were labelled. MOT does not state it, but a ``seqinfo.ini`` beside it may."""
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    if options.label_size:
        return options.label_size
    if path.suffix.lower() == '.zip' and not zipfile.is_zipfile(path):
        return picture_size  # The reader says what is wrong with it.
    with listed_files(path) as (_, beside):
        for file in beside:
            if file.name.lower() == 'seqinfo.ini':
                with open_text(file) as opened:
                    sides = dict(re.findall(r'im(width|height)\s*=\s*([1-9]\d*)', opened.read().lower()))
                if len(sides) == 2:
                    return int(sides['width']), int(sides['height'])
    return picture_size


def read_drawn(
    path: Path, table: PictureTable, options: LabelOptions, ledger: Ledger, clock: LabelClock | None = None
) -> Drawn:
    """Read a labelling tool's export, or a box file."""
    hints = Hints(
        ledger, options.skip, 'stretch', count_from=options.count_from, has_one_class=len(options.classes) == 1
    )
    entered_before = ledger.entries.copy()
    if path.suffix.lower() == '.npy':
        drawn = from_rows(read_boxes(path, options.label_time_unit), kind='a box file', hints=hints)
    else:
        drawn = _read_export(path, table, options, hints)
    side_file = empty_frames_file(path)
    is_all_seen = False
    if path.stem.lower().endswith('_bbox') and side_file.is_file():
        empty = read_empty_frames(side_file, options.label_time_unit)
        drawn.seen.update(empty.times.tolist())
        is_all_seen = empty.everywhere
    if clock is not None and drawn.kind in _WITH_TIMES:
        shift = clock.shift_of(drawn)
        if shift and drawn.kind == 'Metavision':  # Its tracks are filled in at the pictures' times on its own clock.
            ledger.entries = entered_before
            shifted = replace(table, times=[time - shift for time in table.times])
            drawn = read_labels(path, shifted, format='metavision', hints=hints)
        if shift:
            move_labels(drawn, shift)
    if is_all_seen:
        drawn.seen.update(table.times)
    if not drawn.seen and ledger[FOREIGN]:
        raise InputError(
            f'{path} names none of the pictures of {table.recording}. Name each label after its picture, or after '
            "the picture's number, and then give --count-from 0 or --count-from 1."
        )
    _question_numbering(drawn, table, path, options)
    return drawn


def _read_export(path: Path, table: PictureTable, options: LabelOptions, hints: Hints) -> Drawn:
    """Read what a tool has exported, and bring labels that count frames to their pictures' times."""
    entries_before = hints.ledger.entries.copy()
    read = partial(read_labels, path, table, bool(options.classes), options.label_time_unit, format=options.format)
    drawn = read(hints=hints)
    if not table.is_counted:
        return drawn
    counted = table.as_counted()
    # Other names come second, since one export may hold the labels of several videos.
    if not drawn.seen and options.count_from is not None:
        hints.ledger.entries = entries_before
        counted.takes_any_name = True
        drawn = read(hints=hints)
    if table.numbering is not None and drawn.seen:
        with naming_errors(path):
            table.numbering.place(drawn, counted, table.times, counted.is_asked_by_number)
    return drawn


def _question_numbering(drawn: Drawn, table: PictureTable, path: Path, options: LabelOptions) -> None:
    """Warn where the labels may belong to other pictures than it seems, or where pictures may not have been seen."""
    times = table.times
    is_guessed = table.video and options.count_from is None and drawn.kind.startswith(_NAMED_BY_PICTURE)
    if is_guessed and len(times) > 1 and min(drawn.seen, default=0) == times[1] and not drawn.ledger[ODDLY_NUMBERED]:
        warn(
            f'The first picture of {path} has the number 1, and is taken for the second of the video. If they count '
            'from 1, as those from ffmpeg do, give --count-from 1. Otherwise give --count-from 0.'
        )
    if not drawn.kind.startswith('MOT') or options.no_empty or not drawn.boxes:
        return
    numbers = sorted({table.frame_at[box.time] for box in drawn.boxes})
    step = int(np.gcd.reduce(np.diff(numbers)))
    if len(numbers) > 3 and step > 1:
        warn(f'{path} has boxes on one picture in {step}. The others count as empty, unless you give --no-empty.')
    elif 4 * (len(drawn.seen) - numbers[-1] - 1) > len(drawn.seen):
        warn(
            f'{path} has no box after picture {numbers[-1]} of {len(times)}, so the rest count as empty. '
            'If nobody looked at them, give --range or --no-empty.'
        )


def to_labels(drawn: Drawn, table: PictureTable, path: Path, options: LabelOptions) -> Labels:
    """Number the classes, and leave out what lies off the pictures or their times."""
    ledger = drawn.ledger
    ledger.add_total('boxes', len(drawn.boxes))
    ledger.add_total('frames', len(drawn.seen))
    if not drawn.seen:
        raise InputError(f'{path} labels no picture. Check the file.')
    boxes = to_boxes(drawn, path, options.classes, options.skip)
    width, height = table.sensor_size
    is_across = (boxes['x'] < width) & (boxes['x'] + boxes['w'] > 0)
    is_on_picture = is_across & (boxes['y'] < height) & (boxes['y'] + boxes['h'] > 0)
    ledger.enter(OFF_PICTURE, len(boxes) - int(is_on_picture.sum()))
    boxes = boxes[is_on_picture]

    empty = []
    if not options.no_empty:
        empty = sorted(drawn.background())
        ledger.enter(NOT_BACKGROUND, len(drawn.left_out - set(boxes['t'].tolist())))
    times = _snapped(np.concatenate([boxes['t'], np.array(empty, np.int64)]), np.array(table.times, np.int64), ledger)
    boxes['t'] = times[: len(boxes)]
    labels = Labels(boxes, times[len(boxes) :]).between(table.times[0], table.times[-1])
    ledger.enter(OFF_CLOCK, len(boxes) - len(labels.boxes))
    return labels


def refuse_total_loss(path: Path, kept: Sequence[Labels | None], entered: Counter[Reason]) -> None:
    """Refuse a file of which no box is ``kept``, if the ledger's entries for it say that some were lost."""
    reason = max(OFF_PICTURE, OFF_CLOCK, key=entered.__getitem__)
    if entered[reason] and not any(len(labels.boxes) for labels in kept if labels is not None):
        raise InputError(f'No box of {path} is left: {entered[reason]:,} lie {reason.cause}. {reason.advice}')


def _snapped(times: np.ndarray, picture_times: np.ndarray, ledger: Ledger) -> np.ndarray:
    """Give a picture's own time to those that differ from it only by rounding."""
    middles = picture_times[:-1] + np.diff(picture_times) // 2
    distinct, places = np.unique(times, return_inverse=True)
    nearest = picture_times[np.searchsorted(middles, distinct)]
    distances = np.abs(nearest - distinct)
    is_rounded = distances <= 1
    if not (distinct % 1000).any():
        is_near = distances <= 500
        if np.diff(nearest[is_near]).all():  # Two times of labels must not become one.
            is_rounded = is_near
            ledger.enter(ROUNDED, int(np.count_nonzero(is_near & (distances > 1))))
    return np.where(is_rounded, nearest, distinct)[places]
