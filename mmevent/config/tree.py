"""Walking the parts of a config that a Runner reads."""

from collections.abc import Iterator, Mapping
from typing import Any

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
LOADING_SPEED_KEYS = ('num_workers', 'persistent_workers', 'pin_memory', 'prefetch_factor')
"""The settings of a loader that change no result."""
RUNNER_KEYS = (
    *LOADERS,
    *('model', 'work_dir', 'train_cfg', 'val_cfg', 'test_cfg', 'auto_scale_lr', 'optim_wrapper', 'param_scheduler'),
    *('val_evaluator', 'test_evaluator', 'default_hooks', 'custom_hooks', 'data_preprocessor', 'load_from', 'resume'),
    *('launcher', 'env_cfg', 'log_processor', 'log_level', 'visualizer', 'default_scope', 'randomness', 'compile'),
    *('experiment_name', 'custom_imports', 'model_wrapper_cfg', 'sync_bn', 'find_unused_parameters'),
    *('activation_checkpointing', 'efficient_conv_bn_eval'),
)
SETUP_KEYS = (
    *('data_root', 'representation', 'clip_length', 'frame_period', 'sensor_size', 'classes'),
    *('max_iters', 'max_epochs', 'layout', 'label_filter', 'protocol', 'resize', 'splits', 'held_out'),
)


def type_name(part: Mapping[str, Any]) -> str:
    """The name of a part's class, whether its type is a name, a name with a scope or a module, or the class."""
    kind = part.get('type', '')
    if isinstance(kind, str):
        return kind.rpartition('.')[2]
    return getattr(kind, '__name__', '')


def detector_config(model: Mapping[str, Any]) -> Any:
    """The part of a model's config that has the heads: the detector inside a wrapper, or else the model itself."""
    return model.get('detector', model)


def default_hook_config(cfg: Any, name: str) -> Any:
    """The settings of one of the config's ``default_hooks``, or an empty dict."""
    hooks = cfg.get('default_hooks') or {}
    return hooks.get(name) or {}


def scheduler_configs(cfg: Any) -> Any:
    """The config's ``param_scheduler`` as a list, also where there is only one, or none."""
    schedulers = cfg.get('param_scheduler') or []
    if isinstance(schedulers, Mapping):
        return [schedulers]
    return schedulers


def dataset_configs(node: Any) -> Iterator[Any]:
    """The innermost dataset configs below a dataloader or a wrapper such as ``ConcatEventDataset``."""
    if not isinstance(node, Mapping):
        return
    if node.get('datasets'):
        for inner in node['datasets']:
            yield from dataset_configs(inner)
    elif 'dataset' in node or 'datasets' in node:
        yield from dataset_configs(node['dataset'])
    else:
        yield node


def walk(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    """``node`` and all below it, each with its path as ``--cfg-options`` spells it."""
    yield path, node
    if isinstance(node, Mapping):
        for key, child in node.items():
            yield from walk(child, f'{path}.{key}')
    elif isinstance(node, list | tuple):
        for number, child in enumerate(node):
            yield from walk(child, f'{path}.{number}')


def effective_settings(cfg: Any) -> dict[str, Any]:
    """Every setting that has an effect, by its path. Other top-level names are only the config's own variables."""
    settings: dict[str, Any] = {}
    for key in RUNNER_KEYS:
        if key in cfg:
            settings.update(walk(cfg[key], key))
    return settings
