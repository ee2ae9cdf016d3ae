"""What the config of ``mmevent init`` says of labels that lie apart from the events, and of recordings without any."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmevent.config import LOADERS, dataset_configs
from mmevent.labels.recording_files import find_box_files, find_event_files
from mmevent.utils.errors import InputError, warn
from mmevent.workflows.init_base import Base


def add_label_settings(
    settings: dict[str, Any], base: Base, splits: Sequence[str], label_roots: Mapping[str, Path | None], unlabelled: int
) -> None:
    """Tell the three loaders where the labels of their splits are, and whether some training recordings have none."""
    for loader, split in zip(LOADERS, splits):
        label_root = label_roots.get(split)
        dataset = next(dataset_configs(base.cfg[loader]))
        entries: dict[str, Any] = {}
        if label_root is not None:
            entries['label_root'] = str(label_root.absolute())
        elif dataset.get('label_root'):  # The labels of the base belong to other events.
            entries['label_root'] = None
        if unlabelled and split == splits[0]:
            entries['allow_unlabelled'] = True
        if entries:
            put_in_dataset(settings.setdefault(loader, {}), base.cfg[loader], entries)
    if unlabelled:
        warn(
            f'The training data has event files without labels: {unlabelled:,}. `mmevent train` leaves them out, and '
            '`mmevent self-train` labels them.'
        )


def warn_of_passed_over_labels(root: Path, splits: Sequence[str], label_roots: Mapping[str, Path | None]) -> None:
    """Warn of recordings that count as unlabelled because ``--label-root`` lacks the labels that lie beside them."""
    for split in dict.fromkeys(splits):
        label_root = label_roots.get(split)
        if label_root is None:
            continue
        beside = find_box_files(root / split)
        labelled_beside = beside.keys() & find_event_files(root / split).keys()
        passed_over = labelled_beside - find_box_files(label_root / split).keys()
        if passed_over:
            warn(
                f'Box files beside the recordings are not read, and {label_root / split} has none for '
                f'{len(passed_over):,} of those recordings. They count as unlabelled. To use '
                f'{beside[min(passed_over)]}, copy it there.'
            )


def put_in_dataset(settings: dict[str, Any], part: Any, entries: dict[str, Any]) -> None:
    """Put the entries where the base's ``part`` has its dataset, below a loader and any wrappers."""
    if part.get('datasets'):
        raise InputError('The config of --from joins several datasets. Give a config with one, or a checkpoint.')
    if 'dataset' in part:
        put_in_dataset(settings.setdefault('dataset', {}), part['dataset'], entries)
    else:
        settings.update(entries)
