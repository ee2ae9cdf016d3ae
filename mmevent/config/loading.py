"""Finding and loading configs, shipped or the user's."""

import copy
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.compat.config_origins import ConfigFile, read_with_origins
from mmevent.compat.named_bases import CONFIG_FOLDER, named_config
from mmevent.config.setup import apply_setup, split_setup
from mmevent.config.tree import effective_settings
from mmevent.config.unused_settings import report_unknown_keys, report_unused_options, report_unused_variables
from mmevent.utils.errors import InputError, MissingInputError


def shipped_configs(with_bases: bool = False) -> dict[str, Path]:
    """By name. The bases are parts, such as a dataset without a model."""
    paths = sorted(CONFIG_FOLDER.glob('**/*.py' if with_bases else '[!_]*/*.py'))
    return {path.stem: path for path in paths}


def find_config(config: str | Path) -> Path:
    path = named_config(str(config)) or Path(config).expanduser()
    if path.is_file():
        return path
    shipped = shipped_configs(with_bases=True).get(path.name.removesuffix('.py'))
    if shipped and shipped.parent.match(f'*/{path.parent}' if path.parent.name else '*'):
        return shipped
    raise MissingInputError(f'{config} is neither a file nor a shipped config. `mmevent config` lists those.')


def _origins_of_loaded(cfg: Config) -> ConfigFile | None:
    """``Config.fromfile`` keeps no origins, so a config that still has its setup is read once more."""
    if cfg.get('setup') and cfg.filename:
        with suppress(Exception):  # The file may be gone, as that of Config.fromstring is.
            return read_with_origins(Path(cfg.filename))[1]
    return None


def load_config(config: str | Path | Config, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config, apply its ``setup``, and merge ``options`` as ``--cfg-options`` does.

    A setting that has no effect gets a warning.

    Args:
        config: A file, the name of a shipped config, or a loaded config, which is copied.
        options: Values by their dotted keys. ``data_root`` moves every dataset.

    Returns:
        The config, ready for MMEngine's Runner.

    Example:
        >>> cfg = load_config('rvt_tiny_gen1', {'data_root': 'data/mine', 'setup.clip_length': 10})
    """
    if isinstance(config, Config):
        cfg = copy.deepcopy(config)
        origins = _origins_of_loaded(cfg)
    else:
        path = find_config(config)
        try:
            cfg, origins = read_with_origins(path)
        except Exception as error:  # A config is a program, and can raise anything.
            raise InputError(f'The config {path} cannot be loaded: {type(error).__name__}: {error}') from error
        report_unused_variables(cfg, path)
    setup, options = split_setup(cfg, options or {})
    report_unused_options(options, cfg)
    apply_setup(cfg, setup, origins, options)
    if options or not isinstance(config, Config):
        report_unknown_keys(cfg)
    return cfg


def input_files(cfg: Config) -> list[str]:
    """The config's own file, those that it inherits from, and the pretrained weights that it names."""
    files = [line for line in cfg.text.splitlines() if line.endswith('.py') and Path(line).is_absolute()]
    weights = [
        value for path, value in effective_settings(cfg).items() if path.endswith(('.checkpoint', '.pretrained'))
    ]
    return [path for path in (cfg.filename, *files, *weights) if isinstance(path, str)]


def require_keys(cfg: Config, *keys: str) -> None:
    if missing := [key for key in keys if cfg.get(key) is None]:
        raise InputError(
            f'The config {cfg.filename or ""} has no {", ".join(missing)}. `mmevent config` lists whole ones.'
        )
