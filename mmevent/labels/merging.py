"""Joining imported labels with those that a box file and its list of empty frames hold already."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from mmevent.labels.boxes import concatenate_boxes, read_box_file, read_boxes
from mmevent.labels.empty_frames import EmptyFrames, read_empty_frames
from mmevent.labels.formats.tool_labels import Drawn
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason

REPLACED = Reason('earlier boxes', 'dropped', 'on frames that were labelled again', NEVER)
NOT_EMPTIED = Reason('empty frames', 'dropped', 'whose earlier boxes stay, unless --only-frames covers them', NEVER)


def earlier_boxes(target: Path) -> np.ndarray:
    """Read the boxes of ``target`` with all their fields. A field that would be lost is refused."""
    earlier = read_box_file(target)[0]
    if target.suffix.lower() == '.npy':
        stored = np.load(target, mmap_mode='r').dtype
        for name in stored.names or ():
            if stored[name].base.kind not in 'biuf':
                raise InputError(f'--add would lose the field {name} of {target}, which is no number. Remove it first.')
    return earlier


def _stored_empty_frames(side_file: Path) -> EmptyFrames:
    if not side_file.exists():
        return EmptyFrames()
    return read_empty_frames(side_file)


def with_earlier(
    boxes: np.ndarray,
    empty: list[int],
    seen: set[int],
    target: Path,
    side_file: Path,
    keeps: bool,
    ledger: Ledger | None = None,
) -> tuple[np.ndarray, list[int]]:
    """Give the boxes and the empty frames to write. With ``keeps``, ``target`` loses only its labels at ``seen``."""
    if not keeps:
        with suppress(InputError, OSError):  # It is replaced, so it need not be sound.
            lost = len(set(read_boxes(target)['t'].tolist()) - seen)
            if lost:
                warn(f'{target} had boxes on {lost} other frames, which are replaced too. --add would keep them.')
        return boxes, empty
    earlier = boxes[:0]
    if target.exists():
        earlier = earlier_boxes(target)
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
    joined = joined[np.argsort(joined['t'], kind='stable')]
    earlier_empty = set(_stored_empty_frames(side_file).times.tolist()) - seen
    return joined, sorted(earlier_empty.union(empty) - occupied)


def listed_empty_frames(
    times: list[int], boxes: np.ndarray, drawn: Drawn, table: FrameTable | None, side_file: Path
) -> list[int] | str:
    """Give what a side file says after labels were added. It never lists a frame with something that was left out."""
    if not _stored_empty_frames(side_file).everywhere:
        return sorted(set(times) - drawn.left_out)
    occupied = set(boxes['t'].tolist())
    if table is None or drawn.left_out <= occupied:
        return 'all'
    warn(f'{side_file} called every frame without a box empty. It gets a list of those of frames.json instead.')
    return sorted(set(table.times) - occupied - drawn.left_out)
