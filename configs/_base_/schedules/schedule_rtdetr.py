# EvRT-DETR's first stage: a constant learning rate, and an average of the weights.
_base_ = ['../../default_runtime.py']

train_cfg = dict(type='ResumableIterLoop', max_iters=400_000, val_interval=10_000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=2e-4, weight_decay=0),
    clip_grad=dict(type='value', clip_value=5.0),
)
custom_hooks = [dict(type='EMAHook', momentum=1e-4, update_buffers=True)]
default_hooks = dict(logger=dict(log_metric_by_epoch=False), checkpoint=dict(by_epoch=False, interval=10_000))
log_processor = dict(by_epoch=False)
sync_bn = 'torch'
