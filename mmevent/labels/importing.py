"""From a labelling tool's file to a box file, and the list of its empty frames."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmevent.labels.boxes import (
    check_pixels,
    is_ignored,
    make_boxes,
    write_boxes,
)
from mmevent.labels.corrections import Correction
from mmevent.labels.empty_frames import FORMAT_VERSION, empty_frames_file
from mmevent.labels.formats.opening import read_labels
from mmevent.labels.formats.tool_labels import FOREIGN, RESIZINGS, SKIPPED, Drawn, Hints
from mmevent.labels.formats.values import class_key
from mmevent.labels.frame_table import FrameTable, valid_text
from mmevent.labels.merging import listed_empty_frames, with_earlier
from mmevent.labels.model_labels import record_file
from mmevent.utils.errors import InputError, check_choice, check_range, nearest_name, warn
from mmevent.utils.ledger import Ledger, Reason
from mmevent.utils.outputs import OutputGuard, protecting_inputs, reading_earlier_results, write_json

OUTSIDE = Reason('boxes', 'dropped', 'outside --only-frames', share=0.999, advice='Its frames count from 0.')
NOT_BACKGROUND = Reason(
    'frames',
    'dropped',
    'that hold only tags or shapes without a box',
    advice='They stay unlabelled. To make them background, give the names of those tags or shapes to --skip.',
)


@dataclass(frozen=True)
class Imported:
    """What ``import_labels`` read.

    Attributes:
        boxes: The source's boxes, as rows of a box file.
        empty_times: The times of the frames that it made background.
        ledger: What was dropped, moved or made up.
        summary: Lines for people, which end with the files that were written.
    """

    boxes: np.ndarray
    empty_times: list[int]
    ledger: Ledger
    summary: list[str]


def check_classes(classes: Sequence[str]) -> None:
    """Refuse a list of classes that has an empty name, or one name twice."""
    if isinstance(classes, str):
        raise InputError(f'classes={classes!r} must be a list of names, such as [{classes!r}].')
    has_twins = len({class_key(name) for name in classes}) < len(classes)
    if has_twins or not all(name.strip() and name.isprintable() for name in classes):
        raise InputError(f'--classes {" ".join(classes)} has an empty name, or one twice. Name each class once.')


def _class_id(label: str | int, classes: Sequence[str], source: Path, found: Sequence[object]) -> int:
    """Find a class by its name, or by its number, which may be written as class_3."""
    name = label if isinstance(label, str) else f'class_{label}'
    keys = [class_key(each) for each in classes]
    if isinstance(label, str) and class_key(name) in keys:
        return keys.index(class_key(name))
    numbered = re.fullmatch(r'class_(\d{1,4})', name)
    if numbered and (not classes or int(numbered[1]) < len(classes)):
        return int(numbered[1])
    nearest = nearest_name(str(label), classes)
    ending = f'; is it {nearest!r}?' if nearest else '.'
    its_classes = ', '.join(repr(each) for each in found[:30])
    raise InputError(
        f'{source} has the class {label!r}, which is not in --classes{ending} Its classes are {its_classes}. '
        'Give each to --classes, in the order of their ids, or to --skip.'
    )


def to_boxes(drawn: Drawn, source: Path, classes: Sequence[str], skip: Sequence[str] = ()) -> np.ndarray:
    """Make the rows of a box file, without the classes in ``skip``."""
    check_classes(classes)
    if not drawn.seen:
        cause = 'it labels no frame'
        if drawn.ledger[FOREIGN]:
            cause = 'none of its pictures is named as in frames.json'
        raise InputError(f'Nothing was imported from {source}: {cause}. Check both files.')
    skipped = {class_key(name) for name in skip}
    kept = [box for box in drawn.boxes if class_key(box.label) not in skipped]
    kept.sort(key=lambda box: box.time)
    drawn.ledger.enter(SKIPPED, len(drawn.boxes) - len(kept))
    found = list(dict.fromkeys(box.label for box in kept))
    class_id_of = {label: _class_id(label, classes, source, found) for label in found}
    if any(not 0 <= box.track_id < 2**32 or abs(box.time) >= 2**62 for box in kept):
        raise InputError(f'{source} has a time or a track id out of range. Number the tracks from 0.')
    columns = dict(track_id=[box.track_id for box in kept])
    ignored = [box.ignored for box in kept]
    if any(ignored):
        columns['ignore'] = list(ignored)
    times = np.array([box.time for box in kept], np.int64)
    class_ids = [class_id_of[box.label] for box in kept]
    boxes = make_boxes(times, [box.corners for box in kept], class_ids, [box.score for box in kept], **columns)
    check_pixels(boxes, source)
    flat = np.count_nonzero((boxes['w'] <= 0) | (boxes['h'] <= 0))
    if flat:
        warn(f'{source} has {flat} boxes without a width or a height. A dataset will drop them.')
    if kept and all(ignored):
        warn(
            f'All {len(kept)} boxes of {source} are marked as ignored, so nothing will be learnt from them. '
            "In COCO, CVAT marks every brush mask so, as a crowd. Export masks as CVAT's own XML."
        )
    return boxes


def describe_import(
    drawn: Drawn, boxes: np.ndarray, empty: Sequence[int], table: FrameTable | None, classes: Sequence[str]
) -> list[str]:
    """Give the lines that tell the user what was imported."""
    counts = []
    for class_id, count in sorted(Counter(boxes['class_id'].tolist()).items()):
        name = classes[class_id] if classes else f'class_{class_id}'
        counts.append(f'{count} {name}')
    per_class = ', '.join(counts)
    about_boxes = f'Read {drawn.kind}: {len(boxes)} boxes ({per_class or "none"})'
    if boxes['track_id'].any():
        about_boxes += f' in {len(np.unique(boxes["track_id"]))} tracks'
    if is_ignored(boxes).any():
        about_boxes += f', of which {np.count_nonzero(is_ignored(boxes))} are ignored'
    times = set(boxes['t'].tolist())
    about_frames = f'Frames: {len(times)} with boxes, {len(empty)} empty'
    if table:
        about_frames += f', {len(set(table.times) - times - set(empty))} unlabelled'
    lines = [f'{about_boxes}.', f'{about_frames}.', *drawn.ledger.summary()]
    last_with_boxes = max(times, default=-(2**63))
    tail = sum(time > last_with_boxes for time in empty)
    if tail > len(drawn.seen) / 4:
        lines.append(f'The last {tail} frames count as empty. If nobody looked at them, give --only-frames FIRST LAST.')
    return lines


def _check_target(out: Path) -> None:
    other_suffix = {'.npy': '.csv', '.csv': '.npy'}
    if out.suffix.lower() not in other_suffix:
        raise InputError(f'--out {out} must be a box file. Name it after its recording: NAME_bbox.npy.')
    twin = out.with_suffix(other_suffix[out.suffix.lower()])
    if twin.exists():
        raise InputError(f'{twin} has labels of the same recording. Move it away, or give it to --out.')


def _start_of_job(drawn: Drawn, table: FrameTable, only_frames: Sequence[int] | None, source: Path) -> int:
    """Guess the first frame of a file that may be of a part of the video, and tell the user of the guess."""
    count = table.frame_at[max(box.time for box in drawn.boxes)] + 1
    if only_frames and count <= only_frames[0] and count <= only_frames[1] - only_frames[0] + 1:
        warn(
            f'All boxes of {source} would lie before --only-frames, so it is taken for the export of a CVAT job that '
            f'begins at frame {only_frames[0]}. State the first frame with --first-frame.'
        )
        return only_frames[0]
    warn(
        f'{source} has no box after the first {count} of {len(table.times)} frames. MOT numbers the frames of a CVAT '
        'job, or of a task with a frame step, from 1, and does not say so. For those, give --first-frame and '
        "--frame-step, or export CVAT's XML. --first-frame 0 says that it is of the whole video."
    )
    return 0


def _read_on_frames(
    read: Callable[[FrameTable | None], Drawn],
    table: FrameTable | None,
    first_frame: int | None,
    frame_step: int | None,
    only_frames: Sequence[int] | None,
    source: Path,
) -> Drawn:
    """Read the source, and put its frames where they lie in the whole video."""
    if first_frame is not None or frame_step is not None:
        if table is None:
            raise InputError('--first-frame and --frame-step need --frames.')
        check_range('--first-frame', first_frame or 0, 0, len(table.times) - 1)
        step = 1 if frame_step is None else frame_step
        check_range('--frame-step', step, 1)
        drawn = read(table.part(first_frame or 0, step))
        if drawn.kind in ('CSV', 'Metavision'):
            raise InputError(f'{source} holds times, not frames. Leave out --first-frame and --frame-step.')
        return drawn
    drawn = read(table)
    if table and drawn.may_be_a_part:
        start = _start_of_job(drawn, table, only_frames, source)
        moved = dict(zip(table.times, table.times[start:]))
        drawn.boxes = [box._replace(time=moved[box.time]) for box in drawn.boxes]
        drawn.seen = {moved[time] for time in drawn.seen if time in moved}
        drawn.left_out = {moved[time] for time in drawn.left_out if time in moved}
    return drawn


def _time_range(only_frames: Sequence[int], table: FrameTable | None) -> tuple[int, int]:
    if table is None:
        raise InputError('--only-frames needs --frames.')
    first, last = only_frames
    check_range('--only-frames FIRST', first, 0, len(table.times) - 1)
    check_range('--only-frames LAST', last, first, len(table.times) - 1)
    return table.time_of(first), table.time_of(last)


def _keep_between(drawn: Drawn, first: int, last: int) -> None:
    inside = [box for box in drawn.boxes if first <= box.time <= last]
    drawn.ledger.enter(OUTSIDE, len(drawn.boxes) - len(inside))
    drawn.boxes = inside
    drawn.seen = {time for time in drawn.seen if first <= time <= last}
    drawn.left_out &= drawn.seen


@protecting_inputs()
def import_labels(
    source: str | Path,
    out: str | Path,
    frames: str | Path | None = None,
    classes: Sequence[str] = (),
    *,
    format: str | None = None,
    skip: Sequence[str] = (),
    no_empty: bool = False,
    only_frames: Sequence[int] | None = None,
    first_frame: int | None = None,
    frame_step: int | None = None,
    count_from: int | None = None,
    resized: str | None = None,
    add: bool = False,
    checked: bool = False,
    label_time_unit: str | None = None,
    overwrite: bool = False,
) -> Imported:
    """Turn a labelling tool's export into a box file, with the list of its empty frames beside it.

    Args:
        source: The export: a file, a folder or a zip archive.
        out: The box file, ``<name>_bbox.npy`` or ``<name>_bbox.csv``.
        frames: The ``frames.json`` of ``mmevent frames``. Only CSV and Metavision's text do without it.
        classes: The names of the classes, in the order of their ids.
        format: One of the formats of ``export_labels``. By default the content tells.
        skip: Classes and tags that count as background.
        no_empty: Take frames without a box for unlabelled.
        only_frames: The first and the last frame that were labelled, counted from 0.
        first_frame: The frame that is the source's first, if the tool was given a part of the video.
        frame_step: 5 if the tool was given every fifth frame, and so on.
        count_from: The number in the name of the first picture, 0 or 1, if another program named the pictures.
        resized: How the pictures came to another shape: 'stretch', 'letterbox' or 'crop'.
        add: Keep the labels that ``out`` has on other frames.
        checked: A person has checked every imported frame. Otherwise, if ``out`` is model-labelled, the frames that
            come back unchanged stay so. ``only_frames`` says the same of its frames.
        label_time_unit: The unit of a CSV file's times, if not microseconds.
        overwrite: Replace a file that this function did not write.

    Returns:
        The boxes and the empty frames of the source, and a summary.

    Example:
        ::

            imported = import_labels('walk.xml', 'my_data/walk_bbox.npy', 'frames/walk', ['car', 'person'])
            print(len(imported.boxes), imported.summary)
    """
    source = Path(source)
    out = Path(out)
    _check_target(out)
    check_choice('--resized', resized, (None, *RESIZINGS))
    check_choice('--count-from', count_from, (None, 0, 1))
    if isinstance(skip, str):
        skip = [skip]
    table = None
    if frames is not None:
        table = FrameTable.read(Path(frames))
    time_range = None
    if only_frames:
        time_range = _time_range(only_frames, table)
    correction = Correction.of(out, table)
    if correction is not None:
        classes = classes or correction.labeller.classes
        correction.check(classes, add)
    ledger = Ledger(source)
    hints = Hints(ledger, skip, resized, count_from=count_from, has_one_class=len(classes) == 1)

    def read(counted: FrameTable | None) -> Drawn:
        return read_labels(source, counted, bool(classes), label_time_unit, format=format, hints=hints)

    with ledger.deferred():
        drawn = _read_on_frames(read, table, first_frame, frame_step, only_frames, source)
        ledger.add_total('boxes', len(drawn.boxes))
        if time_range:
            _keep_between(drawn, *time_range)
        boxes = to_boxes(drawn, source, classes, skip)
        with_boxes = set(boxes['t'].tolist())
        empty = []
        if not no_empty:
            empty = sorted(drawn.background())
            ledger.enter(NOT_BACKGROUND, len(drawn.left_out - with_boxes))
    if correction is not None and drawn.kind == 'CSV':  # It holds the labels' own times, whatever the frames are.
        correction = replace(correction, table=None)
    is_checked = checked or bool(only_frames)
    side_file = empty_frames_file(out)
    with OutputGuard('labels', overwrite=overwrite).writing(out, side_file):
        with reading_earlier_results():
            if correction is not None:
                merged = correction.merged(boxes, empty, ledger, add, is_checked)
                all_boxes, all_empty, empty = merged.boxes, merged.empty, merged.background
            else:
                # Most exports list every frame of the video, labelled or not. So only the user's word empties a frame.
                relabelled = with_boxes
                if is_checked or not add:
                    relabelled = with_boxes.union(empty)
                all_boxes, all_empty = with_earlier(boxes, empty, relabelled, out, side_file, add, ledger)
                empty = sorted(set(empty).intersection(all_empty))
            listed: list[int] | str = all_empty
            if add or correction is not None:
                listed = listed_empty_frames(all_empty, all_boxes, drawn, table, side_file)
        write_boxes(out, all_boxes)
        if listed or side_file.exists():
            write_json(side_file, dict(version=FORMAT_VERSION, times=listed))
    about_record = []
    if correction is not None:
        about_record = correction.update_record(merged, classes)
    else:
        record_file(out).unlink(missing_ok=True)  # It is of labels that are gone.
    summary = [*describe_import(drawn, boxes, empty, table, classes), *about_record, str(out)]
    if empty:
        summary.append(str(side_file))
    if not out.stem.lower().endswith('_bbox'):
        summary.append('A dataset finds it only as NAME_bbox.npy, beside the recording NAME.')
    return Imported(boxes, empty, ledger, [valid_text(line) for line in summary])
