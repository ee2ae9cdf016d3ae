"""Mosaic and MixUp, of whole clips."""

import math

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.transforms.base import Clip, RandomClipTransform, Range, Stage, check_training, set_geometry
from mmevent.datasets.transforms.crops import draw_corner
from mmevent.datasets.transforms.joining import Tile, join
from mmevent.representations.geometry import scaled
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import checked


class JoiningTransform(RandomClipTransform):
    """The base for a random step that asks ``clip['partners']`` for other clips: define ``apply``.

    It leaves a clip alone that is itself a partner, and is refused in a test pipeline.

    Example:
        A step that gives the clip the box sizes of another, for a later step to use::

            class LendSizes(JoiningTransform):
                def apply(self, clip, rng):
                    other = clip['partners'].draw(clip, rng).clip
                    if other is not None:
                        clip['lent_sizes'] = other['boxes'][:, 2:] - other['boxes'][:, :2]
                    return clip
    """

    is_for_training = True

    def transform(self, clip: Clip) -> Clip:
        if clip.get('is_partner'):
            return clip
        check_training(self, clip)
        if clip['stage'] is Stage.FOR_DEVICE:
            raise InputError(f'With render_on_device, {type(self).__name__} must come before RenderClip.')
        return super().transform(clip)


def _draw_factor(bounds: tuple[float, float], rng: np.random.Generator) -> float:
    """Draw so that doubling is as likely as halving."""
    return math.exp(rng.uniform(math.log(bounds[0]), math.log(bounds[1])))


def _own_frames(clip: Clip) -> slice:
    return slice(0, clip['index'].stop - clip['index'].start)


def _cut_out(clip: Clip, size: np.ndarray, rng: np.random.Generator) -> Clip:
    left, top = draw_corner(clip, size, rng, holds_a_box=True)
    return set_geometry(dict(clip), clip['geometry'].window(left, top, tuple(size)))


@TRANSFORMS.register_module()
@checked
class ClipMosaic(JoiningTransform):
    """Fills the frame with four tiles: a window of the clip, and one of each of three others from its dataset.

    The frame keeps its size. On a random lane, each window holds a box of its clip's latest labelled frame. A frame is
    labelled if any tile is, and the other tiles are then ignored regions.

    Args:
        prob: The chance that it is applied to a clip.
        scale: The least and the largest factor by which the objects of all tiles grow.
        center: Where the tiles may meet, as a share of the width and of the height.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        After ``LoadEventClip`` and any ``LoadPictures`` or ``ClipResize``::

            dict(type='ClipMosaic', prob=0.5)
    """

    def __init__(
        self, prob: float = 0.5, scale: Range = (0.75, 4 / 3), center: Range = (0.25, 0.75), lanes: str = 'all'
    ) -> None:
        super().__init__(prob, lanes)
        self.scale = self.check_bounds('scale', scale, 0.1, 10)
        self.center = self.check_bounds('center', center, 0, 1)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        size = clip['geometry'].size
        # The tiles are joined pixel for pixel, and the scale is left pending.
        width, height = np.maximum(scaled(size, 1 / _draw_factor(self.scale, rng)), 2).tolist()
        meeting = np.rint(rng.uniform(*self.center, 2) * (width, height))
        x, y = meeting.clip(1, (width - 1, height - 1)).astype(int).tolist()
        quarters = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        own_area, *other_areas = (quarters[number] for number in rng.permutation(4))
        partners = [clip['partners'].draw(clip, rng) for _ in other_areas]
        tiles = []
        for (whole, frames, own_rng), area in zip(
            [(clip, _own_frames(clip), rng), *partners], [own_area, *other_areas]
        ):
            window = None
            if whole is not None:
                window = _cut_out(whole, np.subtract(area[2:], area[:2]), own_rng)
            tiles.append(Tile(window, frames, area))
        joined = join(tiles, (width, height), self, is_overlaid=False)
        return set_geometry(joined, joined['geometry'].resize(size))


@TRANSFORMS.register_module()
@checked
class ClipMixUp(JoiningTransform):
    """Lays another clip of the dataset on this one, as if one sensor saw both scenes. All events and boxes stay.

    A frame is labelled if either clip's is. Where the other one is not, its objects could be anywhere, so all that it
    covers is an ignored region: the known boxes are trained, and the background there is not.

    Args:
        prob: The chance that it is applied to a clip.
        scale: The least and the largest factor by which the other clip grows. It is then placed at random.
        lanes: Which lanes it acts on: 'all', 'random' or 'stream'.

    Example:
        After any ``ClipMosaic``::

            dict(type='ClipMixUp', prob=0.25)
    """

    def __init__(self, prob: float = 0.5, scale: Range = (0.75, 4 / 3), lanes: str = 'all') -> None:
        super().__init__(prob, lanes)
        self.scale = self.check_bounds('scale', scale, 0.1, 10)

    def apply(self, clip: Clip, rng: np.random.Generator) -> Clip:
        width, height = size = clip['geometry'].size
        other, frames, own_rng = clip['partners'].draw(clip, rng)
        tiles = [Tile(clip, _own_frames(clip), (0, 0, width, height))]
        if other is not None:
            other_size = scaled(other['geometry'].size, _draw_factor(self.scale, own_rng))
            other = set_geometry(dict(other), other['geometry'].resize(other_size))
            covered = np.minimum(other_size, size)
            corner = own_rng.integers(size - covered, endpoint=True)
            left, top, right, bottom = np.append(corner, corner + covered).tolist()
            tiles.append(Tile(_cut_out(other, covered, own_rng), frames, (left, top, right, bottom)))
        return join(tiles, size, self, is_overlaid=True)
