"""Running a pipeline on a clip, and what it starts from."""

from collections.abc import Callable, Sequence
from traceback import walk_tb
from typing import Any

import mmcv.transforms
from mmcv.transforms import BaseTransform, KeyMapper
from mmengine.dataset import Compose
from torch.utils.data import get_worker_info

from mmevent.datasets.pipeline_steps import Step, all_steps, build_steps, longest_lookback, run_steps
from mmevent.datasets.recording import Recording
from mmevent.datasets.transforms import (
    ClipRandomChoice,
    ClipTimeReversal,
    JoiningTransform,
    LoadPictures,
    LoadTargetPictures,
    RenderClip,
)
from mmevent.datasets.transforms.base import refusal_in_tests
from mmevent.datasets.transforms.reversal import goes_backwards
from mmevent.representations import Representation
from mmevent.structures import ClipIndex
from mmevent.utils.errors import InputError

_PICTURE_MODULES = ('mmdet.', 'mmcv.transforms.processing', 'mmcv.transforms.loading')
_STAYS_IN_WORKER = ('partners', 'earlier_steps', 'reversals')
"""With these keys, a clip that is not packed would take the whole dataset and its pipeline along."""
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
    Mosaic='ClipMosaic',
    CachedMosaic='ClipMosaic',
    MixUp='ClipMixUp',
    CachedMixUp='ClipMixUp',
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
    """Refuse MMDetection's transforms, unless a user's own step or a ``KeyMapper`` before may give them a picture."""
    for step in all_steps(steps):
        if _is_for_pictures(step):
            raise _refusal_of(step)
        if isinstance(step, KeyMapper) or not type(step).__module__.startswith(('mmevent.', 'mmcv.', 'mmengine.')):
            return


def _refuse_late_pictures(steps: Sequence[Callable]) -> None:
    """Refuse to load one recording's pictures for a clip that may show several."""
    joining = None
    for step in steps:
        inner = list(all_steps([step]))
        for each in inner:
            if joining is not None and isinstance(each, LoadPictures | LoadTargetPictures):
                raise InputError(
                    f'Put {type(each).__name__} before {type(joining).__name__}, so that each clip brings its pictures.'
                )
        for each in inner:
            if isinstance(each, JoiningTransform):
                joining = each


def _refuse_reversed_targets(steps: Sequence[Callable]) -> None:
    listed = list(all_steps(steps))
    is_reversed = any(isinstance(step, ClipTimeReversal) for step in listed)
    if is_reversed and any(isinstance(step, LoadTargetPictures) for step in listed):
        raise InputError(
            "LoadTargetPictures needs a picture at each frame's end, and a reversed recording ends before its first "
            'picture. Remove ClipTimeReversal.'
        )


def _render_lookbacks(steps: Sequence[Callable]) -> list[int | None]:
    """Give the ``lookback`` of each step that can render events, in the order of the steps."""
    lookbacks = []
    for step in all_steps(steps):
        if isinstance(step, RenderClip) and step.representation is not None:
            lookbacks.append(step.lookback)
    return lookbacks


def _training_steps(steps: Sequence[Callable]) -> list[Callable]:
    return [step for step in all_steps(steps) if getattr(step, 'is_for_training', False)]


def _first_representation(steps: Sequence[Callable]) -> Representation | None:
    """Tell what stored frames hold, for the steps that must know it before ``RenderClip``."""
    for step in all_steps(steps):
        if isinstance(step, RenderClip):
            return step.representation
    return None


def _chosen_steps(steps: Sequence[Callable], clip: dict[str, Any]) -> list[Callable]:
    """Let each wrapper make its choice, and give the plain list of steps that is left.

    Args:
        steps: Steps, some of which may be wrappers.
        clip: The ``index`` and the ``draws`` so far, which are all that a choice depends on.
    """
    chosen = []
    for step in steps:
        inner = _choice_of(step, clip)
        if inner is None:
            chosen.append(step)
        else:
            chosen += _chosen_steps(inner, clip)
    return chosen


def _choice_of(step: Any, clip: dict[str, Any]) -> Sequence[Callable] | None:
    """Give the steps that a wrapper runs this time, or None for a step that is no wrapper of a known kind."""
    kind = type(step)  # A subclass may choose in another way, so the types must match exactly.
    if kind in (Compose, mmcv.transforms.Compose):
        return step.transforms
    if kind is mmcv.transforms.RandomChoice:
        return [step.transforms[step.random_pipeline_index()]]
    if kind is mmcv.transforms.RandomApply:
        return [step.transforms] if step.random_apply() else []
    if isinstance(step, ClipRandomChoice) and kind.apply is ClipRandomChoice.apply:
        return step.choose(clip)
    return None


class ClipPipeline(Compose):
    """Runs steps on a clip, having told the first of them which window of events the render step needs.

    If the render steps need different windows, the wrappers choose among them before any step runs. So every transform
    acts on just the events that are rendered. They also do so if a step joins or reverses clips: partners then take
    the same way, and a recording is turned round before it is loaded.

    Attributes:
        lookback: How far back the events of the latest clip went, or None for the frames' own windows.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        super().__init__(build_steps(steps))
        _refuse_picture_steps(self.transforms)
        _refuse_late_pictures(self.transforms)
        _refuse_reversed_targets(self.transforms)
        self.lookback: int | None = None

    def check_for_testing(self) -> None:
        """Refuse the steps whose frames are not those of the recording."""
        for step in _training_steps(self.transforms):
            raise refusal_in_tests(step)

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
        steps = self.transforms
        lookbacks = _render_lookbacks(steps)
        is_for_training = bool(_training_steps(steps))
        if is_for_training and 'partners' not in clip:
            self.check_for_testing()
        if len(set(lookbacks)) > 1 or is_for_training:
            steps = _chosen_steps(steps, dict(index=clip['index'], draws=()))
            lookbacks = _render_lookbacks(steps)
        if lookbacks:
            lookback = lookbacks[0]
        else:
            lookback = longest_lookback(steps)  # A step of the user's own may render, and say what it needs.
        self.lookback = lookback
        clip = dict(clip, lookback=lookback)
        if is_for_training:
            clip['coming_representation'] = _first_representation(steps)
            clip['reversals'] = [step for step in steps if isinstance(step, ClipTimeReversal)]
            if goes_backwards(clip['reversals'], clip['index']):
                clip = clip['partners'].reverse(clip)
        item = run_steps(steps, clip)
        if isinstance(item, dict) and get_worker_info() is not None:
            item = {key: value for key, value in item.items() if key not in _STAYS_IN_WORKER}
        return item


def describe_clip(
    recording: Recording, index: ClipIndex, clip_length: int, lookback: int | None = None
) -> dict[str, Any]:
    """Make the dict that a pipeline starts from."""
    if not 0 <= index.start < index.stop <= len(recording):
        raise IndexError(f'{recording.name} has {len(recording)} frames, so {index} is not one of its clips.')
    clip_length = max(clip_length, index.stop - index.start)
    return dict(recording=recording, index=index, clip_length=clip_length, lookback=lookback)
