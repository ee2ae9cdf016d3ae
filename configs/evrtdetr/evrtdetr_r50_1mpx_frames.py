_base_ = ['evrtdetr_r18_1mpx_frames.py']

model = dict(
    detector=dict(
        backbone=dict(depth=50), neck=dict(in_channels=[512, 1024, 2048], expansion=1.0), bbox_head=dict(num_layers=6)
    )
)
