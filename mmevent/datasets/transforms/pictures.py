"""Giving each frame a picture beside its events."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.layers import Layer
from mmevent.datasets.recording import Recording, TimedPictures
from mmevent.datasets.recording_pictures import sound_picture
from mmevent.datasets.transforms.base import Clip, ClipTransform
from mmevent.events.windows import Window
from mmevent.io.pictures.finding import WHERE_PICTURES_ARE
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.picture_input import PICTURE_LAYER, PictureInput
from mmevent.utils.errors import check_range, naming_errors, question_duration, warn
from mmevent.utils.seeds import derive_seed
from mmevent.utils.typecheck import checked

NO_PICTURE = -1

FAULT_CHANCES = ('delay_prob', 'absent_prob', 'outage_prob')
"""The settings of ``LoadPictures`` that are for training."""


def frame_ends(recording: Recording, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Give the last microsecond that each of these frames shows. On a grid, that is later than the frame's time."""
    times = recording.frame_times[start:stop]
    window = getattr(recording.source, 'window', None)
    if isinstance(window, Window):
        return window.last_shown(times)
    return times


@dataclass(frozen=True)
class _Faults:
    """What goes wrong with the pictures along one run of a video. It goes by time, so all its clips agree."""

    seed: int
    delay: int
    outage_prob: float
    outage_duration: int
    outage_phase: int

    def loses(self, time: int) -> bool:
        if not self.outage_prob:
            return False
        stretch = (time + self.outage_phase) // self.outage_duration
        return derive_seed(self.seed, 'outage', stretch) < self.outage_prob * 2**63


@TRANSFORMS.register_module()
@checked
class LoadPictures(ClipTransform):
    """Appends to each frame the latest picture that was complete at the frame's end, and that picture's freshness.

    The last five arguments are for training. They draw from the clip's seed, and so hold along a streamed video.

    Args:
        colour: Give three channels in BGR order, and not one of grey.
        max_age: A picture that is older than this many microseconds counts as missing, and gives zeros.
        delay_prob: The chance that the pictures of a clip come late, all by the same random time.
        max_delay: The longest such time, in microseconds.
        absent_prob: The chance that a clip, or a streamed run of clips, gets no pictures at all.
        outage_prob: The chance that the pictures of a stretch of time are lost. The last one before it grows stale.
        outage_duration: The microseconds of such a stretch.

    Attributes:
        picture_input: The ``PictureInput`` that makes the channels.
        has_warned: Whether the user has been told of any recording without pictures. A dataset does that as it opens.

    Example:
        In a training pipeline, anywhere between ``LoadEventClip`` and ``PackClipInputs``::

            dict(type='LoadPictures', delay_prob=0.3, absent_prob=0.2, outage_prob=0.1)
    """

    def __init__(
        self,
        colour: bool = False,
        max_age: int = 1_000_000,
        delay_prob: float = 0.0,
        max_delay: int = 100_000,
        absent_prob: float = 0.0,
        outage_prob: float = 0.0,
        outage_duration: int = 2_000_000,
    ) -> None:
        self.picture_input = PictureInput(colour, max_age)
        check_range('LoadPictures.delay_prob', delay_prob, 0, 1)
        check_range('LoadPictures.max_delay', max_delay, 1)
        check_range('LoadPictures.absent_prob', absent_prob, 0, 1)
        check_range('LoadPictures.outage_prob', outage_prob, 0, 1)
        check_range('LoadPictures.outage_duration', outage_duration, 1)
        question_duration('LoadPictures.outage_duration', outage_duration)
        question_duration('LoadPictures.max_delay', max_delay)
        self.colour = colour
        self.max_age = max_age
        self.delay_prob = delay_prob
        self.max_delay = max_delay
        self.absent_prob = absent_prob
        self.outage_prob = outage_prob
        self.outage_duration = outage_duration
        self.has_warned = False

    @property
    def appended_channels(self) -> int:
        """How many channels it appends to those of the events."""
        return self.picture_input.channels

    def transform(self, clip: Clip) -> Clip:
        recording: Recording = clip['recording']
        index = clip['index']
        width, height = recording.size
        values = np.zeros((clip['clip_length'], self.picture_input.channels, height, width), np.uint8)
        faults = self._draw_faults(index.seed)
        if faults is not None:
            pictures = recording.pictures
            if pictures is not None and len(pictures.times):
                with naming_errors(recording.name):
                    self._fill(values, pictures, frame_ends(recording, index.start, index.stop), faults)
            else:
                self._warn_of_none(recording)
        clip['layers'] = {**clip['layers'], PICTURE_LAYER: Layer(values, as_input=True, grid='sensor')}
        return clip

    def _warn_of_none(self, recording: Recording) -> None:
        is_live = isinstance(recording.source, EventBuffer)  # A stream's pictures may be yet to come.
        if not (self.has_warned or is_live):
            self.has_warned = True
            warn(f'{recording.name} has no pictures, so the model sees only its events. {WHERE_PICTURES_ARE}')

    def _draw_faults(self, seed: int) -> _Faults | None:
        """Draw the faults of a run, or None if it gets no pictures."""
        seed = derive_seed(seed, 'LoadPictures')
        rng = np.random.default_rng(seed)
        if rng.random() < self.absent_prob:
            return None
        phase = int(rng.integers(self.outage_duration))
        delay = 0
        if rng.random() < self.delay_prob:
            delay = int(rng.integers(1, self.max_delay, endpoint=True))
        return _Faults(seed, delay, self.outage_prob, self.outage_duration, phase)

    def _fill(self, values: np.ndarray, pictures: TimedPictures, ends: np.ndarray, faults: _Faults) -> None:
        height, width = values.shape[-2:]
        latest = pictures.latest_at(ends - faults.delay)
        held = NO_PICTURE
        picture = None
        for frame, end in enumerate(ends.tolist()):
            for number in self._arrived(pictures, int(latest[frame]), end, faults):
                if number != held:
                    sound = sound_picture(pictures, number)
                    if sound is None:
                        continue
                    picture = sound
                    held = number
                values[frame] = self.picture_input.layer(picture, end - int(pictures.times[number]), (width, height))
                break

    def _arrived(self, pictures: TimedPictures, latest: int, end: int, faults: _Faults) -> Iterator[int]:
        """Go back from the picture ``latest`` through those that were not lost, while they are young enough."""
        for number in range(latest, NO_PICTURE, -1):
            time = int(pictures.times[number])
            if end - time > self.max_age:
                break
            if pictures.ends[number] <= end - faults.delay and not faults.loses(time):
                yield number
