"""``mmevent labels auto``: a teacher looks at each recording, and the cleaner turns what it saw into a box file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.events import Size
from mmevent.labels import class_lists
from mmevent.labels.boxes import write_boxes
from mmevent.labels.empty_frames import declare_empty_frames, empty_frames_file
from mmevent.utils.outputs import OutputGuard, protecting_inputs, write_text
from mmevent.workflows.auto_label.sources import SourceOptions, find_sources, open_source
from mmevent.workflows.auto_label.teacher import Teacher
from mmevent.workflows.auto_label.teachers import TeacherOptions, build_teacher
from mmevent.workflows.auto_label.unseen_regions import with_unseen_regions


@dataclass(frozen=True)
class AutoLabels:
    """What ``auto_label`` made.

    Attributes:
        paths: The box file of each recording, by its name.
        summary: The lines that the command prints.
    """

    paths: dict[str, Path]
    summary: list[str]


@protecting_inputs()
def auto_label(
    recording: str | Path,
    out: str | Path,
    *,
    teacher: str | Path | Teacher,
    classes: Sequence[str] = (),
    period: int | None = None,
    config: str | Path | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    device: str | None = None,
    look_at: str | None = None,
    detector_size: int | None = None,
    mirror: bool = True,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    pictures: str | Path | None = None,
    fps: float | None = None,
    overwrite: bool = False,
) -> AutoLabels:
    """Let a teacher label recordings, and write ordinary box files, as ``mmevent labels auto`` does.

    Args:
        recording: An event file or a folder of them. A picture detector also takes a video or a folder of pictures.
        out: The folder for each recording's ``<name>_bbox.npy``.
        teacher: 'motion', a picture detector, one of our checkpoints, or a ``Teacher`` of your own.
        classes: The names of the classes, in the order of their ids.
        period: Microseconds from one label to the next. The default is the teacher's.
        config: A file or a shipped name, for a checkpoint that does not describe its model.
        cfg_options: Settings of that model to change, by their dotted keys.
        device: Where a model runs. The default is a GPU if there is one.
        look_at: What a picture detector sees: 'pictures' or 'reconstruction'. The default is pictures if there are any.
        detector_size: The pixels along the shorter side of what a picture detector sees.
        mirror: Also look at the mirror image, which takes as long again.
        sensor_size, time_unit, camera: What a file leaves open, as for ``open_events``.
        pictures: A video or other pictures of one recording. The default is its own, as ``pictures_of`` finds them.
        fps: The rate of those ``pictures``, or of a plain video or folder of pictures.
        overwrite: Replace files that this function did not write. A person's labels are never replaced.

    Returns:
        The box files, and a summary.

    Example:
        >>> made = auto_label('road.aedat4', 'labels', teacher='motion', classes=['car'])  # doctest: +SKIP
        >>> boxes = read_boxes(made.paths['road'])  # doctest: +SKIP
    """
    from mmevent.workflows.auto_label.cleaner import clean

    out = Path(out).expanduser()
    sources = find_sources(Path(recording).expanduser())
    options = SourceOptions(period, sensor_size, time_unit, camera, pictures, fps)
    if not isinstance(teacher, Teacher):
        wishes = TeacherOptions(classes, config, cfg_options, device, look_at, detector_size, mirror)
        teacher = build_teacher(str(teacher), wishes)
    guard = OutputGuard('labels auto', overwrite=overwrite)
    made = AutoLabels({}, [])
    for name, path in sources.items():
        source = open_source(name, path, options)
        teacher.describe(source)
        passes = {}
        for view in teacher.views:
            passes[view] = sorted(teacher.look(source, view), key=lambda sighting: sighting.time)
        boxes = clean(passes, source.size, teacher.cleaning, ledger=source.ledger)
        seen = [sighting.time for sighting in passes[teacher.views[0]]]
        boxes = with_unseen_regions(boxes, teacher.unseen(source), seen, source.ledger)
        box_file = out / f'{name}_bbox.npy'
        class_file = out / class_lists.FILE_NAME
        with guard.writing(box_file, empty_frames_file(box_file), class_file):
            write_boxes(box_file, boxes)
            declare_empty_frames(box_file, np.setdiff1d(seen, boxes['t']))
            write_text(class_file, '\n'.join(teacher.classes) + '\n')
        made.paths[name] = box_file
        made.summary.extend([f'{box_file}: {len(boxes):,} boxes', *source.ledger.summary()])
    return made
