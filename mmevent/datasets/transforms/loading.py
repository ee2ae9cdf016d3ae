"""The first step of a pipeline."""

import numpy as np
from mmdet.registry import TRANSFORMS

from mmevent.datasets.box_table import BoxTable, set_instances
from mmevent.datasets.layers import Layer, update_layers
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import IGNORED_LABEL, EventSource
from mmevent.datasets.transforms.base import Clip, ClipTransform, Stage
from mmevent.representations.geometry import Geometry
from mmevent.structures import LABEL_MAP, SAME_POLARITY, ClipIndex

LOADED_EVENTS = '_loaded_events'
"""The key of the events as they were read, by which ``RenderClip`` tells whether a transform has changed them."""


def load_events(clip: Clip, lookback: int | None) -> None:
    """Read the events of ``lookback`` microseconds before each frame's end, or for None of each frame's own window."""
    recording, index = clip['recording'], clip['index']
    events = recording.source.load(index.start, recording.frame_times[index.start : index.stop], lookback)
    clip.update(events=events, lookback=lookback, dropped_events=events.dropped)


@TRANSFORMS.register_module()
class LoadEventClip(ClipTransform):
    """Finds a clip's events, or reads its stored frames, and attaches its boxes and any label maps.

    Example:
        The shortest pipeline::

            pipeline = [
                dict(type='LoadEventClip'),
                dict(type='RenderClip', representation=dict(type='StackedHistogram')),
                dict(type='PackClipInputs'),
            ]
    """

    def __call__(self, clip: Clip) -> Clip:
        return self.transform(dict(clip, earlier_steps=(*clip.get('earlier_steps', ()), self)))

    def transform(self, clip: Clip) -> Clip:
        recording: Recording = clip['recording']
        index: ClipIndex = clip['index']
        source = recording.source
        clip['layers'] = {}
        if isinstance(source, EventSource):
            load_events(clip, clip['lookback'])
            clip[LOADED_EVENTS] = clip['events']
            clip['stage'] = Stage.EVENTS
        else:
            clip['frames'] = source.load(index.start, index.stop, clip['clip_length'])
            clip.update(stage=Stage.STORED, dropped_events=0)
            label_maps = source.load_label_maps(index.start, index.stop, clip['clip_length'])
            if label_maps is not None:
                clip['layers'] = {LABEL_MAP: Layer(label_maps, IGNORED_LABEL)}

        # Stored frames may be smaller than the sensor, in whose pixels the boxes are.
        scale = np.divide(source.size, recording.size)
        table = BoxTable.from_rows(*recording.boxes_of(index.start, index.stop))
        set_instances(clip, table.replace(boxes=table['boxes'] * np.tile(scale, 2).astype(np.float32)))
        clip.update(
            representation=None,
            geometry=Geometry.identity(source.size, np.diag([*scale, 1.0])),
            polarity=SAME_POLARITY,
            value_changes=(),
            draws=(),
        )
        update_layers(clip)
        return clip
