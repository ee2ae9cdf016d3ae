"""Where the modules and names of earlier releases are now. Their old paths give the very same objects.

All paths are below ``mmevent``. Our own code uses the new ones.
"""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

MODULES = {
    'apis.browsing': 'workflows.browse',
    'apis.description': 'apis.onnx_metadata',
    'apis.event_buffer': 'runtime.event_buffer',
    'apis.event_scan': 'workflows.event_scan',
    'apis.fine_tuning': 'workflows.init_config',
    'apis.infer': 'runtime.infer',
    'apis.inspection': 'workflows.inspection',
    'apis.measuring': 'workflows.benchmark',
    'apis.streaming': 'apis.streaming_detector',
    'config.embedded': 'checkpoints.model_description',
    'config.source': 'config.source_text',
    'config.unused': 'config.unused_settings',
    'config.values': 'config.value_checks',
    'datasets.buffers': 'datasets.buffer_pool',
    'datasets.clips': 'datasets.clip_table',
    'datasets.event_video': 'datasets.event_video_dataset',
    'datasets.layouts.annotations': 'datasets.layouts.frame_labels',
    'datasets.layouts.pictures': 'datasets.layouts.picture_frames',
    'datasets.lending': 'datasets.shared_tensors',
    'datasets.timeline': 'events.timeline',
    'datasets.transforms.response': 'datasets.transforms.sensor_response',
    'demo.device_check': 'workflows.device_check',
    'demo.run': 'workflows.demo',
    'demo.simulator': 'simulation.demo_scenes',
    'demo.step_timer': 'engine.hooks.step_timer',
    'engine.divergence': 'engine.hooks.divergence',
    'engine.fitting': 'engine.adapt_config',
    'engine.reporting': 'engine.hooks.check_config',
    'errors': 'utils.errors',
    'evaluation.saved': 'evaluation.saved_runs',
    'evaluation.tracking': 'evaluation.tracking_scores',
    'events.aedat2': 'io.formats.aedat2',
    'events.aedat4': 'io.formats.aedat4',
    'events.aedat4_process': 'io.formats.aedat4',
    'events.arrays': 'io.formats.numpy_arrays',
    'events.bags': 'io.formats.ros_bags',
    'events.blocks': 'io.block_records',
    'events.box_csv': 'labels.box_csv',
    'events.boxes': 'labels.boxes',
    'events.cache': 'io.cache',
    'events.cameras': 'io.cameras',
    'events.columns': 'io.columns',
    'events.conversion': 'io.dat_conversion',
    'events.dat': 'io.formats.dat',
    'events.decoded': 'io.cached_file',
    'events.ecf': 'io.formats.ecf',
    'events.empty_frames': 'labels.empty_frames',
    'events.event_file': 'io.event_file',
    'events.evt': 'io.formats.evt',
    'events.files.aedat2': 'io.formats.aedat2',
    'events.files.aedat4': 'io.formats.aedat4',
    'events.files.arrays': 'io.formats.numpy_arrays',
    'events.files.bags': 'io.formats.ros_bags',
    'events.files.blocks': 'io.block_records',
    'events.files.cache': 'io.cache',
    'events.files.cameras': 'io.cameras',
    'events.files.columns': 'io.columns',
    'events.files.conversion': 'io.dat_conversion',
    'events.files.dat': 'io.formats.dat',
    'events.files.decoded': 'io.cached_file',
    'events.files.ecf': 'io.formats.ecf',
    'events.files.event_file': 'io.event_file',
    'events.files.evt': 'io.formats.evt',
    'events.files.hdf5': 'io.formats.hdf5',
    'events.files.hdf5_nodes': 'io.formats.hdf5_nodes',
    'events.files.opening': 'io.opening',
    'events.files.prophesee_header': 'io.formats.prophesee_header',
    'events.files.raw': 'io.formats.raw',
    'events.files.raw_header': 'io.formats.raw_header',
    'events.files.raw_sketch': 'io.formats.raw_sketch',
    'events.files.repair': 'io.repair.repairing_file',
    'events.files.ros_messages': 'io.formats.ros_messages',
    'events.files.text': 'io.formats.text',
    'events.files.text_rows': 'utils.text_rows',
    'events.files.tidying': 'io.repair.packed_repair',
    'events.folders': 'labels.recording_files',
    'events.hdf5': 'io.formats.hdf5',
    'events.hdf5_nodes': 'io.formats.hdf5_nodes',
    'events.label_filter': 'labels.label_filter',
    'events.labels.box_csv': 'labels.box_csv',
    'events.labels.boxes': 'labels.boxes',
    'events.labels.empty_frames': 'labels.empty_frames',
    'events.labels.folders': 'labels.recording_files',
    'events.labels.label_filter': 'labels.label_filter',
    'events.opening': 'io.opening',
    'events.prophesee_header': 'io.formats.prophesee_header',
    'events.raw': 'io.formats.raw',
    'events.raw_header': 'io.formats.raw_header',
    'events.raw_sketch': 'io.formats.raw_sketch',
    'events.repair': 'io.repair.repairing_file',
    'events.ros_messages': 'io.formats.ros_messages',
    'events.text': 'io.formats.text',
    'events.text_rows': 'utils.text_rows',
    'events.tidying': 'io.repair.packed_repair',
    'labelling.coco': 'labels.formats.coco',
    'labelling.cvat': 'labels.formats.cvat',
    'labelling.drawn': 'labels.formats.tool_labels',
    'labelling.exporting': 'labels.exporting',
    'labelling.frame_table': 'labels.frame_table',
    'labelling.importing': 'labels.importing',
    'labelling.label_studio': 'labels.formats.label_studio',
    'labelling.metavision': 'labels.formats.metavision',
    'labelling.reading': 'labels.formats.opening',
    'labelling.text_formats': 'labels.formats.rows',
    'models.carrier': 'models.detectors.clip_detector',
    'models.converted': 'converters.saving',
    'models.decoding': 'models.heads.decoding',
    'models.detector': 'models.detectors.recurrent_detector',
    'models.evrtdetr_checkpoint': 'converters.evrtdetr',
    'models.ignoring': 'models.heads.ignoring',
    'models.memory': 'models.memories.blocks',
    'models.rtdetr.attention': 'models.heads.rtdetr_attention',
    'models.rtdetr.encoder': 'models.backbones.rtdetr_encoder',
    'models.rtdetr.head': 'models.heads.rtdetr_head',
    'models.rtdetr.losses': 'models.heads.rtdetr_losses',
    'models.rvt_checkpoint': 'converters.rvt',
    'models.rvt_head': 'models.heads.rvt_head',
    'models.s5': 'models.memories.s5',
    'models.simota': 'models.heads.simota',
    'models.stems': 'models.backbones.stems',
    'models.with_memory': 'models.detectors.detector_with_memory',
    'models.yolox': 'models.heads.yolox',
    'named_bases': 'compat.named_bases',
    'outputs': 'utils.outputs',
    'outputs.atomic': 'utils.outputs.atomic',
    'outputs.guard': 'utils.outputs.guard',
    'outputs.progress': 'utils.outputs.progress',
    'outputs.recognition': 'utils.outputs.unlisted_results',
    'plain_registry': 'utils.plain_registry',
    'registration': 'compat.registration',
    'registry': 'utils.registry',
    'reports.analysis': 'workflows.report.analysis',
    'reports.curves': 'workflows.report.curves',
    'reports.frames': 'workflows.report.recording_frames',
    'reports.page': 'workflows.report.page',
    'runtime.detector': 'runtime.onnx_detector',
    'seeds': 'utils.seeds',
    'tracking.byte': 'tracking.byte_tracker',
    'tracking.trackers': 'tracking.tracker',
    'typecheck': 'utils.typecheck',
    'visualization.clips': 'datasets.clip_pictures',
    'visualization.hook': 'engine.hooks.visualization',
}
"""From the old path of a module to its new one."""

NAMES = {
    'apis.export.FORMAT_VERSION': 'runtime.onnx_network.FORMAT_VERSION',
    'apis.infer_recording': 'runtime.infer.infer_recording',
    'apis.streaming_detector.MAX_SILENCE': 'runtime.clocked_stream.MAX_SILENCE',
    'checkpoints.check_finite': 'checkpoints.reading.check_finite',
    'checkpoints.check_fit': 'checkpoints.reading.check_fit',
    'checkpoints.first_non_finite': 'checkpoints.reading.first_non_finite',
    'checkpoints.read_checkpoint': 'checkpoints.reading.read_checkpoint',
    'checkpoints.weights_of': 'checkpoints.reading.weights_of',
    'checkpoints.write_checkpoint': 'checkpoints.reading.write_checkpoint',
    'cli.arguments.import_user_modules': 'workflows.common_options.import_user_modules',
    'cli.arguments.run_config': '_retired.run_config',
    'cli.arguments.time_range': '_retired.time_range',
    'cli.browse.Clips': 'workflows.browse.Clips',
    'cli.frames.MAX_PICTURES': 'workflows.frames.MAX_PICTURES',
    'cli.infer.DRAWN_SCORE': 'workflows.common_options.DRAWN_SCORE',
    'cli.score.MAX_CLASSES': 'evaluation.saved_runs.MAX_CLASSES',
    'config.setup.FIXED_SIZE_STEPS': 'config.frame_setters.FIXED_SIZE_STEPS',
    'config.setup.FRAME_OPTIONS': 'config.data_setters.FRAME_OPTIONS',
    'converters.rvt.FORMAT_VERSION': 'checkpoints.meta.CONVERTED_VERSION',
    'converters.saving.FORMAT_VERSION': 'checkpoints.meta.CONVERTED_VERSION',
    'datasets.buffer_pool.to_tensor': 'datasets.shared_tensors.to_tensor',
    'datasets.frame_record.RECORD_KEY': 'checkpoints.frame_record.RECORD_KEY',
    'datasets.frame_record.RECORD_VERSION': 'checkpoints.frame_record.RECORD_VERSION',
    'datasets.frame_record.compare_with_checkpoint': 'checkpoints.frame_record.compare_with_checkpoint',
    'datasets.layouts.coco.Entry': 'labels.formats.coco_json.Entry',
    'datasets.pipeline.WindowRequest': '_retired.WindowRequest',
    'datasets.pipeline.pipeline_lookback': '_retired.pipeline_lookback',
    'datasets.sources.MAX_SILENT_END': '_retired.MAX_SILENT_END',
    'datasets.sources.PackedReader': 'events.windows.PackedReader',
    'datasets.transforms.rendering.move_label_map': '_retired.move_label_map',
    'engine.hooks.BroadcastBuffersHook': 'engine.hooks.broadcast_buffers.BroadcastBuffersHook',
    'engine.hooks.NON_FINITE_STEPS': 'engine.hooks.divergence.NON_FINITE_STEPS',
    'engine.hooks.RESUME_KEY': 'checkpoints.resume_state.RESUME_KEY',
    'engine.hooks.RESUME_VERSION': 'checkpoints.resume_state.RESUME_VERSION',
    'engine.hooks.ResumableCheckpointHook': 'engine.hooks.checkpoint.ResumableCheckpointHook',
    'engine.hooks.bare_model': 'compat.runner_state.bare_model',
    'engine.hooks.check_config.CheckCheckpointHook': 'engine.hooks.check_checkpoint.CheckCheckpointHook',
    'engine.hooks.check_config.FrameProgressHook': 'engine.hooks.frame_progress.FrameProgressHook',
    'engine.launch.load_from_local': '_retired.load_from_local',
    'engine.work_dir.GuardedRunner': 'engine.guarded_runner.GuardedRunner',
    'evaluation.saved_runs.pair_files': '_retired.pair_files',
    'events.BOX_DTYPE': 'labels.boxes.BOX_DTYPE',
    'events.EventFile': 'io.event_file.EventFile',
    'events.declare_empty_frames': 'labels.empty_frames.declare_empty_frames',
    'events.make_boxes': 'labels.boxes.make_boxes',
    'events.open_events': 'io.opening.open_events',
    'events.read_boxes': 'labels.boxes.read_boxes',
    'events.write_boxes': 'labels.boxes.write_boxes',
    'events.write_dat': 'io.formats.dat.write_dat',
    'io.cache.CachedFile': 'io.cached_file.CachedFile',
    'io.cache.Decoder': '_retired.Decoder',
    'io.cache.Decoding': 'io.cached_file.Decoding',
    'io.cache.HEADER_BYTES': '_retired.HEADER_BYTES',
    'io.cache.RECORD': 'io.cached_file.RECORD',
    'io.columns.unit_by_content': 'events.time_units.unit_by_content',
    'io.columns.unit_by_name': 'events.time_units.unit_by_name',
    'io.event_file.DisorderError': 'io.records.DisorderError',
    'io.formats.aedat4.CHUNK_EVENTS': '_retired.CHUNK_EVENTS',
    'io.formats.aedat4.ROW': '_retired.ROW',
    'io.formats.hdf5.ECF_FILTER': 'io.formats.ecf.ECF_FILTER',
    'io.formats.raw.CHUNK_BYTES': '_retired.CHUNK_BYTES',
    'io.formats.raw.decode_raw': '_retired.decode_raw',
    'io.repair.repairing_file.Result': '_retired.Result',
    'labels.exporting.Files': 'labels.export_files.Files',
    'labels.exporting.save': 'labels.export_files.save',
    'labels.formats.opening.MAX_BYTES': 'labels.formats.listing.MAX_BYTES',
    'labels.formats.rows.NAME_FILES': 'labels.formats.name_files.NAME_FILES',
    'labels.formats.rows.class_names': 'labels.formats.name_files.class_names',
    'labels.formats.rows.read_mot': 'labels.formats.mot.read_mot',
    'labels.formats.rows.read_yolo': 'labels.formats.yolo.read_yolo',
    'labels.formats.rows.write_mot': 'labels.formats.mot.write_mot',
    'labels.formats.rows.write_yolo': 'labels.formats.yolo.write_yolo',
    'labels.formats.tool_labels.Box': 'labels.formats.box.Box',
    'labels.formats.tool_labels.enclosing': 'labels.formats.outlines.enclosing',
    'labels.formats.tool_labels.from_xywh': 'labels.formats.values.from_xywh',
    'labels.formats.tool_labels.number': 'labels.formats.values.number',
    'labels.formats.tool_labels.whole': 'labels.formats.values.whole',
    'labels.importing.with_earlier': 'labels.merging.with_earlier',
    'labels.recording_files.box_file_for': '_retired.box_file_for',
    'models.detectors.clip_detector.Features': 'models.clip_frames.Features',
    'models.detectors.clip_detector.Place': 'models.clip_frames.Place',
    'models.detectors.clip_detector.to_device': 'models.clip_frames.to_device',
    'models.detectors.recurrent_detector.Place': 'models.clip_frames.Place',
    'models.memories.blocks.CELLS': '_retired.CELLS',
    'models.memories.blocks.CellState': 'models.memories.cells.CellState',
    'models.memories.blocks.ConvGRU': 'models.memories.cells.ConvGRU',
    'models.memories.blocks.ConvLSTM': 'models.memories.cells.ConvLSTM',
    'models.memories.blocks.PeepholeConvLSTM': 'models.memories.cells.PeepholeConvLSTM',
    'models.memories.blocks.RecurrentCell': 'models.memories.cells.RecurrentCell',
    'models.memories.blocks.add_branches': 'models.memories.branches.add_branches',
    'models.memories.blocks.is_time_major': 'models.clip_frames.is_time_major',
    'models.memories.blocks.make_branches': 'models.memories.branches.make_branches',
    'models.memories.blocks.per_frame': 'models.clip_frames.per_frame',
    'models.rtdetr.HybridEncoder': 'models.backbones.rtdetr_encoder.HybridEncoder',
    'models.rtdetr.ProjectedResNet': 'models.backbones.rtdetr_encoder.ProjectedResNet',
    'models.rtdetr.RTDETRHead': 'models.heads.rtdetr_head.RTDETRHead',
    'runtime.onnx_detector.FORMAT_VERSION': 'runtime.onnx_network.FORMAT_VERSION',
    'runtime.onnx_detector.METADATA_KEY': 'runtime.onnx_network.METADATA_KEY',
    'runtime.onnx_detector.OnnxNetwork': 'runtime.onnx_network.OnnxNetwork',
    'runtime.onnx_detector.lacking': 'runtime.onnx_network.lacking',
    'runtime.stream.MAX_SILENCE': 'runtime.clocked_stream.MAX_SILENCE',
    'utils.outputs.check_not_input': '_retired.check_not_input',
    'utils.outputs.guard.LEDGER_NAME': 'utils.outputs.guard.WRITTEN_LIST_NAME',
    'utils.outputs.guard.LEDGER_VERSION': 'utils.outputs.guard.WRITTEN_LIST_VERSION',
    'visualization.ClipVisualizationHook': 'engine.hooks.visualization.ClipVisualizationHook',
    'visualization.drawing.clip_pictures': 'datasets.clip_pictures.clip_pictures',
    'workflows.init_config.MOST_HELD_OUT': 'workflows.init_splits.MOST_HELD_OUT',
    'workflows.inspection.HOT_FACTOR': 'workflows.event_scan.HOT_FACTOR',
    'workflows.inspection.LEAST_DENSITY': 'workflows.folder_scan.LEAST_DENSITY',
    'workflows.inspection.SCANNED_RECORDINGS': 'workflows.folder_scan.SCANNED_RECORDINGS',
    'workflows.inspection.SCAN_EVENTS': 'workflows.event_scan.SCAN_EVENTS',
    'workflows.inspection.find_layout': 'workflows.folder_layout.find_layout',
    'workflows.inspection.main_split': 'workflows.folder_layout.main_split',
    'workflows.report.page.COLOURS': 'workflows.report.html_parts.COLOURS',
}
"""From a name that has left its module, given with that module's present path, to its new place."""

EMPTIED_PACKAGES = ('demo', 'events.files', 'events.labels', 'labelling', 'models.rtdetr', 'reports')
"""Packages whose modules have all moved away."""

_PREFIX = 'mmevent.'
_LEFT_BEHIND = {path.rpartition('.')[0] for path in [*MODULES, *NAMES, *EMPTIED_PACKAGES]}


def _forward_what_left(module: ModuleType) -> None:
    """Make a module give the names and the submodules that it once had. Each is imported when it is asked for."""
    own_path = module.__name__.removeprefix(_PREFIX)
    own_lookup = vars(module).get('__getattr__')

    def look_up(name: str) -> Any:
        path = f'{own_path}.{name}'
        if path in NAMES:
            new_module, _, new_name = NAMES[path].rpartition('.')
            return getattr(importlib.import_module(_PREFIX + new_module), new_name)
        if path in MODULES or path in EMPTIED_PACKAGES:
            return importlib.import_module(_PREFIX + path)
        if own_lookup is not None:
            return own_lookup(name)
        raise AttributeError(f'module {module.__name__!r} has no attribute {name!r}')

    vars(module)['__getattr__'] = look_up
    if '__all__' in vars(module):
        left = [path.rpartition('.')[2] for path in NAMES if path.rpartition('.')[0] == own_path]
        vars(module)['__all__'] = [*module.__all__, *left]


class _MovedFinder:
    """Finds and loads what is in the tables. It comes before Python's own finder, which would load a module twice."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        own_path = name.removeprefix(_PREFIX)
        if own_path in MODULES or own_path in EMPTIED_PACKAGES:
            return ModuleSpec(name, self, is_package=own_path in EMPTIED_PACKAGES)  # type: ignore[arg-type]
        if own_path not in _LEFT_BEHIND:
            return None
        spec: Any = PathFinder.find_spec(name, path, target)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_forward(module: ModuleType) -> None:
            execute(module)
            _forward_what_left(module)

        spec.loader.exec_module = execute_and_forward
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Python then makes a plain module."""

    def exec_module(self, module: ModuleType) -> None:
        own_path = module.__name__.removeprefix(_PREFIX)
        if own_path in EMPTIED_PACKAGES:
            _forward_what_left(module)
        else:  # An import gives whatever is in sys.modules at its end.
            sys.modules[module.__name__] = importlib.import_module(_PREFIX + MODULES[own_path])


def install_finder() -> None:
    sys.meta_path.insert(0, _MovedFinder())
