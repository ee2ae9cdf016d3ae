"""Carrying out what is pending: from events to frames, or to the compact form that a device renders."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.buffer_pool import allocate
from mmevent.datasets.layers import place_new_layers, update_layers
from mmevent.datasets.shared_tensors import to_tensor
from mmevent.datasets.sources import EventClip
from mmevent.datasets.transforms.base import Clip, ClipTransform, Stage
from mmevent.datasets.transforms.loading import LOADED_EVENTS, load_events
from mmevent.representations import Geometry, Representation
from mmevent.representations.base import PolarityLayout
from mmevent.representations.binned import Binned
from mmevent.representations.canvas import Canvas
from mmevent.representations.gather import gathered
from mmevent.representations.rendering import render_events
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.structures import SAME_POLARITY, CompactClip, PolarityMap, map_polarity
from mmevent.utils.errors import InputError
from mmevent.utils.registry import REPRESENTATIONS, build
from mmevent.utils.typecheck import checked

_BLANKED = 'blanked_on_device'
_EARLIER_POLARITY = 'polarity_before_rendering'


def apply_pending(clip: Clip, needed_by: object) -> np.ndarray:
    """Bring ``clip['frames']`` up to date with the pending values, geometry and polarity, and return them."""
    if clip['stage'] is Stage.EVENTS:
        raise InputError(f'{type(needed_by).__name__} needs rendered frames: put RenderClip before it.')
    if clip['stage'] is Stage.FOR_DEVICE:
        raise InputError(f'{type(needed_by).__name__} needs rendered frames: set render_on_device=False.')
    place_new_layers(clip)
    for change in clip['value_changes']:
        clip['frames'] = change(clip['frames'], clip['representation'])
    frames = gathered(clip['frames'], clip['geometry'], allocate)
    if clip['polarity'] != SAME_POLARITY:
        frames = _with_polarity(frames, clip['representation'], clip['polarity'])
    clip.update(frames=frames, geometry=clip['geometry'].applied(), polarity=SAME_POLARITY, value_changes=())
    update_layers(clip)
    return frames


def _layout_of(representation: Representation | None) -> PolarityLayout:
    if representation is None:
        raise InputError('To change the polarity of stored frames, give RenderClip their representation.')
    if representation.polarity_layout is None:
        raise InputError(f'{representation} has no polarity_layout. Change the polarity before RenderClip.')
    return representation.polarity_layout


def _with_polarity(frames: np.ndarray, representation: Representation | None, polarity: PolarityMap) -> np.ndarray:
    layout = _layout_of(representation)
    changed = allocate(frames.shape, frames.dtype)
    map_polarity(frames, changed, layout, polarity)
    return changed


def _blanked(clip: Clip) -> tuple[tuple[int, slice, slice], ...]:
    """Give the rectangles that the device is to blank. They hold only for the geometry that they were drawn in."""
    geometry, regions = clip.get(_BLANKED, (clip['geometry'], ()))
    if geometry is not clip['geometry']:
        raise InputError(
            'With render_on_device, no step may move pixels after ClipRandomErase(per_frame=True). '
            'Put such steps before it, or set render_on_device=False.'
        )
    return regions


def blank_on_device(clip: Clip, regions: Sequence[tuple[int, slice, slice]]) -> Clip:
    """Have the device blank these rectangles after it has rendered. Each is a frame, its rows and its columns."""
    clip[_BLANKED] = (clip['geometry'], (*_blanked(clip), *regions))
    return clip


def compact(clip: Clip) -> CompactClip:
    """List the cell of each of the clip's events, for the device to make the frames."""
    representation: Binned = clip['representation']
    events: EventClip = clip['events']
    geometry: Geometry = clip['geometry']
    shape = (clip['clip_length'], representation.channels, geometry.size[1], geometry.size[0])
    size = geometry.source_size
    places = None
    spread = None if geometry.is_identity else geometry
    # Listing every event is several times faster than choosing, and worth it unless most would be shipped in vain.
    if 3 * math.prod(geometry.size) < math.prod(size) or representation.needs_places:
        canvas = Canvas.of(geometry)
        size = canvas.size
        places = canvas.places
        spread = canvas.spread
    if shape[0] * 2 * representation.bins * max(math.prod(size), math.prod(geometry.size)) >= 2**31:
        raise InputError(f'A clip of shape {shape} is too large for render_on_device. Lower clip_length.')
    cells, values = representation.list_clip(events.packed.words, events.bounds, places, size, allocate)
    listed = CompactClip(
        cells=to_tensor(cells),
        canvas_size=size,
        spread=None if spread is None else (spread.columns, spread.rows),
        shape=shape,
        cutoff=representation.largest,
        wrap=representation.wraps,
        polarity=clip['polarity'],
        reduction=representation.reduction,
        values=None if values is None else to_tensor(values),
        blanked=_blanked(clip),
        earlier_polarity=clip.get(_EARLIER_POLARITY, SAME_POLARITY),
    )
    if {listed.earlier_polarity, listed.polarity} != {SAME_POLARITY}:
        listed.polarity_layout = _layout_of(representation)
    return listed


@TRANSFORMS.register_module()
@checked
class RenderClip(ClipTransform):
    """Renders events through the pending geometry in one pass. Stored frames take the geometry as one gather.

    Args:
        representation: Its config. For stored frames it says what they hold, and may be left out.

    Example:
        A step of a pipeline that gives RVT's frames::

            dict(type='RenderClip', representation=dict(type='StackedHistogram', bins=10, cutoff=10))
    """

    def __init__(self, representation: Mapping[str, Any] | Representation | None = None) -> None:
        self.representation: Representation | None = build(REPRESENTATIONS, representation)

    @property
    def lookback(self) -> int | None:
        """How far back it needs events, if not just those of each frame's window."""
        if self.representation is None:
            return None
        return self.representation.lookback

    def transform(self, clip: Clip) -> Clip:
        representation = self.representation
        clip['representation'] = representation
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
        elif clip.get('render_on_device'):
            if not (isinstance(representation, Binned) and representation.is_plain):
                raise InputError(
                    f'render_on_device works with the built-in representations of time bins, not {representation}. '
                    'Turn it off.'
                )
            self._take_own_window(clip)
            return dict(clip, stage=Stage.FOR_DEVICE, polarity=SAME_POLARITY, **{_EARLIER_POLARITY: clip['polarity']})
        else:
            self._take_own_window(clip)
            self._render(clip, representation)
        clip['stage'] = Stage.FRAMES
        apply_pending(clip, self)
        return clip

    def _take_own_window(self, clip: Clip) -> None:
        """Make sure that the clip has the window of events that this step needs.

        A pipeline has loaded it already, unless this step is hidden inside one of the user's own.
        """
        loaded = clip.pop(LOADED_EVENTS, None)
        if clip.get('lookback') == self.lookback:
            return
        is_live = isinstance(clip['recording'].source, EventBuffer)  # It has thrown the earlier events away.
        if is_live or clip['events'] is not loaded:
            raise InputError(
                'RenderClip needs another window of events than was loaded. Choose among render steps with '
                'ClipRandomChoice. If a step of your own runs RenderClip, let it list that in its `transforms`.'
            )
        load_events(clip, self.lookback)

    @staticmethod
    def _render(clip: Clip, representation: Representation) -> None:
        events: EventClip = clip['events']
        geometry: Geometry = clip['geometry']
        if representation.polarity_layout is None:  # Its frames cannot be told apart by polarity, but its events can.
            events = events.with_polarity(clip['polarity'])
            clip['polarity'] = SAME_POLARITY
        frames = render_events(representation, events, geometry, clip['clip_length'], allocate)
        clip.update(frames=frames, geometry=geometry.applied())
        del clip['events']
