# The public names. lazy_loader reads this file, and imports each when it is first used.
from .apis import EventStream, Reconstruction, StreamingDetector, StreamingModel, iter_reconstructions
from .compat.cpu_training import CpuAmpOptimWrapper, CpuDistributedDataParallel
from .config import load_config
from .converters.published.resolving import resolve_checkpoint
from .datasets.box_table import BoxTable
from .datasets.concat.dataset import ConcatEventDataset
from .datasets.event_video_dataset import EventVideoDataset
from .datasets.layers import Layer
from .datasets.layouts import (
    LAYOUTS,
    ChimeraLayout,
    CocoLayout,
    DsecLayout,
    FredLayout,
    GeneratedScenesLayout,
    LabelRules,
    Layout,
    PedroLayout,
    PropheseeLayout,
    RvtLayout,
    SimulatedCocoLayout,
)
from .datasets.recording import Recording
from .datasets.samplers import ClipSampler, LaneBatchSampler, VideoSampler
from .datasets.transforms import (
    ClipCrop,
    ClipMinIoURandomCrop,
    ClipMixUp,
    ClipMosaic,
    ClipPad,
    ClipRandomAffine,
    ClipRandomApply,
    ClipRandomChoice,
    ClipRandomErase,
    ClipRandomFlip,
    ClipRandomRotate,
    ClipRandomZoom,
    ClipResize,
    ClipTimeReversal,
    ClipTransform,
    EventBackgroundNoise,
    EventGainJitter,
    EventHotPixels,
    EventPolarityInversion,
    EventPolaritySuppression,
    EventRain,
    EventRandomDrop,
    JoiningTransform,
    LoadEventClip,
    LoadPictures,
    LoadTargetPictures,
    PackClipInputs,
    PackFrameInputs,
    RandomClipTransform,
    RenderClip,
)
from .engine import (
    BroadcastBuffersHook,
    CheckSetupHook,
    DivergenceHook,
    EpochLoader,
    OnnxModel,
    RenderAsExported,
    ResumableCheckpointHook,
    ResumableEpochLoop,
    ResumableIterLoop,
    build_loader,
    build_model,
    run_test,
    run_training,
)
from .engine.hooks.visualization import ClipVisualizationHook
from .engine.muon import ConvMuon
from .evaluation import PROTOCOLS, ClipMetric, EventDetMetric, Protocol, register_protocol
from .evaluation.reconstruction_metric import ReconstructionMetric
from .events import Events
from .io.formats.dat import write_dat
from .io.opening import open_events
from .io.pictures import Pictures, open_pictures, pictures_of
from .labels.boxes import make_boxes, read_boxes, write_boxes
from .labels.empty_frames import declare_empty_frames
from .labels.exporting import export_labels
from .labels.importing import import_labels
from .labels.model_labels import real_labels
from .models import (
    S5,
    CenterSimOTAAssigner,
    ClipDataPreprocessor,
    ClipDetector,
    ClipModel,
    ConvGRU,
    ConvLSTM,
    ConvLSTMBackbone,
    DetectorWithMemory,
    FusionBackbone,
    HybridEncoder,
    PeepholeConvLSTM,
    ProjectedResNet,
    Reconstructor,
    RecurrentBackbone,
    RecurrentDetector,
    RTDETRHead,
    RVTBackbone,
    RVTHead,
)
from .representations import (
    REPRESENTATIONS,
    VTEI,
    DenseRepresentation,
    MixedDensityStack,
    OnFirstHistogram,
    Representation,
    StackedHistogram,
    TemporalActiveFocus,
    TimeSurface,
    VoxelGrid,
)
from .runtime import DetectionSettings, FrameDetections, FrameOutputs, OnnxDetector, OnnxStreamingModel, Selection
from .simulation import Sensor, SensorFit, SensorSettings, fit_sensor, simulate_events
from .simulation.camera_path import MotionSettings
from .simulation.still_motion import StillMotion
from .structures import ClipDataSample, ClipIndex
from .tracking import TRACKERS, ByteTracker, Tracker
from .utils.errors import DataWarning, InputError
from .visualization import show_events
from .workflows.auto_label.command import auto_label
from .workflows.auto_label.teacher import Sighting, Teacher
from .workflows.benchmark import benchmark_model
from .workflows.browse import browse_data
from .workflows.cache import clear_cache, list_cache
from .workflows.check import check_device
from .workflows.configs import flatten_config, list_configs
from .workflows.convert import convert_checkpoint, convert_events
from .workflows.demo import run_demo
from .workflows.detect import detect
from .workflows.detections import Detections
from .workflows.export import export_model
from .workflows.frames import write_frames
from .workflows.infer import infer_files
from .workflows.init_config import init_config
from .workflows.inspection import inspect_path
from .workflows.report.writing import write_report
from .workflows.score import score_files
from .workflows.self_training.command import self_train
from .workflows.simulate.command import simulate_recordings
from .workflows.sweep.command import run_sweep
from .workflows.track import track_files
from .workflows.training import evaluate_model, train_model

__version__: str
__all__ = [
    'LAYOUTS',
    'PROTOCOLS',
    'REPRESENTATIONS',
    'S5',
    'TRACKERS',
    'VTEI',
    'BoxTable',
    'BroadcastBuffersHook',
    'ByteTracker',
    'CenterSimOTAAssigner',
    'CheckSetupHook',
    'ChimeraLayout',
    'ClipCrop',
    'ClipDataPreprocessor',
    'ClipDataSample',
    'ClipDetector',
    'ClipIndex',
    'ClipMetric',
    'ClipMinIoURandomCrop',
    'ClipMixUp',
    'ClipModel',
    'ClipMosaic',
    'ClipPad',
    'ClipRandomAffine',
    'ClipRandomApply',
    'ClipRandomChoice',
    'ClipRandomErase',
    'ClipRandomFlip',
    'ClipRandomRotate',
    'ClipRandomZoom',
    'ClipResize',
    'ClipSampler',
    'ClipTimeReversal',
    'ClipTransform',
    'ClipVisualizationHook',
    'CocoLayout',
    'ConcatEventDataset',
    'ConvGRU',
    'ConvLSTM',
    'ConvLSTMBackbone',
    'ConvMuon',
    'CpuAmpOptimWrapper',
    'CpuDistributedDataParallel',
    'DataWarning',
    'DenseRepresentation',
    'DetectionSettings',
    'Detections',
    'DetectorWithMemory',
    'DivergenceHook',
    'DsecLayout',
    'EpochLoader',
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
    'FrameOutputs',
    'FredLayout',
    'FusionBackbone',
    'GeneratedScenesLayout',
    'HybridEncoder',
    'InputError',
    'JoiningTransform',
    'LabelRules',
    'LaneBatchSampler',
    'Layer',
    'Layout',
    'LoadEventClip',
    'LoadPictures',
    'LoadTargetPictures',
    'MixedDensityStack',
    'MotionSettings',
    'OnFirstHistogram',
    'OnnxDetector',
    'OnnxModel',
    'OnnxStreamingModel',
    'PackClipInputs',
    'PackFrameInputs',
    'PedroLayout',
    'PeepholeConvLSTM',
    'Pictures',
    'ProjectedResNet',
    'PropheseeLayout',
    'Protocol',
    'RTDETRHead',
    'RVTBackbone',
    'RVTHead',
    'RandomClipTransform',
    'Reconstruction',
    'ReconstructionMetric',
    'Reconstructor',
    'Recording',
    'RecurrentBackbone',
    'RecurrentDetector',
    'RenderAsExported',
    'RenderClip',
    'Representation',
    'ResumableCheckpointHook',
    'ResumableEpochLoop',
    'ResumableIterLoop',
    'RvtLayout',
    'Selection',
    'Sensor',
    'SensorFit',
    'SensorSettings',
    'Sighting',
    'SimulatedCocoLayout',
    'StackedHistogram',
    'StillMotion',
    'StreamingDetector',
    'StreamingModel',
    'Teacher',
    'TemporalActiveFocus',
    'TimeSurface',
    'Tracker',
    'VideoSampler',
    'VoxelGrid',
    'auto_label',
    'benchmark_model',
    'browse_data',
    'build_loader',
    'build_model',
    'check_device',
    'clear_cache',
    'convert_checkpoint',
    'convert_events',
    'declare_empty_frames',
    'detect',
    'evaluate_model',
    'export_labels',
    'export_model',
    'fit_sensor',
    'flatten_config',
    'import_labels',
    'infer_files',
    'init_config',
    'inspect_path',
    'iter_reconstructions',
    'list_cache',
    'list_configs',
    'load_config',
    'make_boxes',
    'open_events',
    'open_pictures',
    'pictures_of',
    'read_boxes',
    'real_labels',
    'register_protocol',
    'resolve_checkpoint',
    'run_demo',
    'run_sweep',
    'run_test',
    'run_training',
    'score_files',
    'self_train',
    'show_events',
    'simulate_events',
    'simulate_recordings',
    'track_files',
    'train_model',
    'write_boxes',
    'write_dat',
    'write_frames',
    'write_report',
]
