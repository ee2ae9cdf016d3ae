"""The one record of all that turns an event file into boxes. ``test``, ``infer``, the streams and export read it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.events.windows import Window
from mmevent.io.event_file import EventFile
from mmevent.io.opening import open_events
from mmevent.io.pictures import Pictures, pictures_of
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.runtime.picture_input import PictureInput

FILE_OPTIONS = ('clock', 'camera', 'time_unit')
"""The settings that describe the event files, and not the model. A user may state others for other files."""


@dataclass(frozen=True)
class DetectionSettings:
    """A model's ``settings``. They come from a config or from a checkpoint, and an ONNX file stores them.

    Args:
        classes: The class names.
        frame_period: Microseconds from one frame to the next.
        window: Which events a frame shows.
        sensor_size: The (width, height) that the model is for. Another sensor is fitted to it.
        pipeline: The configs of the steps that make a frame, with its geometry and its representation.
        frames_remembered: After how many frames the memory is reset, if ever.
        score_threshold: The least confidence that is reported, if the model states one.
        clock, camera, time_unit: How event files are read, as in a layout.
        picture_input: Which pictures the model takes beside the events, if any: their colour and their greatest age.

    Example:
        >>> detector = OnnxDetector('model.onnx')
        >>> recording = detector.settings.open('street.h5')
    """

    classes: tuple[str, ...]
    frame_period: int
    window: Window
    sensor_size: Size | None = None
    pipeline: Sequence[Any] = ()
    frames_remembered: int | None = None
    score_threshold: float | None = None
    clock: str = 'auto'
    camera: str | int | None = None
    time_unit: str | None = None
    picture_input: PictureInput | None = None

    def changed(self, **settings: Any) -> DetectionSettings:
        """Make a copy with those of ``settings`` that are not None, as from a command's flags."""
        return replace(self, **{name: value for name, value in settings.items() if value is not None})

    def open(self, path: str | Path, sensor_size: Size | None = None) -> RepairingFile:
        """Open an event file as the model's dataset would. ``sensor_size`` is for a file that states none."""
        return RepairingFile(open_events(path, sensor_size, time_unit=self.time_unit, camera=self.camera))

    def pictures_of(self, file: EventFile) -> Pictures | None:
        """Find the pictures of an opened event file as the model's dataset would. They have the file's own times."""
        if not Path(file.name).exists():  # Events may come from memory.
            return None
        return pictures_of(file.name, file.size, camera=self.camera)

    def shift_of(self, file: EventFile) -> int:
        """Give what to subtract from the file's times to get the times of the frames."""
        if self.clock == 'shifted':
            return file.time_shift
        return 0

    def as_metadata(self) -> dict[str, Any]:
        """Give the entries for an ONNX file, which keeps the pipeline and the threshold in a form of its own."""
        entries = asdict(replace(self, pipeline=()))
        del entries['pipeline'], entries['score_threshold']
        if self.picture_input is None:
            del entries['picture_input']
        return entries

    @classmethod
    def of_metadata(cls, metadata: Mapping[str, Any], path: str | Path) -> DetectionSettings:
        """Read the metadata of the ONNX file at ``path``. What its format version lacks has the default."""
        period = metadata['frame_period']
        steps = [dict(type='LoadEventClip'), dict(type='RenderAsExported', path=str(path)), dict(type='PackClipInputs')]
        picture_input = None
        if 'picture_input' in metadata:
            picture_input = PictureInput(**metadata['picture_input'])
            steps.insert(1, dict(type='LoadPictures', **metadata['picture_input']))
        return cls(
            classes=tuple(metadata['classes']),
            frame_period=period,
            window=Window(**metadata.get('window', dict(duration=period))),
            sensor_size=check_size(metadata['sensor_size'], path),
            pipeline=steps,
            frames_remembered=metadata.get('frames_remembered'),
            score_threshold=metadata.get('selection', {}).get('score_thr'),
            picture_input=picture_input,
            **{name: metadata[name] for name in FILE_OPTIONS if name in metadata},
        )


class _Setting:
    """An attribute that stands for the setting of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, detector: HasSettings | None, owner: type) -> Any:
        if detector is None:
            return self
        return getattr(detector.settings, self._name)

    def __set__(self, detector: HasSettings, value: Any) -> None:
        detector.settings = replace(detector.settings, **{self._name: value})


class HasSettings:
    """Gives a model the most used of its settings as attributes."""

    settings: DetectionSettings
    classes: Any = _Setting()
    frame_period: Any = _Setting()
    window: Any = _Setting()
    frames_remembered: Any = _Setting()

    @property
    def picture_input(self) -> PictureInput | None:
        """Which pictures the model takes beside the events, or None for a model of events alone."""
        return self.settings.picture_input
