"""From a labelling tool's file to a box file, and the list of its empty frames."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.labels.boxes import (
    check_pixels,
    concatenate_boxes,
    is_ignored,
    make_boxes,
    read_box_file,
    read_boxes,
    write_boxes,
)
from mmevent.labels.empty_frames import FORMAT_VERSION, EmptyFrames, empty_frames_file, read_empty_frames
from mmevent.labels.formats.opening import read_labels
from mmevent.labels.formats.tool_labels import FOREIGN, RESIZINGS, SKIPPED, Drawn, Hints
from mmevent.labels.formats.values import class_key
from mmevent.labels.frame_table import FrameTable, valid_text
from mmevent.utils.errors import InputError, check_choice, check_range, nearest_name, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import OutputGuard, protecting_inputs, reading_earlier_results, write_json

OUTSIDE = Reason('boxes', 'dropped', 'outside --only-frames', share=0.999, advice='Its frames count from 0.')
NOT_BACKGROUND = Reason(
    'frames',
    'dropped',
    'that hold only tags or shapes without a box',
    advice='They stay unlabelled. To make them background, give the names of those tags or shapes to --skip.',
)
REPLACED = Reason('earlier boxes', 'dropped', 'on frames that were labelled again', NEVER)
NOT_EMPTIED = Reason('empty frames', 'dropped', 'whose earlier boxes stay, unless --only-frames covers them', NEVER)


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
    if isinstance(classes, str):
        raise InputError(f'classes={classes!r} must be a list of names, such as [{classes!r}].')
    has_twins = len(set(map(class_key, classes))) < len(classes)
    if has_twins or not all(name.strip() and name.isprintable() for name in classes):
        raise InputError(f'--classes {" ".join(classes)} has an empty name, or one twice. Name each class once.')


def _class_id(label: str | int, classes: Sequence[str], source: Path, found: Sequence[object]) -> int:
    keys = list(map(class_key, classes))
    if isinstance(label, str) and class_key(label) in keys:
        return keys.index(class_key(label))
    numbered = re.fullmatch(r'class_(\d{1,4})', label if isinstance(label, str) else f'class_{label}')
    if numbered and (not classes or int(numbered[1]) < len(classes)):
        return int(numbered[1])
    nearest = nearest_name(str(label), classes)
    raise InputError(
        f'{source} has the class {label!r}, which is not in --classes{f"; is it {nearest!r}?" if nearest else "."} '
        f'Its classes are {", ".join(map(repr, found[:30]))}. Give each to --classes, in the order of their ids, '
        'or to --skip.'
    )


def to_boxes(drawn: Drawn, source: Path, classes: Sequence[str], skip: Sequence[str] = ()) -> np.ndarray:
    """The rows of a box file, without the classes in ``skip``."""
    check_classes(classes)
    if not drawn.seen:
        cause = 'none of its pictures is named as in frames.json' if drawn.ledger[FOREIGN] else 'it labels no frame'
        raise InputError(f'Nothing was imported from {source}: {cause}. Check both files.')
    skipped = set(map(class_key, skip))
    kept = sorted((box for box in drawn.boxes if class_key(box.label) not in skipped), key=lambda box: box.time)
    drawn.ledger.enter(SKIPPED, len(drawn.boxes) - len(kept))
    found = list(dict.fromkeys(box.label for box in kept))
    ids = {label: _class_id(label, classes, source, found) for label in found}
    if any(not 0 <= box.track_id < 2**32 or abs(box.time) >= 2**62 for box in kept):
        raise InputError(f'{source} has a time or a track id out of range. Number the tracks from 0.')
    times, corners, labels, tracks, ignore, scores = zip(*kept) if kept else [()] * 6
    extra = dict(ignore=ignore) if any(ignore) else {}
    boxes = make_boxes(
        np.array(times, np.int64), corners, [ids[label] for label in labels], scores, track_id=tracks, **extra
    )
    check_pixels(boxes, source)
    flat = np.count_nonzero((boxes['w'] <= 0) | (boxes['h'] <= 0))
    if flat:
        warn(f'{source} has {flat} boxes without a width or a height. A dataset will drop them.')
    if kept and all(ignore):
        warn(
            f'All {len(kept)} boxes of {source} are marked as ignored, so nothing will be learnt from them. '
            "In COCO, CVAT marks every brush mask so, as a crowd. Export masks as CVAT's own XML."
        )
    return boxes


def _earlier_boxes(target: Path) -> np.ndarray:
    """The boxes of ``target`` with all their fields. A field that would be lost is refused."""
    earlier = read_box_file(target)[0]
    if target.suffix.lower() == '.npy':
        stored = np.load(target, mmap_mode='r').dtype
        for name in stored.names or ():
            if stored[name].base.kind not in 'biuf':
                raise InputError(f'--add would lose the field {name} of {target}, which is no number. Remove it first.')
    return earlier


def with_earlier(
    boxes: np.ndarray,
    empty: list[int],
    seen: set[int],
    target: Path,
    side_file: Path,
    keeps: bool,
    ledger: Ledger | None = None,
) -> tuple[np.ndarray, list[int]]:
    """The boxes and the empty frames to write. With ``keeps``, ``target`` loses only its labels at ``seen``."""
    if not keeps:
        with suppress(InputError, OSError):  # It is replaced, so it need not be sound.
            lost = len(set(read_boxes(target)['t'].tolist()) - seen)
            if lost:
                warn(f'{target} had boxes on {lost} other frames, which are replaced too. --add would keep them.')
        return boxes, empty
    earlier = _earlier_boxes(target) if target.exists() else boxes[:0]
    is_replaced = np.isin(earlier['t'], list(seen))
    earlier = earlier[~is_replaced]
    occupied = set(earlier['t'].tolist())
    if ledger is not None:
        ledger.enter(REPLACED, int(is_replaced.sum()))
        ledger.enter(NOT_EMPTIED, len(occupied.intersection(empty)))
    is_tracked = boxes['track_id'] > 0
    if np.isin(boxes['track_id'][is_tracked], earlier['track_id']).any():
        boxes = boxes.copy()  # Each export numbers its own tracks.
        boxes['track_id'][is_tracked] += earlier['track_id'].max() + 1
    joined = concatenate_boxes([earlier, boxes])
    earlier_empty = set(_stored_empty_frames(side_file).times.tolist()) - seen
    return joined[np.argsort(joined['t'], kind='stable')], sorted(earlier_empty.union(empty) - occupied)


def _stored_empty_frames(side_file: Path) -> EmptyFrames:
    return read_empty_frames(side_file if side_file.exists() else None)


def describe_import(
    drawn: Drawn, boxes: np.ndarray, empty: Sequence[int], table: FrameTable | None, classes: Sequence[str]
) -> list[str]:
    counts = sorted(Counter(boxes['class_id'].tolist()).items())
    per_class = ', '.join(f'{count} {classes[each] if classes else f"class_{each}"}' for each, count in counts)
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
    if out.suffix.lower() not in ('.npy', '.csv'):
        raise InputError(f'--out {out} must be a box file. Name it after its recording: NAME_bbox.npy.')
    twin = out.with_suffix('.npy' if out.suffix.lower() == '.csv' else '.csv')
    if twin.exists():
        raise InputError(f'{twin} has labels of the same recording. Move it away, or give it to --out.')


def _start_of_job(drawn: Drawn, table: FrameTable, only_frames: Sequence[int] | None, source: Path) -> int:
    """The first frame of a file that may be of a part of the video. It cannot say, so the user is told."""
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


def _listed_empty_frames(
    times: list[int], boxes: np.ndarray, drawn: Drawn, table: FrameTable | None, side_file: Path
) -> list[int] | str:
    """What a side file says after labels were added. A frame with something that we left out is never among it."""
    if not _stored_empty_frames(side_file).everywhere:
        return sorted(set(times) - drawn.left_out)
    occupied = set(boxes['t'].tolist())
    if table is None or drawn.left_out <= occupied:
        return 'all'
    warn(f'{side_file} called every frame without a box empty. It gets a list of those of frames.json instead.')
    return sorted(set(table.times) - occupied - drawn.left_out)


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
        label_time_unit: The unit of a CSV file's times, if not microseconds.
        overwrite: Replace a file that this function did not write.

    Returns:
        The boxes and the empty frames of the source, and a summary.

    Example:
        ::

            imported = import_labels('walk.xml', 'my_data/walk_bbox.npy', 'frames/walk', ['car', 'person'])
            print(len(imported.boxes), imported.summary)
    """
    source, out = Path(source), Path(out)
    _check_target(out)
    check_choice('--resized', resized, (None, *RESIZINGS))
    check_choice('--count-from', count_from, (None, 0, 1))
    if isinstance(skip, str):
        skip = [skip]
    table = None if frames is None else FrameTable.read(Path(frames))
    time_range = _time_range(only_frames, table) if only_frames else None
    ledger = Ledger(source)
    hints = Hints(ledger, skip, resized, count_from=count_from)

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
    # Most exports list every frame of the video, labelled or not. So only the user's word empties a frame.
    relabelled = with_boxes
    if only_frames or not add:
        relabelled = with_boxes.union(empty)
    side_file = empty_frames_file(out)
    with OutputGuard('labels', overwrite=overwrite).writing(out, side_file):
        with reading_earlier_results():
            all_boxes, all_empty = with_earlier(boxes, empty, relabelled, out, side_file, add, ledger)
            listed = _listed_empty_frames(all_empty, all_boxes, drawn, table, side_file) if add else all_empty
        write_boxes(out, all_boxes)
        if listed or side_file.exists():
            write_json(side_file, dict(version=FORMAT_VERSION, times=listed))
    empty = sorted(set(empty).intersection(all_empty))
    summary = [*describe_import(drawn, boxes, empty, table, classes), str(out)]
    if empty:
        summary.append(str(side_file))
    if not out.stem.lower().endswith('_bbox'):
        summary.append('A dataset finds it only as NAME_bbox.npy, beside the recording NAME.')
    return Imported(boxes, empty, ledger, list(map(valid_text, summary)))
