"""What the config of ``mmevent init`` inherits from: another config, or a checkpoint's description of its model."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from mmevent.checkpoints.model_description import describe_model, described_config
from mmevent.compat.config_styles import is_new_style
from mmevent.config import CONFIG_FOLDER, dataset_configs, find_config, load_config, require_keys
from mmevent.config.concat import refuse_parts
from mmevent.config.data_setters import FRAME_OPTIONS
from mmevent.config.source_text import as_source
from mmevent.config.tree import type_name, walk
from mmevent.utils.errors import InputError

_FRAME_SETUP = ('representation', 'clip_length', 'frame_period', 'resize')


class Base(NamedTuple):
    """The config that the new one inherits from.

    Attributes:
        cfg: That config, with its setup applied.
        name: How the new config names it in ``_base_``.
        source: The text of its file, if that has yet to be written.
        setup: Its ``setup``, as its file states it.
    """

    cfg: Config
    name: str
    source: str | None = None
    setup: Mapping[str, Any] = {}


def base_of_checkpoint(path: Path, out: Path) -> Base:
    """Make a base from a checkpoint's description of its model. Its file will lie beside ``out``."""
    from mmevent.checkpoints.reading import read_checkpoint

    return _described_base(described_config(read_checkpoint(path), path), out)


def base_of_config(name: str, out: Path) -> Base:
    """Make a base of a config, named so that the file ``out`` finds it."""
    path = find_config(name).resolve()
    cfg = load_config(name)
    require_keys(cfg, 'model', 'train_dataloader', 'test_dataloader', 'optim_wrapper')
    refuse_parts(cfg, 'init --from')
    # MMEngine cannot inherit across its two styles, and a base without validation has no loader to give data to.
    if is_new_style(path) or cfg.get('val_dataloader') is None:
        return _described_base(described_config(dict(meta=describe_model(cfg)), path), out)
    if path.is_relative_to(CONFIG_FOLDER.resolve()):
        name = f'mmevent::{path.relative_to(CONFIG_FOLDER.resolve()).as_posix()}'
    else:
        name = Path(os.path.relpath(path, out.resolve().parent)).as_posix()
    return Base(cfg, name, setup=Config.fromfile(path).get('setup') or {})


def _described_base(cfg: Config, out: Path) -> Base:
    """Complete a description, which has only the model, the loaders and the optimiser, with our defaults."""
    require_keys(cfg, 'model', 'train_dataloader', 'optim_wrapper')
    refuse_parts(cfg, 'init --from')
    parts = cfg.to_dict()
    parts.pop('default_scope', None)
    tested = parts.get('test_dataloader') or parts.get('val_dataloader')
    if tested is None:
        raise InputError('The checkpoint was trained without a validation or test loader. Give a config to --from.')
    for stage in ('val', 'test'):
        parts[f'{stage}_dataloader'] = parts.get(f'{stage}_dataloader') or tested
        parts[f'{stage}_evaluator'] = dict(type='EventDetMetric', protocol='coco')
    parts['train_cfg'] = {}
    if type_name(parts['optim_wrapper']).endswith('AmpOptimWrapper'):  # --amp chose it for the machine that trained.
        kept = {key: value for key, value in parts['optim_wrapper'].items() if key not in ('loss_scale', 'dtype')}
        parts['optim_wrapper'] = dict(kept, type='OptimWrapper')
    source = '# The model that is fine-tuned, and its frames.\n'
    for key, value in dict(_base_=['mmevent::default_runtime.py'], **parts).items():
        source += f'{key} = {as_source(value)}\n'
    return Base(Config(parts), f'{out.stem}_base.py', source)


def render_steps(settings: Any) -> list[Any]:
    """Find the ``RenderClip`` steps anywhere in a part of a config."""
    return [part for _, part in walk(settings, '') if isinstance(part, Mapping) and type_name(part) == 'RenderClip']


def inherited_setup(base: Base) -> dict[str, Any]:
    """Keep of the base's setup how it makes frames. Its length and what it says of its own files would be wrong."""
    if not base.setup:
        return dict(layout={})
    # The base's own keys may have won over a setup that it inherits, so the values are read from where they ended up.
    dataset = next(dataset_configs(base.cfg.train_dataloader))
    layout = _layout_options(dataset)
    used = dict(base.setup, clip_length=dataset.get('clip_length'), frame_period=layout.get('frame_period'))
    renders = render_steps(dataset.get('pipeline'))
    if renders:
        used['representation'] = renders[0].get('representation')
    kept = {key: used[key] for key in _FRAME_SETUP if key in base.setup}
    stated = _layout_options(base.setup)
    kept['layout'] = {key: layout[key] for key in FRAME_OPTIONS if key in stated and key in layout}
    return dict(_delete_=True, **kept)


def _layout_options(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    layout = settings.get('layout')
    if isinstance(layout, Mapping):
        return layout
    return {}  # A layout may be given by its name alone.
