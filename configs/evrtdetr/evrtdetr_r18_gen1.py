# EvRT-DETR on GEN1. Its second stage trains only the memory, on top of the first stage's weights.
_base_ = ['evrtdetr_r18_gen1_frames.py']

load_from = 'work_dirs/evrtdetr_r18_gen1_frames/iter_400000.pth'
model = dict(memory=dict(_delete_=True, type='PeepholeConvLSTM', kernel_size=3), freeze='detector')

train_pipeline = [
    *_base_.geometry,
    *_base_.finish,
    dict(type='ClipRandomErase', prob=0.4, per_frame=True),
    dict(type='PackClipInputs'),
]
train_dataloader = dict(batch_size=8, sampler=dict(mode='mixed'), dataset=dict(clip_length=21, pipeline=train_pipeline))

train_cfg = dict(max_iters=200_000)
param_scheduler = [
    dict(type='LinearLR', start_factor=1 / 20, end_factor=1, by_epoch=False, begin=0, end=1000),
    dict(type='LinearLR', start_factor=1, end_factor=1e-4, by_epoch=False, begin=1000, end=200_000),
]
custom_hooks = []
