# A small EvRT-DETR. It is trained in one stage, with its memory.
_base_ = ['../_base_/models/rtdetr.py', '../_base_/datasets/simulated.py', '../_base_/schedules/schedule_demo.py']

model = dict(
    detector=dict(
        backbone=dict(base_channels=8),
        neck=dict(in_channels=[16, 32, 64], channels=32, num_blocks=1, num_heads=2, mlp_channels=64),
        bbox_head=dict(
            in_channels=[32, 32, 32],
            channels=32,
            num_layers=2,
            num_queries=20,
            num_heads=2,
            mlp_channels=64,
            num_denoising=9,
        ),
        test_cfg=dict(max_per_img=20),
    ),
    memory=dict(_delete_=True, type='PeepholeConvLSTM', kernel_size=3),
    in_channels=4,
)
optim_wrapper = dict(optimizer=dict(lr=3e-3), clip_grad=dict(max_norm=1))
train_cfg = dict(max_iters=1500, val_interval=1500)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.05, by_epoch=False, begin=0, end=50),
    dict(type='CosineAnnealingLR', eta_min_ratio=0.01, by_epoch=False, begin=50, end=1500),
]
default_hooks = dict(checkpoint=dict(interval=1500))
