"""Walking the parts of a config that a Runner reads."""

from collections.abc import Iterator, Mapping
from typing import Any

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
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
    return kind.rpartition('.')[2] if isinstance(kind, str) else getattr(kind, '__name__', '')


def detector_config(model: Mapping[str, Any]) -> Any:
    """The part of a model's config that has the heads: the detector inside a wrapper, or else the model itself."""
    return model.get('detector', model)


def default_hook_config(cfg: Any, name: str) -> Any:
    """The settings of one of the config's ``default_hooks``, or an empty dict."""
    hooks = cfg.get('default_hooks') or {}
    return hooks.get(name) or {}


def dataset_configs(node: Any) -> Iterator[Any]:
    """The innermost dataset configs below a dataloader or a wrapper such as ``ConcatDataset``."""
    if isinstance(node, Mapping):
        if 'dataset' in node or 'datasets' in node:
            for inner in node.get('datasets') or [node['dataset']]:
                yield from dataset_configs(inner)
        else:
            yield node


def walk(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    """``node`` and all below it, each with its path as ``--cfg-options`` spells it."""
    yield path, node
    if isinstance(node, Mapping | list | tuple):
        for key, child in node.items() if isinstance(node, Mapping) else enumerate(node):
            yield from walk(child, f'{path}.{key}')


def effective_settings(cfg: Any) -> dict[str, Any]:
    """By path, every setting that has an effect. Other top-level names are only the config's own variables."""
    return {path: value for key in RUNNER_KEYS if key in cfg for path, value in walk(cfg[key], key)}
