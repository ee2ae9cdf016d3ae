"""What clip transforms share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from mmevent.datasets.box_table import BoxTable, current_instances, set_instances
from mmevent.datasets.layers import place_new_layers, update_layers
from mmevent.events.windows import EventClip
from mmevent.representations.base import call_repr
from mmevent.representations.geometry import Geometry, map_corners
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.seeds import derive_seed

Clip = dict[str, Any]
Range = float | Sequence[float]

UNLABELLED_REGIONS = 'unlabelled_regions'
"""The key of where a joined clip's labelled frames have no labels. It is apart from the boxes, so no step drops it."""


class Stage(Enum):
    """What a clip holds, as ``clip['stage']``."""

    EVENTS = 'events that are not rendered yet'
    STORED = 'frames from a file, before RenderClip has said what they show'
    FRAMES = 'frames'
    FOR_DEVICE = 'events that the device will render'


def up_to_date(clip: Clip) -> Clip:
    """Give a shallow copy whose entries agree with each other again, whatever a step of the user's own has set."""
    clip = dict(clip)
    if clip['stage'] is Stage.EVENTS and 'frames' in clip:  # Such a step has rendered them.
        clip['stage'] = Stage.FRAMES
    current_instances(clip)
    update_layers(clip)
    return clip


class ClipTransform(ABC):
    """The base for a step of a clip pipeline: define ``transform``.

    It replaces entries of the clip's dict, and never changes an array that it was given.

    Attributes:
        is_for_training: Whether it takes frames from elsewhere in the dataset, so that a test pipeline refuses it.

    Example:
        A step that keeps only the boxes of class 0::

            class KeepFirstClass(ClipTransform):
                def transform(self, clip):
                    table = clip['instances']
                    clip['instances'] = table[table['labels'] == 0]
                    return clip
    """

    is_for_training = False

    def __call__(self, clip: Clip) -> Clip:
        if 'geometry' not in clip:
            raise InputError(f'{type(self).__name__} must come between LoadEventClip and PackClipInputs.')
        clip = up_to_date(clip)
        earlier_steps = clip.get('earlier_steps', ())
        clip = self.transform(clip)
        if clip is not None and 'instances' in clip:  # Until it is packed.
            clip['earlier_steps'] = (*earlier_steps, self)
            current_instances(clip)
            update_layers(clip)
        return clip

    @abstractmethod
    def transform(self, clip: Clip) -> Clip:
        """Change and return ``clip``, which is a shallow copy."""

    def __repr__(self) -> str:
        return call_repr(self)

    def events_of(self, clip: Clip) -> EventClip:
        """Give the clip's events, or say that this transform stands where there are none."""
        if clip['stage'] is not Stage.EVENTS:
            raise InputError(f'{type(self).__name__} needs events: put it before RenderClip, on a raw dataset.')
        return clip['events']


class RandomClipTransform(ClipTransform):
    """The base for a random step: define ``apply``.

    It draws from the clip's seed, so one draw serves all frames and holds along a streamed video.

    Args:
        prob: The chance that it applies.
        lanes: 'all', or 'random' or 'stream' to leave the other kind of lane alone.

    Example:
        A step that drops about a tenth of the boxes::

            class DropBoxes(RandomClipTransform):
                def apply(self, clip, rng):
                    table = clip['instances']
                    clip['instances'] = table[rng.random(len(table)) > 0.1]
                    return clip
    """

    def __init__(self, prob: float, lanes: str) -> None:
        check_range(f'{type(self).__name__}.prob', prob, 0, 1)
        check_choice(f'{type(self).__name__}.lanes', lanes, ('all', 'random', 'stream'))
        self.prob = prob
        self.lanes = lanes

    def transform(self, clip: Clip) -> Clip:
        rng = self._rng_if_applied(clip)
        if rng is None:
            return clip
        return self.apply(clip, rng)

    def _rng_if_applied(self, clip: Clip) -> np.random.Generator | None:
        """Draw whether it applies to this clip. If it does, give the generator for its further draws."""
        # The salt is the class and how often it has come, so adding a transform leaves the others' draws alone.
        name = type(self).__name__
        clip['draws'] = (*clip['draws'], name)
        lane = 'stream' if clip['index'].streamed else 'random'
        if self.lanes not in ('all', lane):
            return None
        rng = np.random.default_rng(derive_seed(clip['index'].seed, name, clip['draws'].count(name)))
        if rng.random() < self.prob:
            return rng
        return None

    @abstractmethod
    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        """Change and return ``clip``, drawing from ``rng`` alone."""

    def check_bounds(self, name: str, value: Range, low: float, high: float = float('inf')) -> tuple[float, float]:
        """Check a setting that is one number or (least, most), and give it as a pair."""
        setting = f'{type(self).__name__}.{name}'
        if isinstance(value, Sequence):
            bounds = list(value)
        else:
            bounds = [value, value]
        if len(bounds) != 2:
            raise InputError(f'{setting}={value!r} must be one number, or (least, most).')
        check_range(setting, bounds[0], low, high)
        check_range(setting, bounds[1], bounds[0], high)
        return bounds[0], bounds[1]


def clip_rng(clip: Clip, rng: np.random.Generator) -> np.random.Generator:
    """Make a generator for what must differ from one clip of a stream to the next, such as single noise events."""
    return np.random.default_rng(derive_seed(int(rng.integers(2**62)), clip['index'].start))


def check_training(step: object, clip: Clip) -> None:
    """Refuse a step that takes frames from elsewhere in the dataset, unless the clip is one for training."""
    if 'partners' not in clip:
        raise refusal_in_tests(step)


def refusal_in_tests(step: object) -> InputError:
    """Make the error for such a step in the pipeline of a test or a stream."""
    return InputError(
        f'{type(step).__name__} is for training: its frames are not those of the recording, so they cannot be scored '
        'or streamed. Remove it from the test pipeline, and from any dataset with test_mode=True.'
    )


def labelled_frames(clip: Clip) -> np.ndarray:
    """Tell for each of the clip's real frames whether it is labelled."""
    if 'labelled' in clip:
        return clip['labelled']
    return clip['recording'].labelled[clip['index'].start : clip['index'].stop]


def _followed(table: BoxTable, before: Geometry, after: Geometry) -> BoxTable:
    """Move boxes from one geometry's output to another's, cut them to it, and keep those that have an area."""
    step = after.matrix @ np.linalg.inv(before.matrix)
    boxes = map_corners(table['boxes'], step).clip(0, np.array(after.size * 2, np.float32))
    has_area = (boxes[:, 2:] - boxes[:, :2] > 1e-3).all(axis=1)
    return table.replace(boxes=boxes)[has_area]


def set_geometry(clip: Clip, geometry: Geometry) -> Clip:
    """Make ``geometry``, which continues the pending one, pending instead. Boxes and layers follow."""
    table = current_instances(clip)
    place_new_layers(clip)
    if len(table):
        set_instances(clip, _followed(table, clip['geometry'], geometry))
    if len(clip.get(UNLABELLED_REGIONS, ())):
        clip[UNLABELLED_REGIONS] = _followed(clip[UNLABELLED_REGIONS], clip['geometry'], geometry)
    clip['geometry'] = geometry
    update_layers(clip)
    return clip


def keep_boxes(clip: Clip, keep: np.ndarray, boxes: np.ndarray) -> None:
    """Give the clip's table the corners ``boxes``, and keep only the rows that ``keep`` selects."""
    set_instances(clip, current_instances(clip).replace(boxes=boxes)[keep])
