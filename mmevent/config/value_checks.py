"""Checking the values that MMEngine and torch take on trust. Our own classes check theirs when they are built."""

import re
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from mmengine.registry import OPTIMIZERS

from mmevent.config.tree import effective_settings
from mmevent.utils.errors import InputError, check_choice, check_range, nearest_name
from mmevent.utils.typecheck import conform

_ANY = float('inf')
_NMS_KEYS = ('type', 'iou_threshold', 'offset', 'score_threshold', 'max_num', 'class_agnostic', 'split_thr')
_PLAIN = (str, int, float, list, tuple, dict, type(None))
# The path of a setting, its type, and its least and largest value.
_RULES: list[tuple[str, Any, float, float]] = [
    (r'\w+_dataloader\.batch_size', int, 1, _ANY),
    (r'\w+_dataloader\.prefetch_factor', int | None, 1, _ANY),
    (r'\w+_dataloader\.num_workers', int, 0, _ANY),
    (r'train_cfg\.val_interval|default_hooks\.logger\.interval|optim_wrapper\.accumulative_counts', int, 1, _ANY),
    (r'train_cfg\.(max_iters|max_epochs|val_begin)', int, 0, _ANY),
    (r'default_hooks\.checkpoint\.(interval|max_keep_ckpts)', int, -1, _ANY),
    (r'randomness\.seed', int | None, 0, 2**32 - 1),
    (r'optim_wrapper\.(optimizer\.weight_decay|clip_grad\.(max_norm|clip_value))', float, 0, _ANY),
    (r'optim_wrapper\.optimizer\.lr', float | None, 0, _ANY),
    (r'model\.(\w+\.)*test_cfg\.(\w+\.)*(score_thr|iou_threshold)', float, 0, 1),
    (r'model\.(\w+\.)*bbox_head\.num_classes', int, 1, _ANY),
    (
        r'\w+_dataloader(\.dataset|\.sampler)?|model|(train|val|test)_cfg|optim_wrapper|randomness|model\..*test_cfg\.nms',
        Mapping | None,
        0,
        0,
    ),
    (r'work_dir|load_from', str | None, 0, 0),
    (r'resume|\w+_dataloader\.(persistent_workers|pin_memory)', bool, 0, 0),
]


def check_values(cfg: Config) -> None:
    """Refuse a value of the wrong type or range in one line. A whole number written as 4e5 becomes an int."""
    for path, value in effective_settings(cfg).items():
        for pattern, kind, low, high in _RULES:
            if re.fullmatch(pattern, path) and isinstance(value, _PLAIN):  # A script may have put built objects in.
                fitted = conform(path, value, kind)
                if fitted is not None and high:
                    check_range(path, fitted, low, high)
                if type(fitted) is not type(value):
                    cfg.merge_from_dict({path: fitted})
        if path == 'optim_wrapper.optimizer.type' and isinstance(value, str):
            _check_optimizer(value)
        if path.endswith('.nms') and isinstance(value, Mapping) and value.get('type', 'nms') == 'nms':
            # iou_thr is MMCV's old name, which works where it stands alone.
            for key in value.keys() - (set() if 'iou_threshold' in value else {'iou_thr'}):
                check_choice(f'A key of {path}', key, _NMS_KEYS)


def _check_optimizer(name: str) -> None:
    known = [*OPTIMIZERS.module_dict, *(name for child in OPTIMIZERS.children.values() for name in child.module_dict)]
    if name not in known and '.' not in name and (nearest := nearest_name(name, known, 0.8)):
        raise InputError(f'optim_wrapper.optimizer.type={name!r} is not known. Did you mean {nearest!r}?')
