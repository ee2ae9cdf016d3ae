"""One frame of a dataset's recording, straight from its files, whether those hold events or stored frames."""

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource
from mmevent.events import Events
from mmevent.visualization.drawing import events_picture, frame_picture


def load_frame(recording: Recording, frame: int, time: int) -> Events | np.ndarray:
    """Read the events of the frame that has this number and ends at ``time``, or its stored (C, H, W) array."""
    source = recording.source
    if isinstance(source, EventSource):
        return source.load(frame, np.array([time]), None).of_frame(0)
    stored = np.zeros((1, source.channels, *source.size[::-1]), source.dtype)
    source.read_into(frame, stored)
    return stored[0]


def recording_picture(recording: Recording, frame: int, time: int) -> np.ndarray:
    """Draw what ``load_frame`` reads. A stored frame keeps its own size, which may not be the sensor's."""
    loaded = load_frame(recording, frame, time)
    if isinstance(loaded, np.ndarray):
        return frame_picture(loaded, None)
    return events_picture(loaded, recording.size)
