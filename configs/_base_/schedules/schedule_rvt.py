# RVT's schedule for a total batch of 8. For another, use lr = 2e-4 * sqrt(batch / 8). RVT also trains with --amp.
_base_ = ['../../default_runtime.py']

train_cfg = dict(type='ResumableIterLoop', max_iters=400_000, val_interval=10_000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=2e-4, weight_decay=0),
    clip_grad=dict(type='value', clip_value=1.0),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 20, end_factor=1, by_epoch=False, begin=0, end=2000),
    dict(type='LinearLR', start_factor=1, end_factor=1e-4, by_epoch=False, begin=2000, end=400_000),
]
default_hooks = dict(logger=dict(log_metric_by_epoch=False), checkpoint=dict(by_epoch=False, interval=10_000))
log_processor = dict(by_epoch=False)
