"""Finding the parts of a config that a ``setup`` edits. Each comes with its path, as ``--cfg-options`` spells it."""

from collections.abc import Iterator, Sequence
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import LOADERS, dataset_configs, walk

Parts = Iterator[tuple[str, Any]]
"""Parts of a config, each with its path."""


def as_dict(part: Any) -> Any:
    """Spell out a part that is given by its name alone."""
    if isinstance(part, str):
        return dict(type=part)
    return part


def dicts_below(node: Any, path: str) -> Parts:
    """Every dict in ``node``, itself included."""
    for place, part in walk(node, path):
        if isinstance(part, dict):
            yield place, part


def datasets_of(cfg: Config, loaders: Sequence[str] = LOADERS) -> Parts:
    """The innermost datasets of these dataloaders."""
    for loader in loaders:
        datasets = list(dataset_configs(cfg.get(loader)))
        # The walk ends first, because callers edit the datasets that they get.
        candidates = list(dicts_below(cfg.get(loader), loader))
        for path, part in candidates:
            if any(part is dataset for dataset in datasets):
                yield path, part


def pipeline_steps(cfg: Config) -> Parts:
    """Every dict in the pipelines of all datasets, so also the steps inside other steps."""
    for path, dataset in datasets_of(cfg):
        yield from dicts_below(dataset.get('pipeline'), f'{path}.pipeline')


def layout_of(dataset: Any) -> Any:
    """A dataset's layout as a dict. The dataset stays as it is."""
    return as_dict(dataset.get('layout', 'prophesee'))


def editable_layout(dataset: Any) -> Any:
    """A dataset's layout as a dict that is stored in the dataset, so that edits reach it."""
    dataset['layout'] = layout_of(dataset)
    return dataset['layout']


def first_layout(cfg: Config) -> tuple[str, Any]:
    """The path and the dict of the layout that the model follows: that of the training data, where there is any."""
    first = next(datasets_of(cfg), None)
    if first is None:
        return 'layout', dict(type='prophesee')
    path, dataset = first
    return f'{path}.layout', layout_of(dataset)
