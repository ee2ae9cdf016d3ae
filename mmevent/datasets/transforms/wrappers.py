"""Choosing among transforms by the clip's seed. MMCV's own wrappers use the global generator, and break streams."""

from collections.abc import Callable, Sequence

import numpy as np
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose

from mmevent.datasets.pipeline_steps import Step, build_steps, longest_lookback
from mmevent.datasets.transforms.base import Clip, RandomClipTransform
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked


@TRANSFORMS.register_module()
@checked
class ClipRandomChoice(RandomClipTransform):
    """Applies one of ``transforms``, each a transform or a list of them, with chances in proportion to ``weights``.

    Args:
        transforms: The alternatives.
        weights: One for each alternative. The default is equal chances.
        prob: The chance that it is applied to a clip.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Add either rain or hot pixels::

            dict(
                type='ClipRandomChoice',
                transforms=[dict(type='EventRain', prob=1), dict(type='EventHotPixels', prob=1)],
            )
    """

    def __init__(
        self,
        transforms: Sequence[Step | Sequence[Step]],
        weights: Sequence[float] | None = None,
        prob: float = 1.0,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        if weights is None:
            weights = [1.0] * len(transforms)
        if len(weights) != len(transforms) or min(weights, default=-1) < 0 or not sum(weights):
            raise InputError(f'ClipRandomChoice needs a weight of 0 or more for each of {len(transforms)} transforms.')
        self.branches = []
        for steps in transforms:
            if not isinstance(steps, Sequence):
                steps = [steps]
            self.branches.append(Compose(build_steps(steps)))
        self.chances = np.divide(weights, sum(weights))

    @property
    def transforms(self) -> list[Compose]:
        return self.branches

    @property
    def lookback(self) -> int | None:
        """How far back the render steps inside may need events."""
        return longest_lookback(self.branches)

    def choose(self, clip: Clip) -> list[Callable]:
        """Draw as a call would, and give the chosen steps without running them. It needs ``index`` and ``draws``."""
        rng = self._rng_if_applied(clip)
        if rng is None:
            return []
        return self._draw_branch(rng).transforms

    def _draw_branch(self, rng: np.random.Generator) -> Compose:
        return self.branches[rng.choice(len(self.branches), p=self.chances)]

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return self._draw_branch(rng)(clip)


@TRANSFORMS.register_module()
@checked
class ClipRandomApply(ClipRandomChoice):
    """Applies all of ``transforms``, or none.

    Args:
        transforms: The transforms, or their configs.
        prob: The chance that it is applied to a clip.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Pad a third of the clips::

            dict(type='ClipRandomApply', transforms=[dict(type='ClipPad', size=(400, 300))], prob=1 / 3)
    """

    def __init__(self, transforms: Step | Sequence[Step], prob: float = 0.5, lanes: str = 'all') -> None:
        super().__init__([transforms], prob=prob, lanes=lanes)
