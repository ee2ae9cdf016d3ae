"""Flip, warp, erase, resize and pad. Most only update the boxes and the pending geometry."""

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from torch.nn import functional

from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.transforms.base import (
    Clip,
    ClipTransform,
    RandomClipTransform,
    Range,
    Stage,
    clip_rng,
    set_geometry,
)
from mmevent.datasets.transforms.rendering import apply_pending, blank_on_device
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.representations.geometry import scaled
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.typecheck import checked


@TRANSFORMS.register_module()
@checked
class ClipRandomFlip(RandomClipTransform):
    """Mirrors the clip. ``direction`` is 'horizontal', 'vertical' or 'diagonal', which is both.

    Args:
        prob: The chance that it is applied to a clip.
        direction: The way to mirror.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Mirror half of the clips from left to right::

            dict(type='ClipRandomFlip', prob=0.5)
    """

    def __init__(self, prob: float = 0.5, direction: str = 'horizontal', lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        check_choice('ClipRandomFlip.direction', direction, ('horizontal', 'vertical', 'diagonal'))
        self.direction = direction

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        horizontal = self.direction in ('horizontal', 'diagonal')
        vertical = self.direction in ('vertical', 'diagonal')
        return set_geometry(clip, clip['geometry'].flip(horizontal, vertical))


@TRANSFORMS.register_module()
@checked
class ClipRandomRotate(RandomClipTransform):
    """Turns the clip about its centre, either way, by an angle in ``degrees``. Boxes stay upright, and grow.

    Args:
        prob: The chance that it is applied to a clip.
        degrees: The least and the largest angle.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Turn a fifth of the clips by 2 to 6 degrees::

            dict(type='ClipRandomRotate', prob=0.2, degrees=(2, 6))
    """

    def __init__(self, prob: float = 0.5, degrees: Range = (2, 6), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.degrees = self.check_bounds('degrees', degrees, -180, 180)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        angle = rng.uniform(*self.degrees)
        direction = rng.choice((-1, 1))
        return set_geometry(clip, clip['geometry'].rotate(angle * direction))


@TRANSFORMS.register_module()
@checked
class ClipRandomAffine(RandomClipTransform):
    """Scales, shears and turns the clip about its centre, and shifts it. Boxes stay upright.

    Args:
        prob: The chance that it is applied to a clip.
        degrees: The largest turn, either way.
        translate: The largest shift, as a share of the width and of the height.
        scale: The least and the largest factor.
        shear: The largest shear along x, in degrees.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Turn by up to 10 degrees, and shift by up to a tenth of the frame::

            dict(type='ClipRandomAffine', degrees=10, translate=0.1)
    """

    def __init__(
        self,
        prob: float = 0.5,
        degrees: float = 0,
        translate: float = 0,
        scale: Range = 1,
        shear: float = 0,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        check_range('ClipRandomAffine.degrees', degrees, 0, 180)
        check_range('ClipRandomAffine.translate', translate, 0, 1)
        check_range('ClipRandomAffine.shear', shear, 0, 80)
        self.degrees = degrees
        self.translate = translate
        self.shear = shear
        self.scale = self.check_bounds('scale', scale, 0.01, 100)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        turn, shear = np.radians([self.degrees, self.shear]) * rng.uniform(-1, 1, 2)
        rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])
        linear = rotation @ [[1, np.tan(shear)], [0, 1]]
        shift = np.rint(self.translate * rng.uniform(-1, 1, 2) * clip['geometry'].size)
        scale = rng.uniform(*self.scale)
        return set_geometry(clip, clip['geometry'].warp(scale * linear, shift))


@TRANSFORMS.register_module()
@checked
class ClipRandomErase(RandomClipTransform):
    """Blanks a rectangle. The boxes stay as they are, so that the model learns to find covered objects.

    Args:
        prob: The chance that it is applied to a clip, or with ``per_frame`` to each frame.
        area: The least and the largest share of the frame.
        ratio: The least and the largest height over width.
        per_frame: Draw anew for every frame. It must then come after ``RenderClip``, and leaves the layers whole.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Blank 2% to 20% of the frame::

            dict(type='ClipRandomErase', area=(0.02, 0.2))
    """

    def __init__(
        self,
        prob: float = 0.5,
        area: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        per_frame: bool = False,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        self.area = self.check_bounds('area', area, 0, 1)
        self.ratio = self.check_bounds('ratio', ratio, 0.01, 100)
        self.per_frame = per_frame
        self.frame_prob = prob
        if per_frame:
            self.prob = 1  # The chance is drawn for each frame instead.

    def _region(self, size: Size, rng: np.random.Generator) -> tuple[slice, slice]:
        area = rng.uniform(*self.area) * size[0] * size[1]
        ratio = np.exp(rng.uniform(*np.log(self.ratio)))
        width, height = np.minimum(np.sqrt([area / ratio, area * ratio]).round().astype(int), size)
        left, top = rng.integers(np.subtract(size, (width, height)), endpoint=True)
        return slice(top, top + height), slice(left, left + width)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        if not self.per_frame:
            return set_geometry(clip, clip['geometry'].erase(self._region(clip['geometry'].size, rng)))
        if clip['stage'] is Stage.FOR_DEVICE:
            return blank_on_device(clip, self._regions_of_frames(clip, clip['clip_length'], rng))
        source = apply_pending(clip, self)
        clip['frames'] = allocate(source.shape, source.dtype)
        clip['frames'][:] = source
        for frame, rows, columns in self._regions_of_frames(clip, len(source), rng):
            clip['frames'][frame, :, rows, columns] = 0
        return clip

    def _regions_of_frames(self, clip: Clip, count: int, rng: np.random.Generator) -> list[tuple[int, slice, slice]]:
        rng = clip_rng(clip, rng)
        regions = []
        for frame in range(count):
            if rng.random() < self.frame_prob:
                regions.append((frame, *self._region(clip['geometry'].size, rng)))
        return regions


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
        antialias: With those two, average over all the pixels that a smaller one covers, as torchvision does.

    Example:
        Halve the width and the height::

            dict(type='ClipResize', scale_factor=0.5)
    """

    def __init__(
        self,
        scale: Size | None = None,
        scale_factor: float | None = None,
        keep_ratio: bool = False,
        interpolation: str = 'nearest',
        antialias: bool = False,
    ) -> None:
        if (scale is None) == (scale_factor is None):
            raise InputError('ClipResize needs either scale=(width, height) or scale_factor.')
        check_choice('ClipResize.interpolation', interpolation, ('nearest', 'bilinear', 'bicubic'))
        if scale_factor is not None:
            check_range('ClipResize.scale_factor', scale_factor, 1e-3)
        if scale is not None:
            scale = check_size(scale, 'ClipResize.scale')
        self.scale = scale
        self.scale_factor = scale_factor
        self.keep_ratio = keep_ratio
        self.interpolation = interpolation
        self.antialias = antialias

    def target_size(self, size: Size) -> Size:
        """Give the size to which it brings a frame of ``size``."""
        if self.scale is None:
            assert self.scale_factor is not None
            return scaled(size, self.scale_factor)
        if self.keep_ratio:
            return scaled(size, min(np.divide(self.scale, size)))
        return self.scale

    def smooth(self, frames: torch.Tensor, size: Size) -> torch.Tensor:
        """Resize float (T, C, H, W) frames with the bilinear or bicubic interpolation."""
        return functional.interpolate(frames, size[::-1], mode=self.interpolation, antialias=self.antialias)

    def transform(self, clip: Clip) -> Clip:
        size = self.target_size(clip['geometry'].size)
        if self.interpolation == 'nearest':
            return set_geometry(clip, clip['geometry'].resize(size))
        frames = torch.from_numpy(apply_pending(clip, self)).float()
        geometry = clip['geometry'].resize(size)
        clip['frames'] = self.smooth(frames, size).numpy()
        return set_geometry(clip, geometry.applied())


@TRANSFORMS.register_module()
@checked
class ClipPad(ClipTransform):
    """Adds zeros at the right and bottom, up to ``size``, (width, height), and a multiple of ``size_divisor``.

    Args:
        size_divisor: Each side becomes a multiple of this.
        size: The least (width, height).

    Example:
        Pad a 304x240 frame to 320x256::

            dict(type='ClipPad', size_divisor=32)
    """

    def __init__(self, size_divisor: int | None = None, size: Size | None = None) -> None:
        if size is None and size_divisor is None:
            raise InputError('ClipPad needs size=(width, height) or size_divisor.')
        self.size_divisor = 1 if size_divisor is None else size_divisor
        check_range('ClipPad.size_divisor', self.size_divisor, 1)
        if size is None:
            size = (1, 1)
        self.size = check_size(size, 'ClipPad.size')

    def transform(self, clip: Clip) -> Clip:
        least = np.maximum(clip['geometry'].size, self.size)
        size = least + (-least) % self.size_divisor
        return set_geometry(clip, clip['geometry'].window(0, 0, size))
