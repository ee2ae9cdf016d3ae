"""One of our own detectors as a teacher: a checkpoint, a published one, or an exported ONNX file."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.io.event_frames import frame_times
from mmevent.labels.formats.values import class_key
from mmevent.runtime.recording_detections import FileDetector
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.outputs.guard import digest_of_file
from mmevent.workflows.auto_label.cleaner import CleaningSettings
from mmevent.workflows.auto_label.detector_passes import detect_in_view
from mmevent.workflows.auto_label.teacher import Sighting, Source, Teacher, View
from mmevent.workflows.infer import load_detector

if TYPE_CHECKING:
    from mmevent.workflows.auto_label.teachers import TeacherOptions

OTHER_CLASS = Reason('boxes', 'dropped', 'of classes that were not asked for', NEVER)
_UNWANTED = -1


def _new_ids(own: Sequence[str], wanted: Sequence[str], name: str) -> np.ndarray:
    """Give for each of the model's classes its position among the wanted ones."""
    own_keys = [class_key(each) for each in own]
    ids = np.full(len(own), _UNWANTED)
    for position, each in enumerate(wanted):
        if class_key(each) not in own_keys:
            raise InputError(f'{name} has no class {each!r}. Choose --classes from {", ".join(own)}, or leave it out.')
        ids[own_keys.index(class_key(each))] = position
    return ids


class CheckpointTeacher(Teacher):
    """A detector of ours, which runs over each recording as ``infer`` does, and again mirrored and backwards.

    Args:
        detector: A ``StreamingDetector`` or an ``OnnxDetector``.
        name: What people call it.
        classes: Those of the model's classes that are labelled, in the order of their new ids. The default is all.
        mirror, backwards: Add the passes over the mirror image, and those that run backwards in time.
        details: Plain facts that tell this detector from any other, such as a digest of its weights.
    """

    cleaning = CleaningSettings(drop_below=0.2, ignore_below=0.5)

    def __init__(
        self,
        detector: FileDetector,
        name: str,
        classes: Sequence[str] = (),
        mirror: bool = True,
        backwards: bool = False,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self.detector = detector
        self.name = name
        self.classes = list(classes or detector.classes)
        self._ids = _new_ids(detector.classes, self.classes, self.name)
        self._details = dict(details or {})
        self.reader_options = dict(time_unit=detector.settings.time_unit, camera=detector.settings.camera)
        views = [View()]
        if mirror:
            views.append(View(mirrored=True))
        if backwards:
            if detector.settings.picture_input is not None:
                raise InputError(f'{self.name} takes pictures, so it cannot run backwards. Leave --backwards out.')
            views += [view._replace(reversed=True) for view in views]
        self.views = views

    def describe(self, source: Source) -> dict[str, Any]:
        source.require_events(self.name)
        settings = self.detector.settings
        if source.period and source.period % settings.frame_period:
            raise InputError(
                f'{self.name} has a frame every {settings.frame_period} us. Give a multiple of that as --period.'
            )
        looks_at = 'events'
        if settings.picture_input is not None and source.pictures is not None:
            looks_at = 'events and pictures'
        return dict(
            teacher=self.name,
            looks_at=looks_at,
            classes=list(self.classes),
            period=source.period or settings.frame_period,
            settings=settings.as_metadata(),
            shift=self.shift(source),
            **self._details,
        )

    def shift(self, source: Source) -> int:
        """Give a time of the file's own clock at which a frame would end."""
        return self.detector.settings.shift_of(source.require_events(self.name))

    def start(self, source: Source) -> int | None:
        """Give the time at which a forward pass begins, or None for the recording's beginning."""
        return None

    def times(self, source: Source) -> np.ndarray:
        shift = self.shift(source)
        frames = frame_times(source.require_events(self.name), self.detector.frame_period, shift=shift)
        times = np.arange(frames.start, frames.stop, frames.step, dtype=np.int64)
        return times[times % (source.period or frames.step) == 0] + shift

    def look(self, source: Source, view: View, done: int = 0) -> Iterator[Sighting]:
        wanted = set(self.times(source).tolist())
        sightings = detect_in_view(self.detector, source, view, self.shift(source), self.start(source))
        for sighting in islice((each for each in sightings if each.time in wanted), done, None):
            labels = self._ids[sighting.labels]
            is_wanted = labels != _UNWANTED
            source.ledger.enter(OTHER_CLASS, int(np.count_nonzero(~is_wanted)))
            yield Sighting(sighting.time, sighting.corners[is_wanted], sighting.scores[is_wanted], labels[is_wanted])


def load_teacher(name: str, options: 'TeacherOptions') -> CheckpointTeacher:
    """Make the teacher for the file or the published name that ``--teacher`` gives."""
    weights = Path(resolve_checkpoint(name)).expanduser()
    detector = load_detector(weights, options.config, options.cfg_options, device=options.device)
    details: dict[str, Any] = dict(sha256=digest_of_file(weights), cfg_options=options.cfg_options)
    if options.config is not None and weights.suffix.lower() != '.onnx':
        details['config'] = _digest_of_config(options.config)
    return CheckpointTeacher(detector, Path(name).name, options.classes, options.mirror, options.backwards, details)


def _digest_of_config(config: str | Path) -> str:
    from mmevent.config import load_config

    cfg = load_config(config)
    return hashlib.sha256(repr([cfg.get('model'), cfg.get('test_dataloader')]).encode()).hexdigest()
