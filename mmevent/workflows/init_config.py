"""A short config for a folder of data, on top of another config or of a checkpoint's description."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.config import dataset_configs
from mmevent.config.frame_setters import FIXED_SIZE_STEPS
from mmevent.config.parts import dicts_below
from mmevent.config.source_text import as_source
from mmevent.config.tree import type_name
from mmevent.converters.published.resolving import resolve_checkpoint
from mmevent.datasets.census import real_frame_period
from mmevent.datasets.layouts import LabelRules
from mmevent.datasets.layouts.base import WITHOUT_LABELS
from mmevent.datasets.layouts.prophesee import FAST_LABELS
from mmevent.datasets.recording import Recording
from mmevent.events import Size
from mmevent.labels.class_lists import listed_classes, lists_agree
from mmevent.labels.importing import check_classes
from mmevent.labels.recording_files import require_folder
from mmevent.utils.errors import DataWarning, InputError, MissingInputError, check_range, warn
from mmevent.utils.outputs import OutputGuard, note_input, protecting_inputs, write_text
from mmevent.utils.registry import LAYOUTS, build
from mmevent.workflows.common_options import import_user_modules, stated
from mmevent.workflows.folder_layout import find_label_roots, find_layout
from mmevent.workflows.init_base import Base, base_of_checkpoint, base_of_config, inherited_setup
from mmevent.workflows.init_labels import add_label_settings, warn_of_passed_over_labels
from mmevent.workflows.init_source import config_source
from mmevent.workflows.init_splits import choose_held_out, choose_splits, class_ids_of
from mmevent.workflows.init_stored_frames import stored_frame_settings, takes_frames_as_stored
from mmevent.workflows.init_validation import Validation, hold_out_stretches

PASSES = 30
"""The default schedule sees each frame about this many times."""
FEWEST_STEPS = 300
MOST_STEPS = 400_000
WIDEST_FRAME = 640


@dataclass(frozen=True)
class WrittenConfig:
    """What ``init_config`` made.

    Attributes:
        path: The config, which ``train_model`` takes.
        text: Its source.
        paths: Every file that was written. A checkpoint's description gets a file of its own beside the config.
    """

    path: Path
    text: str
    paths: list[Path]


@protecting_inputs()
def init_config(
    data: str | Path,
    base: str | Path,
    out: str | Path,
    *,
    classes: Sequence[str] | None = None,
    iters: int | None = None,
    weights: str | Path | None = None,
    label_root: str | Path | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    label_time_unit: str | None = None,
    modules: Sequence[str] = (),
    overwrite: bool = False,
) -> WrittenConfig:
    """Write a short config to train or fine-tune on a folder of labelled recordings, as ``mmevent init`` does.

    Args:
        data: The dataset's folder.
        base: What to start from, as ``--from``: a checkpoint, a config's file, or the name of a shipped config.
        out: The ``.py`` file to write.
        classes: The names, in the order of their ids. The default is those in a ``classes.txt`` of the data.
        iters: The number of training steps. The default is about 30 passes over the data.
        weights: A checkpoint or the name of published weights to start from, if ``base`` is a config.
        label_root: A folder with the labels, in the same subfolders as their events have in ``data``. A split that it
            lacks keeps the labels beside its events.
        sensor_size, time_unit, camera, label_time_unit: What the files leave open.
        modules: The modules that register your own classes, as ``--import``. The config will import them too.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        The config's path and source.

    Example:
        >>> written = init_config('data/street', 'model.pth', 'mine.py', classes=['car', 'person'])  # doctest: +SKIP
        >>> train_model(written.path)  # doctest: +SKIP
    """
    out = Path(out).expanduser()
    if out.suffix != '.py' or '.' in out.stem:
        raise InputError(f'--out {out} must be a Python file with no other dot in its name, such as mine.py.')
    if iters is not None:
        check_range('iters', iters, 1)
    check_classes(classes or ())
    import_user_modules(modules)
    base_path = Path(base).expanduser()
    if base_path.suffix.lower() in ('.pth', '.pt', '.ckpt'):
        inherited = base_of_checkpoint(base_path, out)
        weights = weights or base_path
    else:
        inherited = base_of_config(str(base), out)
    checkpoint = None
    if weights:
        checkpoint = Path(resolve_checkpoint(weights)).expanduser()
        if not checkpoint.is_file():
            raise MissingInputError(f'The checkpoint {checkpoint} does not exist. Check the path.')
        note_input(checkpoint)  # Only the training will open it.

    options = stated(sensor_size=sensor_size, time_unit=time_unit, camera=camera, label_time_unit=label_time_unit)
    labels = None
    if label_root is not None:
        labels = require_folder(Path(label_root).expanduser(), 'Check --label-root.')
    text = fine_tuning_config(Path(data).expanduser(), inherited, checkpoint, classes, iters, labels, **options)
    if modules:
        text += _custom_imports(inherited, modules)
    files = {out: text}
    if inherited.source:
        files[out.with_name(inherited.name)] = inherited.source
    with OutputGuard('init', overwrite=overwrite).writing(*files):
        for path, content in files.items():
            write_text(path, content)
    return WrittenConfig(out, text, list(files))


def _custom_imports(base: Base, modules: Sequence[str]) -> str:
    """Write the line that imports the base's modules and these."""
    settings = base.cfg.get('custom_imports') or {}
    inherited = settings.get('imports') or ()
    if isinstance(inherited, str):
        inherited = [inherited]
    imports = list(dict.fromkeys(['mmevent', *inherited, *modules]))
    return f'custom_imports = {as_source(dict(imports=imports))}\n'


def fine_tuning_config(
    root: Path,
    base: Base,
    weights: Path | None,
    classes: Sequence[str] | None,
    steps: int | None,
    label_root: Path | None = None,
    **options: Any,
) -> str:
    """Look at the data in ``root``, and give the source of a config for it. ``options`` are those of the layout."""
    kind, found = find_layout(require_folder(root, "Give the dataset's folder."))
    label_roots: dict[str, Path | None] = dict.fromkeys(found)
    if label_root is not None:
        label_roots = find_label_roots(kind, root, label_root, found)
    splits = choose_splits(root, list(label_roots))
    train, val, _ = splits
    train_labels = label_roots.get(train)
    if kind == 'prophesee':
        warn_of_passed_over_labels(root, splits, label_roots)
    loader = base.cfg.train_dataloader
    dataset = next(dataset_configs(loader))
    period = build(LAYOUTS, dataset.get('layout', 'prophesee')).timeline.frame_period
    simulating = _simulating_layout(base, kind, dataset, root)
    if simulating is not None:
        kind = 'simulated_coco'
    rules = LabelRules(tuple(classes) if classes else None, required=True, allow_unlabelled=True)
    rules.census.muted.add(FAST_LABELS)  # The period is yet to be chosen.
    has_own_rate = kind == 'coco'
    layout_settings = {**(simulating or {}), 'type': kind, **options}
    if not has_own_rate:
        layout_settings['frame_period'] = period
    layout = build(LAYOUTS, layout_settings)
    every_recording = list(layout.read_split(root, train_labels, train, rules))
    recordings = [each for each in every_recording if len(each)]
    if not any(len(each.boxes) for each in recordings):
        raise InputError(
            f'{(train_labels or root) / train} has no boxes. `mmevent labels import` makes box files, and so does '
            '`mmevent labels auto`. If they lie in another folder, give that as --label-root.'
        )
    _check_has_pictures(dataset, recordings, root / train)

    setup: dict[str, Any] = dict(data_root=str(root.absolute()), splits='')
    if any(splits):
        setup['splits'] = splits
    setup |= inherited_setup(base)
    if has_own_rate:
        fitting = round(real_frame_period(recordings) or period)
    else:
        fitting = _fitting_period(recordings, period)
    validation = Validation()
    if val == train:
        validation = Validation(held_out=choose_held_out(recordings))
        if validation.held_out:
            setup['held_out'] = validation.held_out
        else:
            if fitting != period and not has_own_rate:  # Other frames may keep other labels.
                every_recording = _read_again(dict(layout_settings, frame_period=fitting), root, train_labels, train)
            validation = hold_out_stretches(every_recording, base, fitting)
    setup['layout'] |= simulating or {}
    setup['layout']['type'] = kind
    setup['layout'] |= {key: value for key, value in options.items() if key != 'sensor_size'}
    setup |= _frame_settings(base, recordings)
    if fitting != period:
        setup['frame_period'] = fitting
    others: dict[str, Any] = {}
    if takes_frames_as_stored(base, recordings[0]):
        setup.pop('representation', None)
        others = stored_frame_settings(base, recordings[0].source.channels)
    setup |= dict(
        classes=_class_names(train_labels or root, classes, rules, recordings), label_filter=None, protocol='coco'
    )
    if base.cfg.model.get('freeze'):  # A frozen head could not learn other classes.
        others.setdefault('model', {})['freeze'] = ()
    add_label_settings(others, base, splits, label_roots, rules.census.ledger[WITHOUT_LABELS])
    validation.add_settings(others, base, splits)
    if not steps:
        frames_per_step = loader.get('batch_size', 1) * dataset.get('clip_length', 1)
        steps = _default_steps(recordings, frames_per_step)
    return config_source(base, weights, setup, others, steps, validation)


def _read_again(layout: dict[str, Any], root: Path, label_root: Path | None, split: str) -> list[Recording]:
    rules = LabelRules(required=True, allow_unlabelled=True)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', DataWarning)  # The first reading has given them.
        return list(build(LAYOUTS, layout).read_split(root, label_root, split, rules))


def _simulating_layout(base: Base, kind: str, dataset: Any, root: Path) -> dict[str, Any] | None:
    """If both the data and the base are for simulating, give how the base simulates."""
    layout = dataset.get('layout', 'prophesee')
    if isinstance(layout, str):
        layout = dict(type=layout)
    if kind != 'coco' or type_name(layout) != 'simulated_coco':
        return None
    if base.source:
        warn(
            f'The checkpoint was trained on simulated events, so events are simulated from the pictures in {root} too. '
            'If those are event frames already, give --from another config, and the checkpoint as --weights.'
        )
    return {key: value for key, value in layout.items() if key not in ('ann_file', 'img_prefix', 'fps')}


def _check_has_pictures(dataset: Any, recordings: Sequence[Recording], place: Path) -> None:
    """If the base's pipeline loads pictures, say now what training would say of these recordings."""
    steps = [step for _, step in dicts_below(dataset.get('pipeline'), '') if type_name(step) == 'LoadPictures']
    if steps:
        from mmevent.datasets.picture_checks import check_pictures  # Only these two need torch.
        from mmevent.datasets.pipeline_steps import build_steps

        check_pictures(recordings, build_steps(steps), str(place), is_training=True)


def _default_steps(recordings: Sequence[Recording], frames_per_step: int) -> int:
    frames = sum(len(each) for each in recordings)
    steps = round(PASSES * frames / frames_per_step, -2)
    return int(np.clip(steps, FEWEST_STEPS, MOST_STEPS))


def _fitting_period(recordings: Sequence[Recording], period: int) -> int:
    """Find the period nearest to ``period`` at which frames end on the label times."""
    gaps = np.concatenate([np.diff(each.frame_times[each.labelled]) for each in recordings])
    if not len(gaps):
        return period
    gap = float(np.median(gaps))
    frames_per_label = max(round(gap / period), 1)
    fitting = round(gap / frames_per_label)
    if abs(fitting / period - 1) > 0.02:
        return fitting
    return period


def _class_names(
    root: Path, given: Sequence[str] | None, rules: LabelRules, recordings: Sequence[Recording]
) -> list[str]:
    names = list(rules.final_classes(recordings))
    listed = listed_classes(root)
    if not rules.classes and len(listed) >= len(names):
        names = listed
    elif given and not lists_agree(given, listed) and set(given) & set(listed):
        warn(f'--classes gives other ids than classes.txt, which lists {", ".join(listed)}. Check their order.')
    if not given and names[0] == 'class_0':
        warn(f'The classes are called {", ".join(names)}. Name them with --classes, in the order of their ids.')
    used: set[int] = set()
    for recording in recordings:
        used |= class_ids_of(recording)
    missing = [name for class_id, name in enumerate(names) if class_id not in used]
    if missing:
        warn(f'The training data has no box of {", ".join(missing)}. Class ids count from 0.')
    return names


def _frame_settings(base: Base, recordings: Sequence[Recording]) -> dict[str, Any]:
    """Give the setup's sensor size, and a new ``resize`` where that of the base does not suit this sensor."""
    sizes = sorted({each.size for each in recordings})
    if len(sizes) > 1:
        spelled = ' and '.join(f'{width}x{height}' for width, height in sizes[:2])
        raise InputError(f'The recordings are from sensors of {spelled}. Give a folder with one sensor size.')
    width, height = sizes[0]
    dataset = next(dataset_configs(base.cfg.test_dataloader))
    steps = {type_name(step) for step in dataset.get('pipeline', ())}
    size_of_base = build(LAYOUTS, dataset.get('layout', 'prophesee')).sensor_size
    settings: dict[str, Any] = dict(sensor_size=(width, height))
    if size_of_base != (width, height) or 'ClipCrop' in steps:
        factor = math.ceil(width / WIDEST_FRAME)
        if factor > 1:
            settings['resize'] = (width // factor, height // factor)
        elif steps.intersection(FIXED_SIZE_STEPS) or 'resize' in base.setup:
            settings['resize'] = None
    return settings
