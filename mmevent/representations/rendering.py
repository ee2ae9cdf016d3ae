"""From the events of a clip to its frames, with either kind of representation."""

from collections.abc import Callable

import numpy as np

from mmevent.events.windows import EventClip
from mmevent.representations.base import Representation
from mmevent.representations.gather import Gather
from mmevent.representations.geometry import Geometry


def render_events(
    representation: Representation,
    events: EventClip,
    geometry: Geometry,
    length: int,
    allocate: Callable[..., np.ndarray] = np.empty,
) -> np.ndarray:
    """Render (length, C, H, W) frames, with zeros after the clip's last."""
    count = len(events.ends)
    shape = (length, representation.channels, geometry.size[1], geometry.size[0])
    if representation.is_compiled:
        frames = allocate(shape, representation.dtype)
        representation.render(events.packed.words, events.bounds, events.ends, geometry, frames[:count])
    else:
        dense = []
        for number in range(count):
            start, end = events.span_of(number)
            dense.append(representation.dense_frame(events.of_frame(number), geometry.source_size, start, end))
        dtype = np.result_type(*dense)  # An empty window may give another type than the rest.
        frames = allocate(shape, dtype)
        gather = Gather(geometry, dtype)
        for source, target in zip(dense, frames):
            gather(source.astype(dtype, copy=False), target)
    frames[count:] = 0
    return frames
