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
    """(length, C, H, W) frames, with zeros after the clip's last."""
    count = len(events.ends)
    if representation.is_compiled:
        frames = allocate((length, representation.channels, *geometry.size[::-1]), representation.dtype)
        representation.render(events.packed.words, events.bounds, events.ends, geometry, frames[:count])
    else:
        size = geometry.source_size
        dense = [representation.dense_frame(events.of_frame(n), size, *events.span_of(n)) for n in range(count)]
        dtype = np.result_type(*dense)  # An empty window may give another type than the rest.
        frames, gather = (
            allocate((length, representation.channels, *geometry.size[::-1]), dtype),
            Gather(geometry, dtype),
        )
        for source, target in zip(dense, frames):
            gather(source.astype(dtype, copy=False), target)
    frames[count:] = 0
    return frames
