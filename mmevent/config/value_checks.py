"""Checking the values that MMEngine and torch take on trust. Our own classes check theirs when they are built."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mmengine.config import Config
from mmengine.registry import OPTIMIZERS

from mmevent.config.tree import effective_settings
from mmevent.utils.errors import InputError, check_choice, check_range, nearest_name
from mmevent.utils.typecheck import conform

_NMS_KEYS = ('type', 'iou_threshold', 'offset', 'score_threshold', 'max_num', 'class_agnostic', 'split_thr')
_PLAIN_TYPES = (str, int, float, list, tuple, dict, type(None))


class _Rule(NamedTuple):
    """The type of the settings whose path matches a pattern, and their range if they are numbers."""

    pattern: str
    kind: Any
    least: float | None = None
    largest: float = float('inf')


_RULES = [
    _Rule(r'\w+_dataloader(\.dataset|\.sampler)?', Mapping | None),
    _Rule(r'\w+_dataloader\.batch_size', int, 1),
    _Rule(r'\w+_dataloader\.prefetch_factor', int | None, 1),
    _Rule(r'\w+_dataloader\.num_workers', int, 0),
    _Rule(r'\w+_dataloader\.(persistent_workers|pin_memory)', bool),
    _Rule(r'(train|val|test)_cfg', Mapping | None),
    _Rule(r'train_cfg\.val_interval', int, 1),
    _Rule(r'train_cfg\.(max_iters|max_epochs|val_begin)', int, 0),
    _Rule(r'default_hooks\.logger\.interval', int, 1),
    _Rule(r'default_hooks\.checkpoint\.(interval|max_keep_ckpts)', int, -1),
    _Rule(r'randomness', Mapping | None),
    _Rule(r'randomness\.seed', int | None, 0, 2**32 - 1),
    _Rule(r'optim_wrapper', Mapping | None),
    _Rule(r'optim_wrapper\.accumulative_counts', int, 1),
    _Rule(r'optim_wrapper\.clip_grad\.(max_norm|clip_value)', float, 0),
    _Rule(r'optim_wrapper\.optimizer\.weight_decay', float, 0),
    _Rule(r'optim_wrapper\.optimizer\.lr', float | None, 0),
    _Rule(r'model', Mapping | None),
    _Rule(r'model\..*test_cfg\.nms', Mapping | None),
    _Rule(r'model\.(\w+\.)*test_cfg\.(\w+\.)*(score_thr|iou_threshold)', float, 0, 1),
    _Rule(r'model\.(\w+\.)*bbox_head\.num_classes', int, 1),
    _Rule(r'work_dir|load_from', str | None),
    _Rule(r'resume', bool),
]


def check_values(cfg: Config) -> None:
    """Refuse a value of the wrong type or range in one line. A whole number written as 4e5 becomes an int."""
    for path, value in effective_settings(cfg).items():
        if isinstance(value, _PLAIN_TYPES):  # A script may have put built objects in.
            for rule in _RULES:
                if re.fullmatch(rule.pattern, path):
                    _apply_rule(cfg, path, value, rule)
        if path == 'optim_wrapper.optimizer.type' and isinstance(value, str):
            _check_optimizer(value)
        if path.endswith('.nms') and isinstance(value, Mapping) and value.get('type', 'nms') == 'nms':
            _check_nms_keys(path, value)


def _apply_rule(cfg: Config, path: str, value: Any, rule: _Rule) -> None:
    conformed = conform(path, value, rule.kind)
    if conformed is not None and rule.least is not None:
        check_range(path, conformed, rule.least, rule.largest)
    if type(conformed) is not type(value):
        cfg.merge_from_dict({path: conformed})


def _check_nms_keys(path: str, nms: Mapping[str, Any]) -> None:
    for key in nms:
        # iou_thr is MMCV's old name, which works where it stands alone.
        if key != 'iou_thr' or 'iou_threshold' in nms:
            check_choice(f'A key of {path}', key, _NMS_KEYS)


def _check_optimizer(name: str) -> None:
    """Refuse a likely misspelling. Any other name may be registered later, or be imported by its dotted path."""
    known = list(OPTIMIZERS.module_dict)
    for child in OPTIMIZERS.children.values():
        known.extend(child.module_dict)
    if name in known or '.' in name:
        return
    nearest = nearest_name(name, known, 0.8)
    if nearest:
        raise InputError(f'optim_wrapper.optimizer.type={name!r} is not known. Did you mean {nearest!r}?')
