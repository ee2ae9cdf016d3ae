"""MOT: a row for each box, with its frame and its track. Frames, tracks and classes count from 1."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.name_files import label_of, with_names
from mmevent.labels.formats.rows import as_lines, rows_of
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.values import from_xywh, number, whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, naming_errors
from mmevent.utils.text_rows import open_text

TRACK_ZERO = 999_999
"""The id under which a track 0 is written, since CVAT takes the id 0 for a box without a track."""


def stated_length(files: Sequence[Path]) -> int | None:
    """The number of frames, if a ``seqinfo.ini`` is among ``files``."""
    for path in files:
        if path.name.lower() == 'seqinfo.ini':
            with open_text(path) as file:
                found = re.search(r'seqlength\s*=\s*(\d+)', file.read(), re.IGNORECASE)
            if found:
                return int(found[1])
    return None


def _box(fields: list[str], table: FrameTable, names: Sequence[str], drawn: Drawn) -> Box:
    """Read one row. After the box, ground truth has a flag and a class, and a tracker a score and a point in space."""
    if not 6 <= len(fields) <= 10:
        raise InputError(f'It has {len(fields)} values, not frame, id, x, y, w, h and up to four more.')
    time = table.time_of(number(fields[0], 'The frame'), 1)
    track_id = whole(fields[1], 'The id')
    if track_id == TRACK_ZERO:
        track_id = 0
    further = [number(field) for field in fields[6:]]
    weight = further[0] if further else 1
    class_id = 1.0
    if len(further) in (2, 3) and further[1] != -1:
        class_id = further[1]
    label = label_of(whole(class_id, 'The class') - 1, names)
    score = weight if 0 < weight < 1 else 1
    return Box(time, from_xywh(*fields[2:6]), label, drawn.track_id(track_id), weight == 0, score)


def read_mot(
    path: Path, table: FrameTable, names: Sequence[str], hints: Hints | None = None, length: int | None = None
) -> Drawn:
    """Read a file of ground truth or of a tracker's results. ``length`` is its number of frames, if that is known."""
    drawn = Drawn(with_names('MOT', names), seen=set(table.times[:length]), hints=hints)
    for place, fields in rows_of(path):
        with naming_errors(place):
            drawn.add(_box(fields, table, names, drawn))
    if not drawn.boxes:  # A failed export must not turn a whole recording into background.
        raise InputError(
            'It holds no box. Export it again or, if there is no object, use mmevent.declare_empty_frames.'
        )
    reaches_the_end = max(box.time for box in drawn.boxes) == table.times[-1]
    drawn.may_be_a_part = not reaches_the_end and length != len(table.times)
    return drawn.finish()


def write_mot(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    """Give the ground truth, the names of the classes and the description of the sequence."""
    has_tracks = drawn.has_tracks
    track_ids = {box.track_id for box in drawn.boxes}
    for_zero = TRACK_ZERO
    if for_zero in track_ids:
        for_zero = max(track_ids) + 1
    lines = []
    for box in drawn.boxes:
        track_id = -1
        if has_tracks:
            track_id = box.track_id or for_zero
        frame = table.frame_at[box.time] + 1
        row = [frame, track_id, *box.xywh, int(not box.ignored), classes.index(box.label) + 1, 1]
        lines.append(','.join(map(str, row)))
    about = dict(
        name=table.recording,
        imDir='img1',
        frameRate=max(round(1e6 / table.period), 1),
        seqLength=len(table.times),
        imWidth=table.shown_size[0],
        imHeight=table.shown_size[1],
        imExt='.png',
    )
    sequence = as_lines(['[Sequence]', *(f'{key}={value}' for key, value in about.items())])
    return {'gt/gt.txt': as_lines(lines), 'gt/labels.txt': as_lines(classes), 'seqinfo.ini': sequence}
