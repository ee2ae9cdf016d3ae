"""Flip, resize, rotate and pad. All but a smooth resize only update the boxes and the pending geometry."""

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from torch.nn import functional

from mmevent.datasets.transforms.base import Clip, ClipTransform, RandomClipTransform, Range, set_geometry
from mmevent.datasets.transforms.rendering import apply_pending, move_label_map
from mmevent.errors import InputError, check_choice, check_range
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.typecheck import checked


@TRANSFORMS.register_module()
@checked
class ClipRandomFlip(RandomClipTransform):
    """Mirrors the clip. ``direction`` is 'horizontal', 'vertical' or 'diagonal', which is both.

    Args:
        prob: The chance that it is applied to a clip.
        direction: The way to mirror.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.
    """

    def __init__(self, prob: float = 0.5, direction: str = 'horizontal', lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        check_choice('ClipRandomFlip.direction', direction, ('horizontal', 'vertical', 'diagonal'))
        self.direction = direction

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return set_geometry(clip, clip['geometry'].flip(self.direction != 'vertical', self.direction != 'horizontal'))


@TRANSFORMS.register_module()
@checked
class ClipRandomRotate(RandomClipTransform):
    """Turns the clip about its centre, either way, by an angle in ``degrees``. Boxes stay upright, and grow.

    Args:
        prob: The chance that it is applied to a clip.
        degrees: The least and the largest angle.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.
    """

    def __init__(self, prob: float = 0.5, degrees: Range = (2, 6), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.degrees = self.check_bounds('degrees', degrees, -180, 180)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        return set_geometry(clip, clip['geometry'].rotate(rng.uniform(*self.degrees) * rng.choice((-1, 1))))


@TRANSFORMS.register_module()
@checked
class ClipResize(ClipTransform):
    """Resizes to ``scale``, (width, height), or by ``scale_factor``.

    Args:
        scale: The new (width, height).
        scale_factor: A factor, in place of ``scale``.
        keep_ratio: Make the frame as large as fits inside ``scale``.
        interpolation: 'nearest' keeps or repeats pixels, and costs nothing. Halving keeps the odd rows and columns,
            as RVT does. 'bilinear' and 'bicubic' come after ``RenderClip``, and give float32.
    """

    def __init__(
        self,
        scale: Size | None = None,
        scale_factor: float | None = None,
        keep_ratio: bool = False,
        interpolation: str = 'nearest',
    ) -> None:
        if (scale is None) == (scale_factor is None):
            raise InputError('ClipResize needs either scale=(width, height) or scale_factor.')
        check_choice('ClipResize.interpolation', interpolation, ('nearest', 'bilinear', 'bicubic'))
        if scale_factor is not None:
            check_range('ClipResize.scale_factor', scale_factor, 1e-3)
        self.scale = None if scale is None else check_size(scale, 'ClipResize.scale')
        self.scale_factor = scale_factor
        self.keep_ratio = keep_ratio
        self.interpolation = interpolation

    def _target(self, size: Size) -> Size:
        if self.scale and not self.keep_ratio:
            return self.scale
        factor = self.scale_factor or min(np.divide(self.scale or size, size))
        return max(int(size[0] * factor + 0.5), 1), max(int(size[1] * factor + 0.5), 1)

    def transform(self, clip: Clip) -> Clip:
        size = self._target(clip['geometry'].size)
        if self.interpolation == 'nearest':
            return set_geometry(clip, clip['geometry'].resize(size))
        frames = torch.from_numpy(apply_pending(clip, self)).float()
        geometry = clip['geometry'].resize(size)
        clip['frames'] = functional.interpolate(frames, size[::-1], mode=self.interpolation).numpy()
        move_label_map(clip, geometry)
        return set_geometry(clip, geometry.applied())


@TRANSFORMS.register_module()
@checked
class ClipPad(ClipTransform):
    """Adds zeros at the right and bottom, up to ``size``, (width, height), and a multiple of ``size_divisor``.

    Args:
        size_divisor: Each side becomes a multiple of this.
        size: The least (width, height).
    """

    def __init__(self, size_divisor: int | None = None, size: Size | None = None) -> None:
        if size is None and size_divisor is None:
            raise InputError('ClipPad needs size=(width, height) or size_divisor.')
        self.size_divisor = 1 if size_divisor is None else size_divisor
        check_range('ClipPad.size_divisor', self.size_divisor, 1)
        self.size = (1, 1) if size is None else check_size(size, 'ClipPad.size')

    def transform(self, clip: Clip) -> Clip:
        size = -(-np.maximum(clip['geometry'].size, self.size) // self.size_divisor) * self.size_divisor
        return set_geometry(clip, clip['geometry'].window(0, 0, size))
