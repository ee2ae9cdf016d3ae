"""Object detection on event-camera video, for OpenMMLab. Importing it registers everything in ``mmdet.registry``."""

import mmevent.compat  # noqa: F401  It must come first: without it, mmcv-lite cannot import MMDetection.
from mmevent.apis import EventStream, FrameDetections, StreamingDetector
from mmevent.compat.cpu_training import CpuAmpOptimWrapper, CpuDistributedDataParallel
from mmevent.datasets.event_video import EventVideoDataset
from mmevent.datasets.layouts import (
    ChimeraLayout,
    CocoLayout,
    DsecLayout,
    LabelRules,
    Layout,
    PedroLayout,
    PropheseeLayout,
    RvtLayout,
)
from mmevent.datasets.recording import Recording
from mmevent.datasets.samplers import ClipSampler, LaneBatchSampler, VideoSampler
from mmevent.datasets.transforms import (
    ClipCrop,
    ClipMinIoURandomCrop,
    ClipPad,
    ClipRandomApply,
    ClipRandomChoice,
    ClipRandomFlip,
    ClipRandomRotate,
    ClipRandomZoom,
    ClipResize,
    EventBackgroundNoise,
    EventGainJitter,
    EventHotPixels,
    EventPolarityInversion,
    EventPolaritySuppression,
    EventRain,
    EventRandomDrop,
    LoadEventClip,
    PackClipInputs,
    PackFrameInputs,
    RenderClip,
)
from mmevent.engine import (
    BroadcastBuffersHook,
    DivergenceHook,
    ResumableCheckpointHook,
    ResumableEpochLoop,
    ResumableIterLoop,
)
from mmevent.errors import DataWarning, InputError
from mmevent.evaluation import EventDetMetric
from mmevent.events import Events, declare_empty_frames, open_events, read_boxes, write_boxes, write_dat
from mmevent.models import (
    CenterSimOTAAssigner,
    ClipDataPreprocessor,
    ConvLSTMBackbone,
    RecurrentBackbone,
    RecurrentDetector,
    RVTBackbone,
    RVTHead,
)
from mmevent.registry import LAYOUTS, REPRESENTATIONS
from mmevent.representations import (
    VTEI,
    MixedDensityStack,
    Representation,
    StackedHistogram,
    TemporalActiveFocus,
    TimeSurface,
    VoxelGrid,
)
from mmevent.structures import ClipDataSample, ClipIndex
from mmevent.visualization import ClipVisualizationHook

__version__ = '0.1.0'

__all__ = [
    'LAYOUTS',
    'REPRESENTATIONS',
    'VTEI',
    'BroadcastBuffersHook',
    'CenterSimOTAAssigner',
    'ChimeraLayout',
    'ClipCrop',
    'ClipDataPreprocessor',
    'ClipDataSample',
    'ClipIndex',
    'ClipMinIoURandomCrop',
    'ClipPad',
    'ClipRandomApply',
    'ClipRandomChoice',
    'ClipRandomFlip',
    'ClipRandomRotate',
    'ClipRandomZoom',
    'ClipResize',
    'ClipSampler',
    'ClipVisualizationHook',
    'CocoLayout',
    'ConvLSTMBackbone',
    'CpuAmpOptimWrapper',
    'CpuDistributedDataParallel',
    'DataWarning',
    'DivergenceHook',
    'DsecLayout',
    'EventBackgroundNoise',
    'EventDetMetric',
    'EventGainJitter',
    'EventHotPixels',
    'EventPolarityInversion',
    'EventPolaritySuppression',
    'EventRain',
    'EventRandomDrop',
    'EventStream',
    'EventVideoDataset',
    'Events',
    'FrameDetections',
    'InputError',
    'LabelRules',
    'LaneBatchSampler',
    'Layout',
    'LoadEventClip',
    'MixedDensityStack',
    'PackClipInputs',
    'PackFrameInputs',
    'PedroLayout',
    'PropheseeLayout',
    'RVTBackbone',
    'RVTHead',
    'Recording',
    'RecurrentBackbone',
    'RecurrentDetector',
    'RenderClip',
    'Representation',
    'ResumableCheckpointHook',
    'ResumableEpochLoop',
    'ResumableIterLoop',
    'RvtLayout',
    'StackedHistogram',
    'StreamingDetector',
    'TemporalActiveFocus',
    'TimeSurface',
    'VideoSampler',
    'VoxelGrid',
    'declare_empty_frames',
    'open_events',
    'read_boxes',
    'write_boxes',
    'write_dat',
]
