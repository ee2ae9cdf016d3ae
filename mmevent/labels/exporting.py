"""From a box file to a labelling tool's files."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.labels.box_csv import HEADER, csv_rows
from mmevent.labels.boxes import IGNORE, is_ignored, read_boxes
from mmevent.labels.class_names import class_names_beside
from mmevent.labels.empty_frames import EmptyFrames, empty_frames_file, read_empty_frames
from mmevent.labels.export_files import Files, save
from mmevent.labels.formats.coco import write_coco
from mmevent.labels.formats.cvat import write_cvat
from mmevent.labels.formats.label_studio import frame_rate_setting, write_label_studio
from mmevent.labels.formats.labelme import write_labelme
from mmevent.labels.formats.metavision import write_metavision
from mmevent.labels.formats.mot import write_mot
from mmevent.labels.formats.opening import from_rows
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.voc import write_voc
from mmevent.labels.formats.yolo import write_yolo
from mmevent.labels.frame_matching import frames_showing, nearest_times
from mmevent.labels.frame_table import FrameTable, valid_text
from mmevent.labels.importing import check_classes
from mmevent.labels.model_labels import ModelLabels, model_labels_of
from mmevent.utils.errors import InputError, check_choice, check_range, warn
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import OutputGuard, protecting_inputs

WRITERS: dict[str, tuple[Callable[[Drawn, FrameTable, Sequence[str]], str | Files], str]] = {
    'cvat': (write_cvat, 'annotations.xml'),
    'mot': (write_mot, 'gt/gt.txt'),
    'yolo': (write_yolo, ''),
    'coco': (write_coco, 'annotations/instances_default.json'),
    'voc': (write_voc, ''),
    'labelme': (write_labelme, ''),
    'label-studio': (write_label_studio, 'tasks.json'),
    'metavision': (write_metavision, 'labels_metavision.txt'),
}
"""Each format's writer, and the name of its main file in a folder or an archive."""
_WITH_IGNORE_FLAG = ('cvat', 'mot', 'coco', 'voc', 'labelme')
_WEAK_SCORE = 0.3


UNDER_THRESHOLD = Reason('boxes', 'dropped', 'under --score-thr', NEVER)
WITHOUT_FRAME = Reason('boxes', 'dropped', 'at times without a frame', NEVER)
BETWEEN_FRAMES = Reason(
    'label times', 'moved', 'that lie between frames', advice='Their boxes go to the nearest, and take its time.'
)
WITHOUT_FLAG = Reason('boxes', 'dropped', 'that are ignored, since the format cannot mark them', NEVER)
ONLY_IGNORED = Reason('frames', 'dropped', 'that held only ignored boxes, and are no background', NEVER)
_LOOSE_BOXES = Reason('track ids', 'made up', 'for boxes that belong to no track', NEVER)
WITHOUT_TRACKS = Reason('track ids', 'dropped', 'since some occur twice in a frame', NEVER)


@dataclass(frozen=True)
class Exported:
    """What ``export_labels`` wrote.

    Attributes:
        box_count: The number of boxes.
        ledger: What was dropped or moved.
        summary: Lines for people, with any setting that the tool needs.
    """

    box_count: int
    ledger: Ledger
    summary: list[str]


def clock_offset(times: np.ndarray, table: FrameTable, clock: str | None, source: Path) -> int:
    """Give what puts these label times on the frames' clock. Without ``clock``, theirs is the one that fits best."""
    from_other_clock = table.time_shift
    if table.clock == 'shifted':
        from_other_clock = -table.time_shift
    if clock == table.clock:
        return 0
    if clock is not None:
        return from_other_clock
    if 2 * abs(from_other_clock) < table.period:
        return 0

    fit_as_they_are = _count_among_frames(times, table)
    fit_if_moved = _count_among_frames(times + from_other_clock, table)
    if fit_if_moved == 0 or fit_if_moved < fit_as_they_are:
        return 0
    two_clocks = f'The recording has two clocks, {abs(from_other_clock)} us apart.'
    if fit_if_moved == fit_as_they_are:
        warn(f"{two_clocks} {source} is taken to be on that of the frames, '{table.clock}'. --clock states it.")
        return 0
    warn(f'{two_clocks} {source} is taken to be on the other one. --clock states it.')
    return from_other_clock


def _count_among_frames(times: np.ndarray, table: FrameTable) -> int:
    earliest = table.times[0] - table.period / 2
    latest = table.times[-1] + table.period / 2
    return int(np.count_nonzero((times >= earliest) & (times <= latest)))


def on_frames(
    boxes: np.ndarray,
    empty: EmptyFrames,
    table: FrameTable,
    classes: Sequence[str],
    source: Path,
    ledger: Ledger | None = None,
) -> Drawn:
    """Give each frame the boxes of the label time nearest to it, if that is within half a period."""
    frames = np.array(table.times)
    times = np.union1d(boxes['t'], empty.times)
    targets, is_kept = frames_showing(times, table)
    if len(times) and not is_kept.any():
        raise InputError(
            f'{source} has times from {times[0]} to {times[-1]}, but the frames are from {frames[0]} to '
            f'{frames[-1]}. Check that both are of one recording, and on one clock.'
        )
    places = np.searchsorted(times, boxes['t'])
    kept = boxes[is_kept[places]]
    kept['t'] = targets[places[is_kept[places]]]
    drawn = from_rows(kept, [classes[each] for each in kept['class_id']], hints=Hints(ledger or Ledger(source)))
    drawn.seen = set(targets[is_kept].tolist())
    if empty.everywhere:
        drawn.seen = set(table.times)
    drawn.ledger.enter(BETWEEN_FRAMES, int(np.count_nonzero(is_kept & (targets != times))))
    drawn.ledger.enter(WITHOUT_FRAME, len(boxes) - len(kept))
    return drawn


def _leave_unlabelled(drawn: Drawn, times: np.ndarray, table: FrameTable) -> None:
    """Keep the frames at these label times from being written as empty."""
    frames = nearest_times(np.array(table.times), times)
    frames = frames[2 * np.abs(frames - times) <= table.period]
    left_out = drawn.background().intersection(frames.tolist())
    drawn.seen -= left_out
    drawn.ledger.enter(ONLY_IGNORED, len(left_out))


def as_csv(boxes: np.ndarray, classes: Sequence[str]) -> str:
    """Give the text of a CSV file, which has the track ids and the ignore flag only if some box has one."""
    extra = [name for name in ('track_id', IGNORE) if name in (boxes.dtype.names or ()) and boxes[name].any()]
    text = io.StringIO()
    csv.writer(text, lineterminator='\n').writerows([[*HEADER, *extra], *csv_rows(boxes, classes, extra)])
    return text.getvalue()


def _read_source(source: Path, time_unit: str | None) -> tuple[np.ndarray, EmptyFrames]:
    """Read the boxes of a file, and all frames that it has seen."""
    boxes = read_boxes(source, time_unit)
    side_file = empty_frames_file(source)
    if side_file.exists():
        empty = read_empty_frames(side_file, time_unit)
    else:  # Scores show that the boxes are a model's, which has seen every frame.
        empty = EmptyFrames(everywhere=bool((boxes['class_confidence'] < 1).any()))
    return boxes, EmptyFrames(np.union1d(empty.times, boxes['t']), empty.everywhere)


def _advice(drawn: Drawn, table: FrameTable, format: str, score_threshold: float) -> list[str]:
    lines = []
    weak = sum(box.score < _WEAK_SCORE and not box.ignored for box in drawn.boxes)
    if weak and not score_threshold:
        lines.append(f'{weak} boxes have a score under {_WEAK_SCORE}. --score-thr {_WEAK_SCORE} leaves them out.')
    if drawn.ledger[WITHOUT_FLAG]:
        lines.append(f'These formats keep ignored boxes: {", ".join(_WITH_IGNORE_FLAG)} and csv.')
    is_studio_video = format == 'label-studio' and table.video
    covers_the_video = format == 'mot' or is_studio_video or (format in ('cvat', 'metavision') and drawn.has_tracks)
    unlabelled = len(table.times) - len(drawn.seen)
    if covers_the_video and unlabelled:
        lines.append(f'This format cannot tell the {unlabelled} unlabelled frames from empty ones.')
    if is_studio_video:
        lines.append(frame_rate_setting(table))
    return lines


def _number_loose_boxes(drawn: Drawn, ledger: Ledger) -> None:
    """Give a track of its own to each box that has the id 0 beside real tracks, since tools need one."""
    loose_times = [box.time for box in drawn.boxes if not box.track_id]
    zero_may_be_a_track = len(set(loose_times)) == len(loose_times)
    if zero_may_be_a_track or len(loose_times) == len(drawn.boxes):
        return
    free_ids = itertools.count(max(box.track_id for box in drawn.boxes) + 1)
    for position, box in enumerate(drawn.boxes):
        if not box.track_id:
            drawn.boxes[position] = box._replace(track_id=next(free_ids))
    ledger.enter(_LOOSE_BOXES, len(loose_times))


def _chosen_boxes(boxes: np.ndarray, format: str, score_threshold: float, ledger: Ledger) -> np.ndarray:
    """Leave out weak boxes, and ignored ones that the format would show as objects."""
    strong = boxes[boxes['class_confidence'] >= score_threshold]
    ledger.enter(UNDER_THRESHOLD, len(boxes) - len(strong))
    if format == 'csv' or format in _WITH_IGNORE_FLAG:
        return strong
    ledger.enter(WITHOUT_FLAG, int(is_ignored(strong).sum()))
    return strong[~is_ignored(strong)]


def _about_labeller(by_model: ModelLabels | None, source: Path) -> list[str]:
    if by_model is None or not len(by_model.times):
        return []
    return [
        valid_text(
            f'These labels are {by_model.labeller}, and the export does not say so. An import with --out {source} '
            "--overwrite keeps that for the frames that nobody changed. Anywhere else, all count as a person's."
        )
    ]


def _question_names(source: Path, boxes: np.ndarray, classes: Sequence[str], recorded: Sequence[str]) -> None:
    """Warn if ``classes`` has the names that came with the detections in another order, which would mix them up."""
    names = dict(enumerate(recorded)) or class_names_beside(source, boxes['class_id'])
    with suppress(OSError, ValueError, KeyError, TypeError):
        names = dict(enumerate(json.loads(source.with_name('run.json').read_bytes())['classes']))
    for class_id, name in sorted(names.items()):
        if name in classes and classes.index(name) != class_id:
            warn(
                f'In {source}, {name!r} has the id {class_id}, but in --classes {classes.index(name)}. The boxes get '
                'the names of --classes, so give those in the order of their ids.'
            )
            return


@protecting_inputs()
def export_labels(
    source: str | Path,
    out: str | Path,
    frames: str | Path | None = None,
    classes: Sequence[str] = (),
    *,
    format: str,
    score_threshold: float = 0,
    clock: str | None = None,
    label_time_unit: str | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write a box file in the format of a labelling tool.

    Args:
        source: Labels or detections, as ``<name>_bbox.npy`` or ``<name>_bbox.csv``.
        out: A file, a folder or a zip archive.
        frames: The ``frames.json`` of ``mmevent frames``. Only CSV does without it.
        classes: The names of the classes, in the order of their ids. Model-labelled files know theirs.
        format: 'cvat', 'mot', 'yolo', 'coco', 'voc', 'labelme', 'label-studio', 'metavision' or 'csv'.
        score_threshold: Weaker detections are left out.
        clock: That of the box file, 'file' or 'shifted'. By default it is the one that fits the frames.
        label_time_unit: The unit of the box file's times, if not microseconds.
        overwrite: Replace files that this function did not write.

    Returns:
        The number of boxes, and a summary.

    Example:
        ::

            export_labels('found/walk_bbox.npy', 'walk.xml', 'frames/walk', ['car', 'person'], format='cvat')
    """
    source = Path(source)
    out = Path(out)
    check_choice('--format', format, (*WRITERS, 'csv'))
    check_choice('--clock', clock, (None, 'file', 'shifted'))
    check_range('--score-thr', score_threshold, 0, 1)
    check_classes(classes)
    ledger = Ledger(source)
    by_model = model_labels_of(source)
    recorded_classes: Sequence[str] = ()
    if by_model is not None:
        recorded_classes = by_model.labeller.classes
        classes = classes or recorded_classes
        clock = clock or by_model.labeller.clock
        label_time_unit = None
    all_boxes, seen = _read_source(source, label_time_unit)
    if by_model is not None and len(by_model.times):  # Its record lists the frames that the model has seen.
        seen = seen._replace(everywhere=False)
    boxes = _chosen_boxes(all_boxes, format, score_threshold, ledger)
    doubtful = np.setdiff1d(all_boxes['t'][is_ignored(all_boxes)], boxes['t'])
    count = int(boxes['class_id'].max(initial=0)) + 1
    if count > (len(classes) or 10_000):
        raise InputError(f'{source} has the class id {count - 1}. Give a name for each id to --classes.')
    _question_names(source, boxes, classes, recorded_classes)
    classes = list(classes) or [f'class_{number}' for number in range(count)]
    guard = OutputGuard('labels export', overwrite=overwrite)
    # The table is read even where it is not needed, so that it counts as an input.
    table = None
    if frames is not None:
        table = FrameTable.read(Path(frames))
    if format == 'csv':
        save(as_csv(boxes, classes), 'boxes.csv', out, guard)
        written = valid_text(f'Wrote {len(boxes)} boxes to {out}')
        return Exported(len(boxes), ledger, [written, *ledger.summary(), *_about_labeller(by_model, source)])
    if table is None:
        raise InputError(f'--format {format} needs --frames DIR/frames.json, from `mmevent frames`.')
    offset = clock_offset(seen.times, table, clock, source)
    boxes['t'] += offset
    drawn = on_frames(boxes, seen._replace(times=seen.times + offset), table, classes, source, ledger)
    _leave_unlabelled(drawn, doubtful + offset, table)
    _number_loose_boxes(drawn, ledger)
    if not drawn.has_tracks:
        ledger.enter(WITHOUT_TRACKS, len({box.track_id for box in drawn.boxes} - {0}))
    write, main_name = WRITERS[format]
    folders = []
    if format == 'coco':
        folders.append('images')  # Datumaro refuses a COCO dataset without it.
    save(write(drawn, table, classes), main_name, out, guard, folders)
    written = valid_text(f'Wrote {len(drawn.boxes)} boxes on {len(drawn.seen)} of {len(table.times)} frames to {out}')
    summary = [written, *ledger.summary(), *_advice(drawn, table, format, score_threshold)]
    summary += _about_labeller(by_model, source)
    return Exported(len(drawn.boxes), ledger, summary)
