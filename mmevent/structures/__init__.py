"""What datasets hand to models."""

from mmevent.structures.axis_order import Frames, swap_order
from mmevent.structures.box_instances import BoxInstances, MissingMasksError
from mmevent.structures.clip_data_sample import LABEL_MAP, NO_BORDER, ClipDataSample
from mmevent.structures.clip_index import ClipIndex
from mmevent.structures.compact_clip import CompactClip
from mmevent.structures.layer_data import LayerData
from mmevent.structures.polarity import SAME_POLARITY, PolarityMap, map_polarity

__all__ = [
    'LABEL_MAP',
    'NO_BORDER',
    'SAME_POLARITY',
    'BoxInstances',
    'ClipDataSample',
    'ClipIndex',
    'CompactClip',
    'Frames',
    'LayerData',
    'MissingMasksError',
    'PolarityMap',
    'map_polarity',
    'swap_order',
]
