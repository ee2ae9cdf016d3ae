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
    """The configs that come with mmevent, by name. The bases are mere parts, such as a dataset without a model."""
    pattern = '**/*.py' if with_bases else '[!_]*/*.py'
    return {path.stem: path for path in sorted(CONFIG_FOLDER.glob(pattern))}


def find_config(config: str | Path) -> Path:
    """The file that a path stands for, or a name such as 'rvt_tiny_gen1' or 'mmevent::rvt/rvt_tiny_gen1.py'."""
    path = named_config(str(config)) or Path(config).expanduser()
    if path.is_file():
        return path
    shipped = shipped_configs(with_bases=True).get(path.name.removesuffix('.py'))
    if shipped is not None:
        names_no_folder = not path.parent.name
        if names_no_folder or shipped.parent.match(f'*/{path.parent}'):
            return shipped
    raise MissingInputError(f'{config} is neither a file nor a shipped config. `mmevent config` lists those.')


def _origins_of_loaded(cfg: Config) -> ConfigFile | None:
    """Read a config that still has its setup once more, because ``Config.fromfile`` keeps no origins."""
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
    setups, options = split_setup(cfg, options or {})
    report_unused_options(options, cfg)
    apply_setup(cfg, setups, origins, options)
    if options or not isinstance(config, Config):
        report_unknown_keys(cfg)
    return cfg


def input_files(cfg: Config) -> list[str]:
    """The config's own file, those that it inherits from, and the pretrained weights that it names."""
    files = []
    if isinstance(cfg.filename, str):
        files.append(cfg.filename)
    for line in cfg.text.splitlines():  # MMEngine puts the path of each file on a line before its text.
        if line.endswith('.py') and Path(line).is_absolute():
            files.append(line)
    for path, value in effective_settings(cfg).items():
        if path.endswith(('.checkpoint', '.pretrained')) and isinstance(value, str):
            files.append(value)
    return files


def require_keys(cfg: Config, *keys: str) -> None:
    """Refuse a config that lacks any of these top-level keys."""
    missing = [key for key in keys if cfg.get(key) is None]
    if missing:
        raise InputError(
            f'The config {cfg.filename or ""} has no {", ".join(missing)}. `mmevent config` lists whole ones.'
        )
