"""Changing how the sensor responds: its polarities and its sensitivity."""

from functools import partial

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.sources import EventClip
from mmevent.datasets.transforms.base import Clip, RandomClipTransform, Range, Stage, clip_rng
from mmevent.datasets.transforms.rendering import apply_pending
from mmevent.representations import Representation
from mmevent.utils.errors import check_range
from mmevent.utils.typecheck import checked


@TRANSFORMS.register_module()
@checked
class EventPolarityInversion(RandomClipTransform):
    """Swaps ON and OFF.

    Args:
        prob: The chance that it is applied to a clip.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Swap the polarities in half of the clips::

            dict(type='EventPolarityInversion', prob=0.5)
    """

    def __init__(self, prob: float = 0.5, lanes: str = 'all') -> None:
        super().__init__(prob, lanes)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        clip['polarity'] = clip['polarity'][::-1]
        return clip


@TRANSFORMS.register_module()
@checked
class EventPolaritySuppression(RandomClipTransform):
    """Blanks one polarity: ON with the chance ``positive_share``, or else OFF.

    As in ReYOLOv8, it acts on the rendered frames wherever it stands, so raw and stored data give the same.

    Args:
        prob: The chance that it is applied to a clip.
        positive_share: The chance that ON is the polarity that goes.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Blank the ON events in a tenth of the clips::

            dict(type='EventPolaritySuppression', prob=0.1, positive_share=1)
    """

    def __init__(self, prob: float = 0.05, positive_share: float = 0.5, lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        check_range('EventPolaritySuppression.positive_share', positive_share, 0, 1)
        self.positive_share = positive_share

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        off, on = clip['polarity']
        if rng.random() < self.positive_share:
            clip['polarity'] = (off, None)
        else:
            clip['polarity'] = (None, on)
        return clip


def _scale_rate(events: EventClip, gain: float, rng: np.random.Generator) -> EventClip:
    """Keep each event ``gain`` times on average."""
    is_kept_once_more = rng.random(len(events.packed), np.float32) < gain % 1
    return events.repeated(int(gain) + is_kept_once_more)


@TRANSFORMS.register_module()
@checked
class EventRandomDrop(RandomClipTransform):
    """Drops each event with a chance drawn from ``ratio``.

    Args:
        prob: The chance that it is applied to a clip.
        ratio: The least and the largest chance.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Drop up to 30% of the events::

            dict(type='EventRandomDrop', ratio=(0.0, 0.3))
    """

    def __init__(self, prob: float = 0.5, ratio: Range = (0.0, 0.3), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.ratio = self.check_bounds('ratio', ratio, 0, 1)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        events = self.events_of(clip)
        ratio = rng.uniform(*self.ratio)
        clip['events'] = _scale_rate(events, 1 - ratio, clip_rng(clip, rng))
        return clip


@TRANSFORMS.register_module()
@checked
class EventGainJitter(RandomClipTransform):
    """Multiplies the event rate by a factor drawn from ``gain``, as another contrast threshold would.

    Before ``RenderClip`` it thins or repeats events. On frames it scales the values, within the limits of their
    representation. Values that are ages cannot be scaled, so a gain under 1 blanks some of them.

    Args:
        prob: The chance that it is applied to a clip.
        gain: The least and the largest factor.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Give between half and twice as many events::

            dict(type='EventGainJitter', gain=(0.5, 2.0))
    """

    def __init__(self, prob: float = 0.5, gain: Range = (0.7, 1.4), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.gain = self.check_bounds('gain', gain, 0, 16)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        gain = rng.uniform(*self.gain)
        if clip['stage'] is Stage.EVENTS:
            clip['events'] = _scale_rate(clip['events'], gain, clip_rng(clip, rng))
            return clip
        scale = partial(_scale_values, gain=gain, rng=clip_rng(clip, rng))
        if clip['stage'] is Stage.STORED:  # What the frames hold is not known before RenderClip.
            clip['value_changes'] = (*clip['value_changes'], scale)
        elif clip['stage'] is Stage.FRAMES:
            clip['frames'] = scale(clip['frames'], clip['representation'])
        else:
            clip['frames'] = scale(apply_pending(clip, self), clip['representation'])
        return clip


def _scale_values(
    frames: np.ndarray, representation: Representation | None, gain: float, rng: np.random.Generator
) -> np.ndarray:
    scaled = frames.copy()
    filled = np.nonzero(frames)
    dither = rng.random(len(filled[0]), np.float32)
    if representation is not None and representation.holds_ages:
        scaled[filled] *= dither < gain
        return scaled
    values = frames[filled] * np.float32(gain)
    if frames.dtype.kind != 'f':
        # Counts are mostly 0 or 1, which plain rounding would leave as they are.
        values = np.floor(values + dither).clip(np.iinfo(frames.dtype).min, np.iinfo(frames.dtype).max)
    if representation is not None and representation.value_limits:
        values = values.clip(*representation.value_limits)
    scaled[filled] = values
    return scaled
