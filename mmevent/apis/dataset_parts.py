"""What a stream takes from a config whose data is a ``ConcatEventDataset``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mmengine.config import Config

from mmevent.config.concat import concats_of, parts_of
from mmevent.config.parts import layout_of
from mmevent.config.tree import type_name, walk
from mmevent.datasets.concat.classes import joined_classes
from mmevent.datasets.detection_settings import settings_of
from mmevent.events import Size
from mmevent.labels.class_lists import lists_agree
from mmevent.runtime.settings import DetectionSettings
from mmevent.utils.errors import warn
from mmevent.utils.registry import LAYOUTS, build


def _listed(metainfo: Mapping[str, Any] | None) -> list[str]:
    names = (metainfo or {}).get('classes') or ()
    if isinstance(names, str):
        return [names]
    return list(names)


def _classes_of_concat(path: str, concat: Mapping[str, Any], trained: list[str]) -> list[str]:
    stated = _listed(concat.get('metainfo'))
    if stated or trained:  # A checkpoint also knows the names that only a part's files state.
        return stated or trained
    of_parts = [_listed(part.get('metainfo')) for part in parts_of(path, concat).values()]
    if not all(of_parts):
        return []
    return list(joined_classes(of_parts))


def model_classes(cfg: Config, dataset: Mapping[str, Any], saved: Mapping[str, Any]) -> list[str]:
    """Give the names of a model's classes, from its first test ``dataset`` or else from the checkpoint ``saved``.

    The classes of a part are not the model's, so where the data has parts, the joined ones are given.
    """
    dataset_meta = saved.get('meta', {}).get('dataset_meta')
    trained = _listed(dataset_meta)
    training = next(concats_of(cfg, ['train_dataloader']), None)
    testing = next(concats_of(cfg, ['test_dataloader']), None)
    if training is not None and not trained:
        trained = _classes_of_concat(*training, [])
    if testing is not None:
        return _classes_of_concat(*testing, trained)
    stated = _listed(dataset.get('metainfo') or dataset_meta)
    if training is not None and lists_agree(stated, trained):
        return max(stated, trained, key=len)
    return stated


def _all_but_geometry(dataset: Mapping[str, Any]) -> DetectionSettings:
    """What must be the same in two parts for one stream to serve both."""
    settings = settings_of(dataset, build(LAYOUTS, layout_of(dataset)), 'video', None, ())
    steps = [step for _, step in walk(dataset.get('pipeline'), '') if isinstance(step, Mapping)]
    renders = [step for step in steps if type_name(step) == 'RenderClip']
    return replace(settings, sensor_size=None, pipeline=renders)


def _differences(part: Mapping[str, Any], first: Mapping[str, Any]) -> list[str]:
    own, used = vars(_all_but_geometry(part)), vars(_all_but_geometry(first))
    return [f'{name}={value}, not {used[name]}' for name, value in own.items() if value != used[name]]


def pipelines_by_sensor(cfg: Config) -> dict[Size | None, Sequence[Any]]:
    """Give the pipeline of each sensor that the test's parts state. Warn of a part that no stream reproduces."""
    pipelines: dict[Size | None, Sequence[Any]] = {}
    for concat_path, concat in concats_of(cfg, ['test_dataloader']):
        parts = parts_of(concat_path, concat)
        for path, part in parts.items():
            first = next(iter(parts.values()))
            pipeline = part.get('pipeline', ())
            size = build(LAYOUTS, layout_of(part)).sensor_size
            differences = _differences(part, first)
            if not differences and (size is not None or part is first):
                pipelines.setdefault(size, pipeline)
            if not differences and pipelines.get(size, pipelines.get(None)) != pipeline:
                differences = ["another pipeline. If only its sensor differs, state its layout's sensor_size"]
            if differences:
                warn(
                    f'{path} makes its frames otherwise than the first part, whose settings are used here: it has '
                    f'{"; ".join(differences)}. To run recordings like its own, give a config in which it comes first, '
                    'with the same setup.classes.'
                )
    return pipelines
