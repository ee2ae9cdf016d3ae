"""Event files and box files. Nothing here uses torch."""

from mmevent.events.boxes import BOX_DTYPE, read_boxes, write_boxes
from mmevent.events.dat import write_dat
from mmevent.events.empty_frames import declare_empty_frames
from mmevent.events.event_file import EventFile
from mmevent.events.events import Events, Size
from mmevent.events.opening import open_events

__all__ = [
    'BOX_DTYPE',
    'EventFile',
    'Events',
    'Size',
    'declare_empty_frames',
    'open_events',
    'read_boxes',
    'write_boxes',
    'write_dat',
]
