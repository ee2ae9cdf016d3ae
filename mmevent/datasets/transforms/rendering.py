"""Carrying out what is pending: from events to frames, or to the compact form that a device renders."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.pipeline import WindowRequest
from mmevent.datasets.shared_tensors import to_tensor
from mmevent.datasets.sources import IGNORED_LABEL, EventClip
from mmevent.datasets.transforms.base import Clip, ClipTransform, Stage
from mmevent.representations import Geometry, Representation, StackedHistogram
from mmevent.representations.canvas import Canvas
from mmevent.representations.gather import Gather
from mmevent.representations.rendering import render_events
from mmevent.structures import SAME_POLARITY, CompactClip, map_polarity
from mmevent.utils.errors import InputError
from mmevent.utils.registry import REPRESENTATIONS, build
from mmevent.utils.typecheck import checked


def _gathered(frames: np.ndarray, geometry: Geometry) -> np.ndarray:
    if geometry.is_identity:
        return frames
    target = allocate((*frames.shape[:-2], *geometry.size[::-1]), frames.dtype)
    Gather(geometry, frames.dtype)(frames, target)
    return target


def move_label_map(clip: Clip, geometry: Geometry) -> None:
    if 'gt_seg_map' in clip:
        # A gather fills with 0, so swap that with the ignored label before and after.
        clip['gt_seg_map'] = _gathered(clip['gt_seg_map'] ^ IGNORED_LABEL, geometry) ^ IGNORED_LABEL


def apply_pending(clip: Clip, needed_by: object) -> np.ndarray:
    """Bring ``clip['frames']`` up to date with the pending values, geometry and polarity, and return them."""
    if clip['stage'] in (Stage.EVENTS, Stage.FOR_DEVICE):
        remedy = 'put RenderClip before it' if clip['stage'] is Stage.EVENTS else 'set render_on_device=False'
        raise InputError(f'{type(needed_by).__name__} needs rendered frames: {remedy}.')
    for change in clip['value_changes']:
        clip['frames'] = change(clip['frames'], clip['representation'])
    frames = _gathered(clip['frames'], clip['geometry'])
    move_label_map(clip, clip['geometry'])
    if clip['polarity'] != SAME_POLARITY:
        if clip['representation'] is None:
            raise InputError('To change the polarity of stored frames, give RenderClip their representation.')
        if clip['representation'].polarity_layout is None:
            raise InputError(f'{clip["representation"]} has no polarity_layout. Change the polarity before RenderClip.')
        source, frames = frames, allocate(frames.shape, frames.dtype)
        map_polarity(source, frames, clip['representation'].polarity_layout, clip['polarity'])
    clip.update(frames=frames, geometry=clip['geometry'].applied(), polarity=SAME_POLARITY, value_changes=())
    return frames


def compact(clip: Clip) -> CompactClip:
    """The clip as a list of histogram cells."""
    histogram: StackedHistogram = clip['representation']
    events: EventClip = clip['events']
    geometry: Geometry = clip['geometry']
    shape = clip['clip_length'], histogram.channels, geometry.size[1], geometry.size[0]
    size, places, spread = geometry.source_size, None, None if geometry.is_identity else geometry
    # Listing every event is several times faster than choosing, and worth it unless most would be shipped in vain.
    if 3 * math.prod(geometry.size) < math.prod(size):
        canvas = Canvas.of(geometry)
        size, places, spread = canvas.size, canvas.places, canvas.spread
    if shape[0] * shape[1] * max(math.prod(size), math.prod(geometry.size)) >= 2**31:
        raise InputError(f'A clip of shape {shape} is too large for render_on_device. Lower clip_length.')
    room = allocate((int(np.diff(events.bounds).sum()),), np.int32)
    return CompactClip(
        cells=to_tensor(histogram.list_cells(events.packed.words, events.bounds, places, size, room)),
        canvas_size=size,
        spread=None if spread is None else (spread.columns, spread.rows),
        shape=shape,
        cutoff=histogram.cutoff or 255,
        wrap=histogram.overflow == 'wrap',
        polarity=clip['polarity'],
    )


@TRANSFORMS.register_module()
@checked
class RenderClip(ClipTransform):
    """Renders events through the pending geometry in one pass. Stored frames take the geometry as one gather.

    Args:
        representation: Its config. For stored frames it says what they hold, and may be left out.
    """

    def __init__(self, representation: Mapping[str, Any] | Representation | None = None) -> None:
        self.representation: Representation | None = build(REPRESENTATIONS, representation)

    @property
    def lookback(self) -> int | None:
        """How far back it needs events, if not just those of each frame's window."""
        return None if self.representation is None else self.representation.lookback

    def transform(self, clip: Clip) -> Clip:
        clip['representation'] = representation = self.representation
        if clip['stage'] in (Stage.STORED, Stage.FRAMES):
            if representation is not None and representation.channels != clip['frames'].shape[1]:
                raise InputError(
                    f'The stored frames of {clip["recording"].name} have {clip["frames"].shape[1]} channels, but '
                    f"RenderClip's {representation} has {representation.channels}. Name the one that they hold."
                )
        elif representation is None:
            raise InputError(
                "RenderClip needs a representation for events, such as dict(type='StackedHistogram'). A model of "
                'stored event frames needs the one that they hold. A model of ordinary pictures cannot run on events.'
            )
        elif clip.get('lookback') != self.lookback:
            raise WindowRequest(self.lookback)
        elif clip.get('render_on_device'):
            if not (isinstance(representation, StackedHistogram) and representation.is_plain):
                raise InputError(f'render_on_device works with StackedHistogram, not {representation}. Turn it off.')
            return dict(clip, stage=Stage.FOR_DEVICE)
        else:
            self._render(clip, representation)
        clip['stage'] = Stage.FRAMES
        apply_pending(clip, self)
        return clip

    @staticmethod
    def _render(clip: Clip, representation: Representation) -> None:
        events: EventClip = clip['events']
        geometry: Geometry = clip['geometry']
        if representation.polarity_layout is None:  # Its frames cannot be told apart by polarity, but its events can.
            events, clip['polarity'] = events.with_polarity(clip['polarity']), SAME_POLARITY
        frames = render_events(representation, events, geometry, clip['clip_length'], allocate)
        move_label_map(clip, geometry)
        clip.update(frames=frames, geometry=geometry.applied())
        del clip['events']
