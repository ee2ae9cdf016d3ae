"""Events in memory, with their windows and frames' times. ``files`` reads events, and ``labels`` boxes.

Nothing here uses torch.
"""

import sys

from mmevent.events.events import Events, Size
from mmevent.events.files.dat import write_dat
from mmevent.events.files.event_file import EventFile
from mmevent.events.files.opening import open_events
from mmevent.events.labels import folders, label_filter  # noqa: F401
from mmevent.events.labels.boxes import BOX_DTYPE, make_boxes, read_boxes, write_boxes
from mmevent.events.labels.empty_frames import declare_empty_frames

__all__ = [
    'BOX_DTYPE',
    'EventFile',
    'Events',
    'Size',
    'declare_empty_frames',
    'make_boxes',
    'open_events',
    'read_boxes',
    'write_boxes',
    'write_dat',
]

# Version 0.1 had these modules in this folder, and programs import them from here: mmevent.events.boxes.
for _path, _module in list(sys.modules.items()):
    if _path.startswith((f'{__name__}.files.', f'{__name__}.labels.')):
        _name = _path.rpartition('.')[2]
        globals()[_name] = sys.modules[f'{__name__}.{_name}'] = _module
