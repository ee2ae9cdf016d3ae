"""Building and running the steps of a pipeline, and finding those inside wrappers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mmdet.registry import TRANSFORMS

from mmevent.utils.errors import InputError

Step = Mapping[str, Any] | Callable


def build_steps(steps: Sequence[Step]) -> list[Callable]:
    """Build the steps that are configs. MMEngine's ``Compose`` finds our transforms only in a default scope."""
    built = []
    for step in steps:
        if isinstance(step, Mapping):
            built.append(TRANSFORMS.build(dict(step)))
        elif callable(step):
            built.append(step)
        else:
            raise InputError(f"The pipeline has the step {step!r}. Each must be like dict(type='LoadEventClip').")
    return built


def run_steps(steps: Sequence[Callable], clip: dict[str, Any]) -> Any:
    """Run steps, and let each know those before it, which a partner clip then goes through."""
    for number, step in enumerate(steps):
        if isinstance(clip, dict) and 'recording' in clip:
            clip = dict(clip, earlier_steps=tuple(steps[:number]))
        clip = step(clip)
        if clip is None:
            break
    return clip


def all_steps(steps: Sequence[Any]) -> Iterator[Any]:
    """Give the steps, and those that they wrap. Wrappers keep them as ``transforms``, ours and MMCV's alike."""
    for step in steps:
        yield step
        inner = getattr(step, 'transforms', None)
        if inner is None:
            continue
        if not isinstance(inner, Sequence):
            inner = [inner]
        yield from all_steps(inner)


def longest_lookback(steps: Sequence[Any]) -> int | None:
    """Tell how far back these steps and those inside them need events, or None if none has a ``lookback``."""
    longest = 0
    for step in all_steps(steps):
        longest = max(longest, getattr(step, 'lookback', None) or 0)
    return longest or None
