"""Finding, loading and checking configs."""

from mmevent.config.loading import CONFIG_FOLDER, find_config, input_files, load_config, require_keys, shipped_configs
from mmevent.config.tree import LOADERS, dataset_configs

__all__ = [
    'CONFIG_FOLDER',
    'LOADERS',
    'dataset_configs',
    'find_config',
    'input_files',
    'load_config',
    'require_keys',
    'shipped_configs',
]
