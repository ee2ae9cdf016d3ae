"""The first step of a pipeline."""

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.box_table import BoxTable, set_instances
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventSource
from mmevent.datasets.transforms.base import Clip, ClipTransform, Stage
from mmevent.representations.geometry import Geometry
from mmevent.structures import SAME_POLARITY, ClipIndex


@TRANSFORMS.register_module()
class LoadEventClip(ClipTransform):
    """Finds a clip's events, or reads its stored frames, and attaches its boxes."""

    def __call__(self, clip: Clip) -> Clip:
        return self.transform(dict(clip))

    def transform(self, clip: Clip) -> Clip:
        recording: Recording = clip['recording']
        index: ClipIndex = clip['index']
        source = recording.source
        if isinstance(source, EventSource):
            clip['events'] = source.load(index.start, recording.frame_times[index.start : index.stop], clip['lookback'])
        else:
            clip['frames'] = source.load(index.start, index.stop, clip['clip_length'])
            if (maps := source.load_label_maps(index.start, index.stop, clip['clip_length'])) is not None:
                clip['gt_seg_map'] = maps
        scale = np.divide(source.size, recording.size)
        table = BoxTable.from_rows(*recording.boxes_of(index.start, index.stop))
        set_instances(clip, table.replace(boxes=table['boxes'] * np.tile(scale, 2).astype(np.float32)))
        clip.update(
            stage=Stage.EVENTS if isinstance(source, EventSource) else Stage.STORED,
            representation=None,
            geometry=Geometry.identity(source.size, np.diag([*scale, 1.0])),
            polarity=SAME_POLARITY,
            value_changes=(),
            dropped_events=clip['events'].dropped if isinstance(source, EventSource) else 0,
            draws=(),
        )
        return clip
