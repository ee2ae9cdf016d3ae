"""Crops and zooms, all as pending geometry."""

from collections.abc import Sequence

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.transforms.base import Clip, RandomClipTransform, Range, keep_boxes, set_geometry
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.representations import Geometry
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.typecheck import checked


def _latest_boxes(clip: Clip) -> np.ndarray:
    """Give the corners of the boxes in the last frame that has any, leaving out those that are ignored."""
    table = clip['instances']
    is_object = ~table['ignored']
    last_frame = table['box_frames'][is_object].max(initial=0)
    return table['boxes'][is_object & (table['box_frames'] == last_frame)]


def draw_corner(clip: Clip, size: np.ndarray, rng: np.random.Generator, holds_a_box: bool) -> np.ndarray:
    """Draw the (x, y) at which a window of ``size`` begins. On a streamed lane it must not move, so it heeds no box."""
    slack = clip['geometry'].size - size
    low = np.minimum(slack, 0)
    high = np.maximum(slack, 0)
    if holds_a_box and not clip['index'].streamed:
        boxes = _latest_boxes(clip)
        if len(boxes):
            box = boxes[rng.integers(len(boxes))]
            # Between these, the window holds the box, or lies within a box that is larger than it.
            limits = np.sort([np.floor(box[:2]), np.ceil(box[2:]) - size], axis=0)
            low, high = limits.clip(low, high).astype(np.int64)
    return rng.integers(low, high, endpoint=True)


@TRANSFORMS.register_module()
@checked
class ClipCrop(RandomClipTransform):
    """Cuts out ``size``, (width, height).

    Args:
        size: (width, height) of what is kept.
        position: 'center', 'random', or the (x, y) of the top-left corner.
        outside: Where the crop leaves the frame: 'error', 'pad' with zeros, or 'trim' the crop.
        prob: The chance that it is applied to a clip.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Cut out 128x128 pixels anywhere::

            dict(type='ClipCrop', size=(128, 128), position='random')
    """

    def __init__(
        self,
        size: Size,
        position: str | Sequence[int] = 'center',
        outside: str = 'error',
        prob: float = 1.0,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        if isinstance(position, str):
            check_choice('ClipCrop.position', position, ('center', 'random'))
        elif len(position) != 2:
            raise InputError(f"ClipCrop.position={position!r} must be 'center', 'random' or (x, y).")
        check_choice('ClipCrop.outside', outside, ('error', 'pad', 'trim'))
        self.size = check_size(size, 'ClipCrop.size')
        self.position = position
        self.outside = outside

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        frame = np.array(clip['geometry'].size)
        slack = frame - self.size
        if self.position == 'random':
            corner = rng.integers(np.minimum(slack, 0), np.maximum(slack, 0), endpoint=True)
        elif self.position == 'center':
            corner = slack // 2
        else:
            corner = np.array(self.position, np.int64)
        far = corner + self.size
        if self.outside == 'trim':
            corner = corner.clip(0, frame)
            far = far.clip(0, frame)
        is_empty = (far <= corner).any()
        leaves_frame = (corner < 0).any() or (far > frame).any()
        if is_empty or (leaves_frame and self.outside == 'error'):
            raise InputError(
                f'ClipCrop of {self.size} at {self.position} leaves the {frame[0]}x{frame[1]} frame of '
                f"{clip['recording'].name}. Move or shrink it, or set outside to 'pad' or 'trim'."
            )
        return set_geometry(clip, clip['geometry'].window(*corner, far - corner))


@TRANSFORMS.register_module()
@checked
class ClipRandomZoom(RandomClipTransform):
    """Zooms in or out, keeping the frame's size. The defaults, with ``prob=0.8``, are RVT's for random lanes.

    Zooming out shrinks the frame and pastes it anywhere on zeros. Zooming in enlarges a window: on a random lane one
    that holds a box of the latest labelled frame, and on a streamed lane, where it must not move, any window.

    Args:
        prob: The chance that it is applied to a clip.
        zoom_in, zoom_out: The range of each factor, or None for never.
        zoom_in_share: How often a zoom is inwards, if both are allowed.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        Only zoom out, and only on streamed lanes::

            dict(type='ClipRandomZoom', prob=0.5, zoom_in=None, lanes='stream')
    """

    def __init__(
        self,
        prob: float = 0.8,
        zoom_in: Range | None = (1.0, 1.5),
        zoom_out: Range | None = (1.0, 1.2),
        zoom_in_share: float = 0.8,
        lanes: str = 'all',
    ) -> None:
        super().__init__(prob, lanes)
        if zoom_in is None and zoom_out is None:
            raise InputError('ClipRandomZoom needs zoom_in or zoom_out.')
        check_range('ClipRandomZoom.zoom_in_share', zoom_in_share, 0, 1)
        if zoom_in is None:
            zoom_in = 1
            zoom_in_share = 0.0
        if zoom_out is None:
            zoom_out = 1
            zoom_in_share = 1.0
        self.zoom_in = self.check_bounds('zoom_in', zoom_in, 1)
        self.zoom_out = self.check_bounds('zoom_out', zoom_out, 1)
        self.zoom_in_share = zoom_in_share

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        geometry: Geometry = clip['geometry']
        inwards = rng.random() < self.zoom_in_share
        if inwards:
            factor = rng.uniform(*self.zoom_in)
        else:
            factor = rng.uniform(*self.zoom_out)
        size = np.maximum(np.array(geometry.size) // factor, 1).astype(np.int64)
        left, top = draw_corner(clip, size, rng, holds_a_box=inwards)
        if inwards:
            return set_geometry(clip, geometry.window(left, top, size).resize(geometry.size))
        return set_geometry(clip, geometry.resize(size).window(-left, -top, geometry.size))


@TRANSFORMS.register_module()
@checked
class ClipMinIoURandomCrop(RandomClipTransform):
    """Crops as SSD does. That depends on the boxes, so it cannot hold along a stream, and applies to random lanes only.

    One of ``min_ious`` is drawn, or no crop. The crop then overlaps each box of the latest labelled frame by that
    much, and holds the centre of one. Boxes whose centre it leaves out are dropped. If 50 tries fail, it does nothing.

    Args:
        min_ious: The least overlaps to draw from.
        min_crop_size: The shortest side, as a share of the frame's.
        prob: The chance that it is applied to a clip.

    Example:
        Keep at least half of each side::

            dict(type='ClipMinIoURandomCrop', min_crop_size=0.5)
    """

    def __init__(
        self, min_ious: Sequence[float] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9), min_crop_size: float = 0.3, prob: float = 1.0
    ) -> None:
        super().__init__(prob, 'random')
        for min_iou in min_ious:
            check_range('ClipMinIoURandomCrop.min_ious', min_iou, 0, 1)
        check_range('ClipMinIoURandomCrop.min_crop_size', min_crop_size, 0.01, 1)
        self.min_ious = tuple(min_ious)
        self.min_crop_size = min_crop_size

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        choice = rng.integers(len(self.min_ious) + 1)
        boxes = _latest_boxes(clip)
        if choice == len(self.min_ious) or not len(boxes):
            return clip
        frame = np.array(clip['geometry'].size)
        sizes = np.ceil(rng.uniform(self.min_crop_size, 1, (50, 2)) * frame).astype(np.int64)
        corners = rng.integers(0, frame - sizes, endpoint=True)
        for size, corner in zip(sizes, corners):
            shared = (np.minimum(boxes[:, 2:], corner + size) - np.maximum(boxes[:, :2], corner)).clip(0).prod(axis=1)
            ious = shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) + size.prod() - shared)
            is_usual_shape = 0.5 <= size[0] / size[1] <= 2
            if is_usual_shape and ious.min() >= self.min_ious[choice] and _holds_centre(boxes, corner, size).any():
                all_boxes = clip['instances']['boxes']
                keep_boxes(clip, _holds_centre(all_boxes, corner, size), all_boxes)
                return set_geometry(clip, clip['geometry'].window(*corner, size))
        return clip


def _holds_centre(boxes: np.ndarray, corner: np.ndarray, size: np.ndarray) -> np.ndarray:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres > corner) & (centres < corner + size)).all(axis=1)
