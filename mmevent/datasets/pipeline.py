"""Building a pipeline, and what it starts from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from traceback import walk_tb
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform, KeyMapper
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose

from mmevent.datasets.recording import Recording
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError

Step = Mapping[str, Any] | Callable
_PICTURE_MODULES = ('mmdet.', 'mmcv.transforms.processing', 'mmcv.transforms.loading')
_COUNTERPARTS = dict(
    LoadImageFromFile='LoadEventClip',
    LoadAnnotations='LoadEventClip',
    Resize='ClipResize',
    RandomResize='ClipRandomZoom',
    RandomFlip='ClipRandomFlip',
    RandomCrop='ClipCrop',
    RandomAffine='ClipRandomAffine',
    RandomErasing='ClipRandomErase',
    MinIoURandomCrop='ClipMinIoURandomCrop',
    Pad='ClipPad',
    PackDetInputs='PackClipInputs or PackFrameInputs',
)


def _is_for_pictures(step: object) -> bool:
    return isinstance(step, BaseTransform) and type(step).__module__.startswith(_PICTURE_MODULES)


def _refusal_of(step: object) -> InputError:
    name = type(step).__name__
    remedy = 'Remove it, or use the transforms whose names begin with Clip or Event.'
    if name in _COUNTERPARTS:
        remedy = f'Use {_COUNTERPARTS[name]} in its place.'
    return InputError(f"The pipeline has MMDetection's {name}, which works on single pictures, not on clips. {remedy}")


def _refuse_picture_steps(steps: Sequence[Callable]) -> None:
    """Only a step of the user's own, or a ``KeyMapper``, can give MMDetection's transforms the picture they need."""
    for step in all_steps(steps):
        if _is_for_pictures(step):
            raise _refusal_of(step)
        if isinstance(step, KeyMapper) or not type(step).__module__.startswith(('mmevent.', 'mmcv.', 'mmengine.')):
            return


class WindowRequest(InputError):
    """A render step needs other events than were loaded: ``lookback`` microseconds, or for None the frames' own."""

    def __init__(self, lookback: int | None) -> None:
        super().__init__(
            "RenderClip needs another window of events than was loaded. Run it in a dataset's pipeline, and choose "
            'among render steps with ClipRandomChoice.'
        )
        self.lookback = lookback


class ClipPipeline(Compose):
    """Runs steps on a clip, and again from the start if the render step asks for another window of events.

    The draws come from the clip's seed, so the second run reaches the same step, and every transform before it acts
    on all the events that it gets.

    Attributes:
        lookback: What was asked for last, and is tried first.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__(build_steps(steps))
        _refuse_picture_steps(self.transforms)
        self.lookback: int | None = None

    def __call__(self, clip: dict[str, Any]) -> Any:
        try:
            return self._run(clip)
        except (KeyError, AssertionError) as error:
            for frame, _ in walk_tb(error.__traceback__):
                step = frame.f_locals.get('self')
                if _is_for_pictures(step):
                    raise _refusal_of(step) from error
            raise

    def _run(self, clip: dict[str, Any]) -> Any:
        global_draws = np.random.get_state()  # noqa: NPY002  MMCV's wrappers choose by these.
        try:
            return super().__call__(dict(clip, lookback=self.lookback))
        except WindowRequest as request:
            self.lookback = request.lookback
        np.random.set_state(global_draws)  # noqa: NPY002
        return super().__call__(dict(clip, lookback=self.lookback))


def build_steps(steps: Sequence[Step]) -> list[Callable]:
    """MMEngine's ``Compose`` would find the transforms only once a default scope is set."""
    for step in steps:
        if not isinstance(step, Mapping) and not callable(step):
            raise InputError(f"The pipeline has the step {step!r}. Each must be like dict(type='LoadEventClip').")
    return [TRANSFORMS.build(dict(step)) if isinstance(step, Mapping) else step for step in steps]


def all_steps(steps: Sequence[Any]) -> Iterator[Any]:
    """The steps, and those that they wrap. Wrappers keep them as ``transforms``, ours and MMCV's alike."""
    for step in steps:
        yield step
        inner = getattr(step, 'transforms', ())
        yield from all_steps(inner if isinstance(inner, Sequence) else [inner])


def describe_clip(
    recording: Recording, index: ClipIndex, clip_length: int, lookback: int | None = None
) -> dict[str, Any]:
    """What a pipeline starts from."""
    if not 0 <= index.start < index.stop <= len(recording):
        raise IndexError(f'{recording.name} has {len(recording)} frames, so {index} is not one of its clips.')
    clip_length = max(clip_length, index.stop - index.start)
    return dict(recording=recording, index=index, clip_length=clip_length, lookback=lookback)
