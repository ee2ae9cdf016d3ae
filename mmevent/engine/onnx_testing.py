"""Testing an ONNX file as it is deployed: with its own settings, on the data of a config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import TRANSFORMS
from mmengine.config import Config
from mmengine.dataset import Compose

from mmevent.checkpoints.sensor_switches import switched_off
from mmevent.config.tree import dataset_configs, type_name, walk
from mmevent.datasets.detection_settings import layout_with, settings_of, stated_threshold
from mmevent.datasets.layers import Layer
from mmevent.datasets.pipeline import Step, build_steps
from mmevent.datasets.transforms import RenderClip
from mmevent.datasets.transforms.base import Clip, Stage, set_geometry
from mmevent.datasets.transforms.pictures import FAULT_CHANCES
from mmevent.engine.onnx_model import OnnxModel
from mmevent.events import Size
from mmevent.representations import Geometry
from mmevent.representations.gather import gathered
from mmevent.runtime.exported_frames import ExportedGeometry, exported_representation
from mmevent.runtime.onnx_network import OnnxNetwork, lacking
from mmevent.runtime.picture_input import PICTURE_LAYER
from mmevent.runtime.settings import DetectionSettings
from mmevent.utils.errors import InputError, warn
from mmevent.utils.registry import LAYOUTS, build


@TRANSFORMS.register_module()
class RenderAsExported(RenderClip):
    """Renders events with the geometry and the representation that an ONNX file states.

    Args:
        path: The file, from ``mmevent export``.
        for_stored_frames: The steps for a dataset whose frames are rendered already.

    Example:
        >>> step = dict(type='RenderAsExported', path='model.onnx')
    """

    def __init__(self, path: str, for_stored_frames: Sequence[Step] = ()) -> None:
        self._path = path
        self._metadata = OnnxNetwork(path, threads=1).description
        super().__init__(exported_representation(self._metadata, path))
        self._for_stored_frames = Compose(build_steps(for_stored_frames))
        self._geometries: dict[Size, ExportedGeometry] = {}

    def transform(self, clip: Clip) -> Clip:
        if clip['stage'] is not Stage.EVENTS:
            clip = self._for_stored_frames(clip)
            stored = clip['representation']
            if stored and repr(stored) != repr(self.representation):
                warn(f'{self._path} takes {self.representation}, but the stored frames are {stored}.')
            return clip
        size = clip['recording'].size
        if size not in self._geometries:
            self._geometries[size] = ExportedGeometry(self._metadata, size)
        geometry = self._geometries[size]
        finished = Geometry.identity(geometry.frame_size, geometry.nearest.matrix)
        layers = dict(clip['layers'])
        pictures = layers.pop(PICTURE_LAYER, None)
        clip = set_geometry(dict(clip, layers=layers), finished)  # This moves the boxes.
        clip = super().transform(dict(clip, geometry=geometry.nearest))
        if pictures is not None:
            moved = Layer(gathered(pictures.values, geometry.of_pictures), as_input=True)
            clip['layers'] = {**clip['layers'], PICTURE_LAYER: moved}
        return dict(clip, frames=geometry.finish(clip['frames']), geometry=finished)


def _in_words(settings: DetectionSettings) -> list[str]:
    """The settings that a config can change, each as a warning names it."""
    if settings.window.count:
        window = f'window_events={settings.window.count}'
    elif settings.window.grid:
        window = "frames='grid'"
    else:
        window = f'window={settings.window.duration}'
    if settings.frames_remembered:
        memory = f'a memory of {settings.frames_remembered} frame(s)'
    else:
        memory = 'a memory that is never reset'
    if settings.picture_input is None:
        pictures = 'events alone'
    else:
        pictures = f'pictures with colour={settings.picture_input.colour} and max_age={settings.picture_input.max_age}'
    return [f'frame_period={settings.frame_period}', window, memory, pictures, f'score_thr={settings.score_threshold}']


def _differences(exported: DetectionSettings, dataset: Mapping[str, Any], model: Mapping[str, Any]) -> list[str]:
    layout = build(LAYOUTS, dataset.get('layout', 'prophesee'))
    stated = settings_of(dataset, layout, model.get('reset_memory', 'video'), stated_threshold(model), ())
    if stated.score_threshold is None:
        stated = stated.changed(score_threshold=exported.score_threshold)
    pairs = zip(_in_words(exported), _in_words(stated))
    return [f'{used}, not {other}' for used, other in pairs if used != other]


def _warn_of_cut_sensors(path: str | Path, dataset: Mapping[str, Any], model: Mapping[str, Any]) -> None:
    """Say that the config's ways to test without a sensor do not reach the file."""
    settings = switched_off(model)
    for _, step in walk(dataset.get('pipeline'), ''):
        if isinstance(step, Mapping) and type_name(step) == 'LoadPictures':
            settings += [f'{name}={step[name]}' for name in FAULT_CHANCES if step.get(name)]
    if settings:
        warn(
            f'{" and ".join(settings)} cannot change {path}, which is tested as it was exported. To score it without '
            'a sensor, export it with use_pictures=False or use_events=False in its backbone.'
        )


def _exported_pipeline(settings: DetectionSettings, stated: Sequence[Step]) -> list[Step]:
    """Give the file's own steps. Those of the config serve for stored frames, but for the loading of pictures."""
    *loading, render, pack = settings.pipeline
    for_stored_frames = []
    for step in stated[1:-1]:
        if not (isinstance(step, Mapping) and type_name(step) == 'LoadPictures'):
            for_stored_frames.append(step)
    return [*loading, dict(render, for_stored_frames=for_stored_frames), pack]


def use_exported_file(cfg: Config, path: str | Path, providers: Sequence[str] | None, threshold: float | None) -> None:
    """Put the file in the place of the config's model, and its settings in the place of the config's."""
    metadata = OnnxNetwork(path, threads=1).description
    if metadata['version'] == 1:
        raise InputError(str(lacking(metadata, path)))
    settings = DetectionSettings.of_metadata(metadata, path)
    for dataset in dataset_configs(cfg.test_dataloader):
        differences = _differences(settings, dataset, cfg.model)
        if differences:
            warn(
                f'{path} is tested with the settings that it was exported with: {"; ".join(differences)}. '
                'To test others, export it again, or give --score-thr.'
            )
        _warn_of_cut_sensors(path, dataset, cfg.model)
        dataset['layout'] = layout_with(dataset.get('layout', 'prophesee'), settings)
        if settings.frames_remembered:
            dataset['clip_length'] = settings.frames_remembered
            dataset.pop('clip_stride', None)
        if not metadata['unsupported']:  # Otherwise only the config can make its frames.
            dataset['pipeline'] = _exported_pipeline(settings, dataset['pipeline'])
            dataset['render_on_device'] = False
    if cfg.model.get('tta'):
        warn(
            f'{path} is tested as it is deployed, without the mirrored pass of model.tta. '
            'To score that, test the checkpoint.'
        )
    cfg.model = dict(type=OnnxModel.__name__, path=str(path), providers=providers, score_threshold=threshold)
    if settings.frames_remembered:
        cfg.model['reset_memory'] = 'clip'
    cfg.custom_hooks = None
    cfg.compile = False
