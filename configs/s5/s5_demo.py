_base_ = ['../rvt/rvt_tiny_demo.py']

model = dict(
    backbone=dict(embed_dim=16, head_dim=16, memory=dict(type='S5')),
    neck=dict(in_channels=[32, 64, 128], out_channels=32),
    bbox_head=dict(in_channels=32, feat_channels=32),
)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
train_cfg = dict(max_iters=1500, val_interval=1500)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, begin=0, end=50),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False, begin=50, end=1500),
]
default_hooks = dict(checkpoint=dict(interval=1500))
