"""A short config for a folder of data, on top of another config or of a checkpoint's description."""

import copy
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine.config import Config

from mmevent.checkpoints.model_description import describe_model, described_config
from mmevent.config import CONFIG_FOLDER, LOADERS, dataset_configs, find_config, load_config, require_keys
from mmevent.config.setup import FIXED_SIZE_STEPS, FRAME_OPTIONS
from mmevent.config.source_text import as_source
from mmevent.config.tree import type_name, walk
from mmevent.datasets.census import real_frame_period
from mmevent.datasets.layouts import LabelRules
from mmevent.datasets.layouts.prophesee import FAST_LABELS
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import FrameSource
from mmevent.events.content import PICTURES
from mmevent.labels.recording_files import require_folder
from mmevent.utils.errors import InputError, warn
from mmevent.utils.registry import LAYOUTS, REPRESENTATIONS, build
from mmevent.workflows.inspection import find_layout

PASSES = 30
"""The default schedule sees each frame about this many times."""
FEWEST_STEPS, MOST_STEPS = 300, 400_000
WIDEST_FRAME = 640
MOST_HELD_OUT = 50
_FRAME_SETUP = ('representation', 'clip_length', 'frame_period', 'resize')
_SCHEDULE = """
steps = {steps}
train_cfg = dict(_delete_=True, type='ResumableIterLoop', max_iters=steps, val_interval={interval})
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=steps // 20 + 2),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False, end=steps),
]
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=train_cfg['val_interval'], save_best='event/mAP'))
log_processor = dict(by_epoch=False)
"""


class Base(NamedTuple):
    """What the new config inherits from.

    Attributes:
        source: The text of that file, if it has yet to be written.
        setup: That of the file. ``cfg`` has it applied.
    """

    cfg: Config
    name: str
    source: str | None = None
    setup: Mapping[str, Any] = {}


def _described_base(cfg: Config, out: Path) -> Base:
    """A description has the model, the loaders and the optimiser. The rest is our default."""
    require_keys(cfg, 'model', 'train_dataloader', 'optim_wrapper')
    parts = {key: value for key, value in cfg.to_dict().items() if key != 'default_scope'}
    if (tested := parts.get('test_dataloader') or parts.get('val_dataloader')) is None:
        raise InputError('The checkpoint was trained without a validation or test loader. Give a config to --from.')
    for stage in ('val', 'test'):
        parts |= {f'{stage}_dataloader': parts.get(f'{stage}_dataloader') or tested}
        parts |= {f'{stage}_evaluator': dict(type='EventDetMetric', protocol='coco')}
    parts['train_cfg'] = {}
    if type_name(parts['optim_wrapper']).endswith('AmpOptimWrapper'):  # --amp chose it for the machine that trained.
        kept = {key: value for key, value in parts['optim_wrapper'].items() if key not in ('loss_scale', 'dtype')}
        parts['optim_wrapper'] = dict(kept, type='OptimWrapper')
    lines = [
        f'{key} = {as_source(value)}\n' for key, value in dict(_base_=['mmevent::default_runtime.py'], **parts).items()
    ]
    return Base(
        Config(parts), f'{out.stem}_base.py', ''.join(['# The model that is fine-tuned, and its frames.\n', *lines])
    )


def base_of_checkpoint(path: Path, out: Path) -> Base:
    from mmevent.checkpoints.reading import read_checkpoint

    return _described_base(described_config(read_checkpoint(path), path), out)


def base_of_config(name: str, out: Path) -> Base:
    path, cfg = find_config(name).resolve(), load_config(name)
    require_keys(cfg, 'model', *LOADERS, 'optim_wrapper')
    if Config._is_lazy_import(str(path)):  # MMEngine cannot inherit across its two styles.
        return _described_base(described_config(dict(meta=describe_model(cfg)), path), out)
    if path.is_relative_to(CONFIG_FOLDER.resolve()):
        name = f'mmevent::{path.relative_to(CONFIG_FOLDER.resolve()).as_posix()}'
    else:
        name = Path(os.path.relpath(path, out.resolve().parent)).as_posix()
    return Base(cfg, name, setup=Config.fromfile(path).get('setup') or {})


def _is_render_step(step: object) -> bool:
    return isinstance(step, Mapping) and type_name(step) == 'RenderClip'


def _inherited_setup(base: Base) -> dict[str, Any]:
    """How the base makes its frames. Its length and what it says of its own files would be wrong here."""
    if not base.setup:
        return dict(layout={})
    # The base's own keys may have won over a setup that it inherits, so the values are read from where they ended up.
    dataset = next(dataset_configs(base.cfg.train_dataloader))
    layout = dataset.get('layout') if isinstance(dataset.get('layout'), Mapping) else {}
    renders = [step for _, step in walk(dataset.get('pipeline'), '') if _is_render_step(step)]
    used = dict(base.setup, clip_length=dataset.get('clip_length'), frame_period=layout.get('frame_period'))
    if renders:
        used['representation'] = renders[0].get('representation')
    kept = {key: used[key] for key in _FRAME_SETUP if key in base.setup}
    stated = base.setup['layout'] if isinstance(base.setup.get('layout'), Mapping) else {}
    kept['layout'] = {key: layout[key] for key in FRAME_OPTIONS if key in stated and key in layout}
    return dict(_delete_=True, **kept)


def _choose_splits(root: Path, found: Sequence[str]) -> tuple[str, str, str]:
    """Validation never uses the test split, since the best checkpoint is chosen there."""
    named = {name.lower(): name for name in found}
    train, val, test = (
        next((named[name] for name in names if name in named), None)
        for names in (('train', 'training'), ('val', 'valid', 'validation'), ('test', 'testing'))
    )
    if train is None and (val or test) and len(found) > 1:
        raise InputError(
            f'{root} has the splits {", ".join(found)}, but no train. Give one of those folders, or add it.'
        )
    train = train or (found[0] if len(found) == 1 else '')
    return train, val or train, test or val or train


def _fitting_period(recordings: Sequence[Recording], period: int) -> int:
    """The nearest period at which frames end on the label times."""
    gaps = np.concatenate([np.diff(each.frame_times[each.labelled]) for each in recordings])
    gap = float(np.median(gaps)) if len(gaps) else period
    fitting = round(gap / max(round(gap / period), 1))
    return fitting if abs(fitting / period - 1) > 0.02 else period


def _held_out(recordings: Sequence[Recording]) -> list[str]:
    """About a fifth of those with boxes, from all over the folder. The only one with some class stays for training."""
    candidates = [each for each in recordings if len(each.boxes)]
    count, held = min(max(round(len(candidates) / 5), 1), MOST_HELD_OUT), set[str]()
    classes = {each.name: set(np.unique(each.boxes['class_id']).tolist()) for each in candidates}
    left = Counter(found for ids in classes.values() for found in ids)
    for each in [*candidates[:: -max(len(candidates) // count, 1)], *candidates]:
        if len(held) < count and each.name not in held and all(left[found] > 1 for found in classes[each.name]):
            held.add(each.name)
            left.subtract(classes[each.name])
    return sorted(held)


def _class_names(given: Sequence[str] | None, rules: LabelRules, recordings: Sequence[Recording]) -> list[str]:
    names = list(rules.final_classes(recordings))
    if not given and names[0] == 'class_0':
        warn(f'The classes are called {", ".join(names)}. Name them with --classes, in the order of their ids.')
    used = set(np.concatenate([np.unique(each.boxes['class_id']) for each in recordings]).tolist())
    if missing := [name for number, name in enumerate(names) if number not in used]:
        warn(f'The training data has no box of {", ".join(missing)}. Class ids count from 0.')
    return names


def _frame_settings(base: Base, recordings: Sequence[Recording]) -> dict[str, Any]:
    sizes = sorted({each.size for each in recordings})
    if len(sizes) > 1:
        spelled = ' and '.join(f'{width}x{height}' for width, height in sizes[:2])
        raise InputError(f'The recordings are from sensors of {spelled}. Give a folder with one sensor size.')
    (width, height), dataset = sizes[0], next(dataset_configs(base.cfg.test_dataloader))
    steps = {type_name(step) for step in dataset.get('pipeline', ())}
    before = build(LAYOUTS, dataset.get('layout', 'prophesee')).sensor_size
    settings: dict[str, Any] = dict(sensor_size=(width, height))
    if before != (width, height) or 'ClipCrop' in steps:
        if (factor := -(-width // WIDEST_FRAME)) > 1:
            settings['resize'] = (width // factor, height // factor)
        elif steps.intersection(FIXED_SIZE_STEPS) or 'resize' in base.setup:
            settings['resize'] = None
    return settings


def _takes_frames_as_stored(base: Base, recording: Recording) -> bool:
    """Whether the data is stored frames that the base's representation does not describe."""
    if not isinstance(recording.source, FrameSource):
        return False
    if recording.content == PICTURES:
        return True
    named = [part.get('representation') for part in _render_steps(base.cfg.train_dataloader)]
    if all(each and build(REPRESENTATIONS, each).channels == recording.source.channels for each in named):
        return False
    warn(
        f'The stored frames have {recording.source.channels} channels, and the base names no such representation. '
        'To run the model on events too, name the one that they hold as setup.representation.'
    )
    return True


def _render_steps(loader: Any) -> list[Any]:
    return [part for _, part in walk(loader, '') if isinstance(part, Mapping) and type_name(part) == 'RenderClip']


def _without_event_steps(steps: Sequence[Any]) -> list[Any]:
    """The steps that move pixels. Those that change events, and wrappers around them, are left out."""
    kept = []
    for step in steps:
        names = [type_name(part) for _, part in walk(step, '') if isinstance(part, Mapping) and 'type' in part]
        if 'RenderClip' in names:
            kept.append(dict(type='RenderClip'))
        elif not any(name.startswith('Event') for name in names):
            kept.append(step)
    return kept


def _stored_frame_settings(base: Base, channels: int) -> dict[str, Any]:
    """The parts of a config with which the base takes stored frames of so many channels as they are."""
    cfg = copy.deepcopy(base.cfg.to_dict())
    settings: dict[str, Any] = {}
    for name in LOADERS:
        for dataset in dataset_configs(cfg[name]):
            dataset['pipeline'] = _without_event_steps(dataset['pipeline'])
        dataset = cfg[name]['dataset']
        if 'pipeline' in dataset:  # Otherwise it wraps others, and is restated whole.
            dataset = dict(pipeline=dataset['pipeline'])
        settings[name] = dict(dataset=dataset)
    backbone = cfg['model'].get('backbone') or {}
    if 'detector' in cfg['model']:
        settings['model'] = dict(in_channels=channels)
    elif 'in_channels' not in backbone and 'in_channels' in (backbone.get('backbone') or {}):
        settings['model'] = dict(backbone=dict(backbone=dict(in_channels=channels)))
    else:
        settings['model'] = dict(backbone=dict(in_channels=channels))
    return settings


def fine_tuning_config(
    root: Path, base: Base, weights: Path | None, classes: Sequence[str] | None, steps: int | None, **options: Any
) -> str:
    """The config's source. ``options`` are those of the layout."""
    kind, found = find_layout(require_folder(root, "Give the dataset's folder."))
    splits, loader = _choose_splits(root, found), base.cfg.train_dataloader
    dataset = next(dataset_configs(loader))
    period = build(LAYOUTS, dataset.get('layout', 'prophesee')).timeline.frame_period
    rules = LabelRules(tuple(classes) if classes else None, required=True)
    rules.census.muted.add(FAST_LABELS)  # The period is yet to be chosen.
    has_own_rate = kind == 'coco'
    timing = {} if has_own_rate else dict(frame_period=period)
    layout = build(LAYOUTS, dict(type=kind, **timing, **options))
    recordings = [each for each in layout.recordings(root, splits[0], rules) if len(each)]
    if not any(len(each.boxes) for each in recordings):
        raise InputError(f'{root / splits[0]} has no boxes. `mmevent labels import` makes box files.')
    setup: dict[str, Any] = dict(data_root=str(root.absolute()), splits=splits if any(splits) else '')
    setup |= _inherited_setup(base)
    if splits[1] == splits[0] and (held_out := _held_out(recordings)):
        setup['held_out'] = held_out
    elif splits[1] == splits[0]:
        warn('No recording can be spared for validation, so the scores are those of the training data. Add another.')
    setup['layout'] |= dict(type=kind, **{key: value for key, value in options.items() if key != 'sensor_size'})
    setup |= _frame_settings(base, recordings)
    fitting = _fitting_period(recordings, period)
    if has_own_rate:
        fitting = round(real_frame_period(recordings) or period)
    if fitting != period:
        setup['frame_period'] = fitting
    others: dict[str, Any] = {}
    if _takes_frames_as_stored(base, recordings[0]):
        setup.pop('representation', None)
        others = _stored_frame_settings(base, recordings[0].source.channels)
    setup |= dict(classes=_class_names(classes, rules, recordings), label_filter=None, protocol='coco')
    frames_per_step = loader.get('batch_size', 1) * dataset.get('clip_length', 1)
    steps = steps or int(
        np.clip(round(PASSES * sum(map(len, recordings)) / frames_per_step, -2), FEWEST_STEPS, MOST_STEPS)
    )
    lines = [
        f'_base_ = [{as_source(base.name)}]\n',
        f'load_from = {as_source(weights and str(weights.absolute()))}',
        'setup = dict(',
        *(f'    {key}={as_source(value, 4)},' for key, value in setup.items()),
        ')',
    ]
    if base.cfg.model.get('freeze'):  # A frozen head could not learn other classes.
        others.setdefault('model', {})['freeze'] = ()
    lines += [f'{key} = {as_source(value)}' for key, value in others.items()]
    return '\n'.join(lines) + '\n' + _SCHEDULE.format(steps=steps, interval='steps // 5' if steps >= 100 else 'steps')
