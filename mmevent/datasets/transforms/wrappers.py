"""Choosing among transforms by the clip's seed. MMCV's own wrappers use the global generator, and break streams."""

from collections.abc import Sequence

import numpy as np
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose

from mmevent.datasets.pipeline import Step, all_steps, build_steps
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
    """

    def __init__(
        self,
        transforms: Sequence[Step | Sequence[Step]],
        weights: Sequence[float] | None = None,
        prob: float = 1.0,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        weights = [1.0] * len(transforms) if weights is None else weights
        if len(weights) != len(transforms) or min(weights, default=-1) < 0 or not sum(weights):
            raise InputError(f'ClipRandomChoice needs a weight of 0 or more for each of {len(transforms)} transforms.')
        self.branches = [
            Compose(build_steps(steps if isinstance(steps, Sequence) else [steps])) for steps in transforms
        ]
        self.chances = np.divide(weights, sum(weights))

    @property
    def transforms(self) -> list[Compose]:
        return self.branches

    @property
    def lookback(self) -> int | None:
        """How far back the render steps inside may need events."""
        return max((getattr(step, 'lookback', None) or 0 for step in all_steps(self.branches)), default=0) or None

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return self.branches[rng.choice(len(self.branches), p=self.chances)](clip)


@TRANSFORMS.register_module()
@checked
class ClipRandomApply(ClipRandomChoice):
    """Applies all of ``transforms``, or none.

    Args:
        transforms: The transforms, or their configs.
        prob: The chance that it is applied to a clip.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.
    """

    def __init__(self, transforms: Step | Sequence[Step], prob: float = 0.5, lanes: str = 'all') -> None:
        super().__init__([transforms], prob=prob, lanes=lanes)
