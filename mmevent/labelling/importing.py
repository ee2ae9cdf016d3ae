"""From a labelling tool's file to a box file, and the list of its empty frames."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmevent.errors import InputError, nearest_name, warn
from mmevent.events.labels.boxes import check_pixels, concatenate_boxes, make_boxes, read_boxes
from mmevent.events.labels.empty_frames import read_empty_frames
from mmevent.labelling.drawn import OTHER_PICTURES, Drawn
from mmevent.labelling.frame_table import FrameTable


def _key(name: object) -> str:
    return ' '.join(str(name).casefold().split())


def check_classes(classes: Sequence[str]) -> None:
    if len(set(map(_key, classes))) < len(classes) or not all(name.strip() and name.isprintable() for name in classes):
        raise InputError(f'--classes {" ".join(classes)} has an empty name, or one twice. Name each class once.')


def _class_id(label: str | int, classes: Sequence[str], source: Path, found: Sequence[object]) -> int:
    if isinstance(label, str) and _key(label) in (keys := list(map(_key, classes))):
        return keys.index(_key(label))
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
        cause = (
            'none of its pictures is named as in frames.json' if drawn.notes[OTHER_PICTURES] else 'it labels no frame'
        )
        raise InputError(f'Nothing was imported from {source}: {cause}. Check both files.')
    skipped = set(map(_key, skip))
    kept = sorted((box for box in drawn.boxes if _key(box.label) not in skipped), key=lambda box: box.time)
    drawn.notes['boxes of skipped classes, left out'] += len(drawn.boxes) - len(kept)
    found = list(dict.fromkeys(box.label for box in kept))
    ids = {label: _class_id(label, classes, source, found) for label in found}
    if any(not 0 <= box.track < 2**32 or abs(box.time) >= 2**62 for box in kept):
        raise InputError(f'{source} has a time or a track id out of range. Number the tracks from 0.')
    times, corners, labels, tracks, ignore, scores = zip(*kept) if kept else [()] * 6
    extra = dict(ignore=ignore) if any(ignore) else {}
    boxes = make_boxes(
        np.array(times, np.int64), corners, [ids[label] for label in labels], scores, track_id=tracks, **extra
    )
    check_pixels(boxes, source)
    if flat := np.count_nonzero((boxes['w'] <= 0) | (boxes['h'] <= 0)):
        warn(f'{source} has {flat} boxes without a width or a height. A dataset will drop them.')
    return boxes


def with_earlier(
    boxes: np.ndarray, empty: list[int], seen: set[int], target: Path, side_file: Path, keeps: bool
) -> tuple[np.ndarray, list[int]]:
    """The boxes and the empty frames to write. With ``keeps``, those that ``target`` has on other frames stay."""
    if not target.exists():
        return boxes, empty
    if not keeps:
        with suppress(InputError):  # It is replaced, so it need not be sound.
            if lost := len(set(read_boxes(target)['t'].tolist()) - seen):
                warn(f'{target} had boxes on {lost} other frames, which are replaced too. --add would keep them.')
        return boxes, empty
    earlier, times = read_boxes(target), read_empty_frames(side_file if side_file.exists() else None).times
    earlier = earlier[~np.isin(earlier['t'], list(seen))]
    if np.isin(boxes['track_id'], earlier['track_id']).any() and (boxes['track_id'].any() or earlier['track_id'].any()):
        boxes = boxes.copy()  # Each export numbers its own tracks.
        boxes['track_id'] += earlier['track_id'].max() + 1
    joined = concatenate_boxes([earlier, boxes])
    return joined[np.argsort(joined['t'], kind='stable')], sorted({*empty, *(set(times.tolist()) - seen)})


def describe_import(
    drawn: Drawn, boxes: np.ndarray, empty: Sequence[int], table: FrameTable | None, classes: Sequence[str]
) -> list[str]:
    counts = sorted(Counter(boxes['class_id'].tolist()).items())
    per_class = ', '.join(f'{count} {classes[each] if classes else f"class_{each}"}' for each, count in counts)
    times = set(boxes['t'].tolist())
    tracks = len(np.unique(boxes['track_id'])) if boxes['track_id'].any() else 0
    unlabelled = f', {len(set(table.times) - times - set(empty))} unlabelled' if table else ''
    lines = [
        f'Read {drawn.kind}: {len(boxes)} boxes ({per_class or "none"}){f" in {tracks} tracks" if tracks else ""}.',
        f'Frames: {len(times)} with boxes, {len(empty)} empty{unlabelled}.',
        *(f'{count} {cause}.' for cause, count in (+drawn.notes).items()),
    ]
    if (tail := sum(time > max(times, default=-(2**63)) for time in empty)) > len(drawn.seen) / 4:
        lines.append(f'The last {tail} frames count as empty. If nobody looked at them, give --only-frames FIRST LAST.')
    return lines
