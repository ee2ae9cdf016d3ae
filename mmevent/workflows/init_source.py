"""The text of the config that ``mmevent init`` writes."""

from pathlib import Path
from typing import Any

from mmevent.config.source_text import as_source
from mmevent.workflows.init_base import Base
from mmevent.workflows.init_validation import Validation

_SCHEDULE = """
steps = {steps}
train_cfg = dict(_delete_=True, type='ResumableIterLoop', max_iters=steps, val_interval={interval})
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, end=steps // 20 + 2),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False, end=steps),
]
default_hooks = dict(
    logger=dict(type='LoggerHook', log_metric_by_epoch=False),
    checkpoint=dict(by_epoch=False, interval=train_cfg['val_interval'], save_best={best!r}),
)
log_processor = dict(by_epoch=False)
"""


def config_source(
    base: Base, weights: Path | None, setup: dict[str, Any], others: dict[str, Any], steps: int, validation: Validation
) -> str:
    """Write the config. ``others`` are its top-level settings beside ``setup``."""
    load_from = None
    if weights:
        load_from = str(weights.absolute())
    lines = [f'_base_ = [{as_source(base.name)}]', '', f'load_from = {as_source(load_from)}', 'setup = dict(']
    for key, value in setup.items():
        lines.append(f'    {key}={as_source(value, 4)},')
    lines.append(')')
    lines += [f'# {remark}' for remark in validation.remarks()]
    for key, value in others.items():
        lines.append(f'{key} = {as_source(value)}')
    interval = 'steps // 5' if steps >= 100 else 'steps'
    best = None if validation.unscorable else 'event/mAP'
    lines.append(_SCHEDULE.format(steps=steps, interval=interval, best=best))
    return '\n'.join(lines)
