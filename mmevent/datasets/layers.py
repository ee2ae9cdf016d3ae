"""Dense layers of a clip, such as label maps or depth, which follow its geometry as its boxes do."""

from __future__ import annotations

import copy
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.sources import IGNORED_LABEL
from mmevent.representations.gather import gathered
from mmevent.representations.geometry import BLANK, Geometry
from mmevent.structures import LABEL_MAP, LayerData
from mmevent.utils.errors import InputError, check_choice

_LAST_LABEL_MAP = '_synchronised_label_map'


class Layer:
    """A dense array with a value for each pixel of each frame, as an entry of ``clip['layers']``.

    Every later flip, crop, resize or warp moves it by nearest pixel. The pixels are moved once, when they are read.

    Args:
        values: (T, H, W) or (T, C, H, W). T is the clip's number of frames, with or without its padding.
        fill: The value of pixels that show nothing, such as those of padding.
        as_input: Append it to the inputs as further channels, and leave it out of ``sample.layers``.
        grid: The pixels that ``values`` are on. 'current' are those of the clip's boxes at this point of the pipeline,
            of the size ``clip['geometry'].size``. 'sensor' are the recording's own, before any transform.

    Example:
        A step that adds a depth for each pixel of the sensor::

            def add_depth(clip):
                width, height = clip['recording'].size
                depth = np.ones((clip['clip_length'], height, width), np.float32)
                clip['layers'] = {**clip['layers'], 'depth': Layer(depth, fill=0, grid='sensor')}
                return clip
    """

    def __init__(self, values: ArrayLike, fill: float = 0, as_input: bool = False, grid: str = 'current') -> None:
        check_choice('Layer.grid', grid, ('current', 'sensor'))
        values = np.asarray(values)
        if values.ndim not in (3, 4) or values.dtype.kind not in 'biuf' or values.itemsize > 8:
            raise InputError(
                f'A layer holds numbers of shape (T, H, W) or (T, C, H, W), not {values.dtype} of shape {values.shape}.'
            )
        if not _can_hold(values.dtype, fill):
            raise InputError(f'A layer of {values.dtype} cannot hold fill={fill!r}. Change the fill or the type.')
        self.fill = values.dtype.type(fill).item()
        self.as_input = as_input
        self._grid = grid
        self._stored = values.astype(values.dtype.newbyteorder('='), copy=False)
        # Once the layer is in a clip: the geometry whose output ``_stored`` lies on, and the clip's latest one.
        self._stored_at: Geometry | None = None
        self._latest: Geometry | None = None

    @property
    def values(self) -> np.ndarray:
        """The array. From the end of the transform that added it, it is on the pixels of the clip's boxes."""
        if self._stored_at is None or self._latest is None:
            return self._stored
        return _moved(self._stored, self._latest.since(self._stored_at), self.fill)

    def __repr__(self) -> str:
        return f'Layer({self._stored.dtype} values, fill={self.fill}, as_input={self.as_input})'

    def _placed(self, name: str, clip: dict[str, Any], geometry: Geometry) -> Layer:
        """Give a copy that is tied to a clip, where ``geometry`` is the one under which its values were made."""
        _check_name(name)
        layer = copy.copy(self)
        if self._grid == 'sensor':
            if 'joined_clips' in clip:
                raise InputError(
                    f"The layer {name!r} is on one recording's sensor, but the clip shows several recordings by now. "
                    'Put the step that adds it before ClipMosaic and ClipMixUp.'
                )
            size = clip['recording'].size
            geometry = geometry.first()
        else:
            size = geometry.size
        layer._stored = self._of_clip_length(name, clip, size)
        if size != geometry.size:  # Stored frames may be smaller than their sensor.
            layer._stored = _moved(layer._stored, Geometry.identity(size).resize(geometry.size), self.fill)
        layer._stored_at = geometry
        layer._latest = geometry
        return layer

    def _of_clip_length(self, name: str, clip: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
        values = self._stored
        length = clip['clip_length']
        real_frames = clip['index'].stop - clip['index'].start
        width, height = size
        if len(values) not in (real_frames, length) or values.shape[-2:] != (height, width):
            raise InputError(
                f'The layer {name!r} has the shape {values.shape}, but needs ({real_frames}, {height}, {width}) or '
                f"({real_frames}, C, {height}, {width}). With grid='current', give it the size that the clip has at "
                "this step, clip['geometry'].size. With grid='sensor', give it clip['recording'].size."
            )
        if len(values) == length:
            return values
        padded = np.full((length, *values.shape[1:]), self.fill, values.dtype)
        padded[: len(values)] = values
        return padded

    def _following(self, name: str, geometry: Geometry) -> Layer:
        if geometry is self._latest:
            return self
        if not geometry.continues(self._latest):
            raise InputError(
                f"The layer {name!r} cannot follow, because the clip's geometry does not continue the one that it was "
                "added under. Make each geometry with the methods of clip['geometry']. To take a layer from another "
                'clip, make a new Layer of its values.'
            )
        layer = copy.copy(self)
        layer._latest = geometry
        return layer

    def _stored_like_frames(self) -> Layer:
        """Give the same layer, with those steps carried out that are no longer pending for ``clip['frames']``."""
        assert self._stored_at is not None and self._latest is not None
        start = self._latest.last_applied()
        if start is self._stored_at or not start.continues(self._stored_at):
            return self
        layer = copy.copy(self)
        layer._stored = _moved(self._stored, start.since(self._stored_at), self.fill)
        layer._stored_at = start
        return layer


def _can_hold(dtype: np.dtype, fill: Any) -> bool:
    if isinstance(fill, np.generic):
        fill = fill.item()
    if not isinstance(fill, int | float):
        return False
    if dtype.kind == 'f':
        return not math.isfinite(fill) or abs(fill) <= float(np.finfo(dtype).max)
    if dtype.kind == 'b':
        return fill in (0, 1)
    return bool(np.iinfo(dtype).min <= fill <= np.iinfo(dtype).max and fill == int(fill))


def _check_name(name: object) -> None:
    if not isinstance(name, str) or name.startswith('_') or hasattr(LayerData, name):
        raise InputError(f'A layer cannot be named {name!r}, because sample.layers could not hold it. Rename it.')


def _moved(values: np.ndarray, geometry: Geometry, fill: float) -> np.ndarray:
    moved = gathered(values, geometry, allocate)
    if fill != 0 and moved is not values:  # A gather leaves zeros.
        np.copyto(moved, moved.dtype.type(fill), where=(geometry.columns == BLANK) | (geometry.rows == BLANK))
    return moved


def place_new_layers(clip: dict[str, Any]) -> None:
    """Check the layers that were just added, and tie them to the clip's geometry. Call it before that changes."""
    if not clip.get('layers'):
        return
    layers = {}
    for name, layer in clip['layers'].items():
        if not isinstance(layer, Layer):
            raise InputError(f"clip['layers'][{name!r}] is a {type(layer).__name__}. Give Layer(values, fill=...).")
        if layer._latest is None:
            layer = layer._placed(name, clip, clip['geometry'])
        layers[name] = layer
    clip['layers'] = layers


def replace_layers(clip: dict[str, Any], layers: dict[str, Layer]) -> None:
    """Give a clip whose geometry begins anew these new layers, in place of all that it had."""
    clip.pop(LABEL_MAP, None)
    clip.pop(_LAST_LABEL_MAP, None)
    clip['layers'] = layers
    update_layers(clip)


def update_layers(clip: dict[str, Any]) -> None:
    """Bring ``clip['layers']`` and ``clip['gt_seg_map']`` up to date with each other and with the clip's geometry."""
    if not clip.setdefault('layers', {}) and LABEL_MAP not in clip:
        return
    place_new_layers(clip)
    geometry: Geometry = clip['geometry']
    layers = dict(clip['layers'])

    # The key of the label map lies on the pixels of clip['frames'], to which the pending geometry is still to come.
    label_map = clip.pop(LABEL_MAP, None)
    if label_map is not clip.pop(_LAST_LABEL_MAP, None):  # A transform has set or removed the key.
        layers.pop(LABEL_MAP, None)
        if label_map is not None:
            layers[LABEL_MAP] = Layer(label_map, IGNORED_LABEL)._placed(LABEL_MAP, clip, geometry.last_applied())

    layers = {name: layer._following(name, geometry) for name, layer in layers.items()}
    if LABEL_MAP in layers:
        layers[LABEL_MAP] = layers[LABEL_MAP]._stored_like_frames()
        clip[LABEL_MAP] = clip[_LAST_LABEL_MAP] = layers[LABEL_MAP]._stored
        if clip[LABEL_MAP].ndim != 3:
            raise InputError(f'The label map {LABEL_MAP!r} must be (T, H, W), not {clip[LABEL_MAP].shape}.')
    clip['layers'] = layers
