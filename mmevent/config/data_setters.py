"""The keys of ``setup`` that say which data is read, what its classes are, and how it is scored."""

from typing import Any

from mmengine.config import Config

from mmevent.config.concat import concats_of, keep_parts_apart, parts_of
from mmevent.config.editor import SetupEditor
from mmevent.config.parts import Parts, as_dict, datasets_of, dicts_below, layout_of
from mmevent.config.tree import LOADERS, type_name
from mmevent.labels.class_lists import lists_agree
from mmevent.utils.errors import InputError
from mmevent.utils.typecheck import conform

FRAME_OPTIONS = ('frame_period', 'window', 'window_events')
_OPTIONS_OF_ANY_LAYOUT = (*FRAME_OPTIONS, 'sensor_size')


def set_in_datasets(key: str, editor: SetupEditor, value: Any) -> None:
    """Give every dataset this value for its argument ``key``."""
    for path, dataset in datasets_of(editor.cfg):
        editor.put(path, dataset, key, value)


def set_data_root(editor: SetupEditor, root: Any) -> None:
    """Move every dataset. A list that has a folder for each part of a ``ConcatEventDataset`` is dealt out to them."""
    dealt: dict[str, Any] = {}
    for loader in LOADERS:
        for path, concat in concats_of(editor.cfg, [loader]):
            parts = parts_of(path, concat)
            if isinstance(root, list | tuple) and len(root) == len(parts):
                dealt.update(zip(parts, root))
            else:
                keep_parts_apart(editor, 'data_root', 'data_root', [loader])
    for path, dataset in datasets_of(editor.cfg):
        if dealt and path not in dealt and not editor.is_overridden(f'{path}.data_root'):
            raise InputError(
                f'setup.data_root has a folder for each part, but {path} is not one of {len(root)} parts. '
                f'Set each folder by its full key, such as {path}.data_root.'
            )
        editor.put(path, dataset, 'data_root', dealt.get(path, root))


def set_label_filter(editor: SetupEditor, label_filter: Any) -> None:
    """Give every dataset this label filter."""
    keep_parts_apart(editor, 'label_filter', 'label_filter')
    set_in_datasets('label_filter', editor, label_filter)


def set_layout(editor: SetupEditor, layout: Any) -> None:
    """Change the layout of every dataset, or only some of its options.

    With a new type, only the period, the window and the sensor's size stay, because they belong to the model.
    """
    layout = conform('setup.layout', as_dict(layout), dict)
    for option in layout:
        if option not in FRAME_OPTIONS:
            keep_parts_apart(editor, 'layout', f'layout.{option}')
    for path, dataset in datasets_of(editor.cfg):
        has_own_name = isinstance(dataset.get('layout'), str) and editor.is_overridden(f'{path}.layout')
        has_own_type = has_own_name or editor.is_overridden(f'{path}.layout.type')
        old = layout_of(dataset)
        new = {**old, **layout}
        if 'type' in layout:
            kept = set(_OPTIONS_OF_ANY_LAYOUT)
            # If an inheriting file has chosen another type, the setup's other options do not fit that.
            if not has_own_type or type_name(old) == type_name(layout):
                kept.update(layout)
            new = {key: value for key, value in new.items() if key in kept}
        if has_own_name:
            dataset['layout'] = {**new, **old}
        elif dataset.get('layout') == type_name(new):  # Spelling a name out as a dict replaces nothing.
            dataset['layout'] = new
        else:
            editor.put(path, dataset, 'layout', new)


def set_splits(editor: SetupEditor, splits: Any) -> None:
    """Name the subfolders for training, validation and testing. A single name stands for all three."""
    if isinstance(splits, str):
        splits = [splits, splits, splits]
    if not isinstance(splits, list | tuple) or len(splits) != 3:
        raise InputError(f'setup.splits={splits!r} must name three subfolders: for training, validation and testing.')
    keep_parts_apart(editor, 'splits', 'split')
    for loader, split in zip(LOADERS, splits):
        for path, dataset in datasets_of(editor.cfg, [loader]):
            editor.put(path, dataset, 'split', split)


def set_held_out(editor: SetupEditor, names: Any) -> None:
    """Take recordings out of training, and give them to the loaders that read the folder of the training data."""
    training_splits = []
    training_roots = []
    for path, dataset in datasets_of(editor.cfg, ['train_dataloader']):
        editor.put(path, dataset, 'exclude', names)
        training_splits.append(dataset.get('split'))
        training_roots.append(dataset.get('data_root'))
    for path, dataset in datasets_of(editor.cfg, ['val_dataloader', 'test_dataloader']):
        is_elsewhere = editor.is_overridden(f'{path}.data_root') and dataset.get('data_root') not in training_roots
        if dataset.get('split') in training_splits and not is_elsewhere:
            editor.put(path, dataset, 'only', names)


def _owners_of_classes(cfg: Config) -> Parts:
    """The datasets whose classes are the model's. The parts of a ``ConcatEventDataset`` keep their own."""
    for loader in LOADERS:
        concats = dict(concats_of(cfg, [loader]))
        yield from concats.items()
        for path, dataset in datasets_of(cfg, [loader]):
            if path.rpartition('.datasets.')[0] not in concats:
                yield path, dataset


def _refuse_renaming(path: str, dataset: Any, names: Any) -> None:
    """Beside datasets that are joined by name, one that got its names by position would have its classes mixed up."""
    own = (dataset.get('metainfo') or {}).get('classes') or ()
    if isinstance(own, str):
        own = [own]
    if type_name(dataset) != 'ConcatEventDataset' and not lists_agree(own, names):
        raise InputError(
            f'setup.classes would rename the classes {tuple(own)} of {path} by their positions. To match them by '
            "name, as the other datasets' are, make it a ConcatEventDataset of one part."
        )


def set_classes(editor: SetupEditor, names: Any) -> None:
    """Give the datasets these classes, and every part of the model with a ``num_classes`` their number."""
    if isinstance(names, str):
        names = [names]
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"setup.classes={names!r} must be the names of the classes, such as ['car', 'pedestrian'].")
    counts = []
    has_parts = any(concats_of(editor.cfg))
    for path, dataset in _owners_of_classes(editor.cfg):
        if has_parts and not editor.is_overridden(f'{path}.metainfo.classes'):
            _refuse_renaming(path, dataset, names)
        dataset['metainfo'] = dict(dataset.get('metainfo') or {})
        editor.put(f'{path}.metainfo', dataset['metainfo'], 'classes', tuple(str(name) for name in names))
        counts.append(len(dataset['metainfo']['classes'] or names))
    # An inheriting file may have given the first dataset other classes, and the model follows that dataset.
    num_classes = counts[0] if counts else len(names)
    for path, part in dicts_below(editor.cfg.get('model'), 'model'):
        if 'num_classes' in part:
            editor.put(path, part, 'num_classes', num_classes)


def set_protocol(editor: SetupEditor, protocol: Any) -> None:
    """Give every ``EventDetMetric`` this protocol."""
    for name in ('val_evaluator', 'test_evaluator'):
        for path, part in dicts_below(editor.cfg.get(name), name):
            if type_name(part) == 'EventDetMetric':
                editor.put(path, part, 'protocol', protocol)
