"""The config of a ``ConcatEventDataset``. Its parts have their own files and class ids, which a ``setup`` must keep."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config

from mmevent.config.editor import SetupEditor
from mmevent.config.parts import Parts, dicts_below, layout_of
from mmevent.config.tree import LOADERS, type_name
from mmevent.utils.errors import InputError


def concats_of(cfg: Config, loaders: Sequence[str] = LOADERS) -> Parts:
    """Each ``ConcatEventDataset`` of these dataloaders."""
    for loader in loaders:
        for path, part in list(dicts_below(cfg.get(loader), loader)):
            if type_name(part) == 'ConcatEventDataset':
                yield path, part


def parts_of(path: str, concat: Mapping[str, Any]) -> dict[str, Any]:
    """The parts that are given as configs, by their paths."""
    numbered = enumerate(concat.get('datasets') or ())
    return {f'{path}.datasets.{number}': part for number, part in numbered if isinstance(part, Mapping)}


def refuse_parts(cfg: Config, command: str) -> None:
    """Refuse a config with a ``ConcatEventDataset``, for a command that takes all its datasets to be alike."""
    for path, _ in concats_of(cfg):
        raise InputError(
            f'`mmevent {command}` cannot work on the ConcatEventDataset in {path}, whose parts have their own files '
            'and classes. Give it a config of one dataset. Your weights can be its load_from, or the --weights of init.'
        )


def _stated(dataset: Mapping[str, Any], place: str) -> Any:
    if place.startswith('layout.'):
        value = layout_of(dataset).get(place.removeprefix('layout.'))
    else:
        value = dataset.get(place)
    if isinstance(value, list):
        return tuple(value)
    return value


def keep_parts_apart(editor: SetupEditor, key: str, place: str, loaders: Sequence[str] = LOADERS) -> None:
    """Refuse a key of the setup that would give one value to parts which state several.

    Args:
        place: The setting of a dataset that the key replaces, such as 'data_root' or 'layout.sensor_size'.
    """
    for path, concat in concats_of(editor.cfg, loaders):
        values = {}
        for part_path, part in parts_of(path, concat).items():
            if not editor.is_overridden(f'{part_path}.{place}'):
                values[f'{part_path}.{place}'] = _stated(part, place)
        places = list(values)
        if any(value != values[places[0]] for value in values.values()):
            raise InputError(
                f'setup.{key} would give all parts of {path} the same {place}, and they have different ones. '
                f'Set that of each part by its full key, such as {places[-1]}.'
            )
