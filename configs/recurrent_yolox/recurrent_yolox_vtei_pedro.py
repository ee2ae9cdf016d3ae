# A light recurrent YOLOX on ReYOLOv8's data recipe. It is not ReYOLOv8's network, loss or optimiser.
_base_ = ['../_base_/models/recurrent_yolox.py', '../_base_/datasets/pedro.py', '../_base_/schedules/schedule_50e.py']

model = dict(bbox_head=dict(num_classes=1), skip_unlabelled=True)

vtei = dict(type='RenderClip', representation=dict(type='VTEI', bins=5))
train_pipeline = [
    dict(type='LoadEventClip'),
    dict(type='ClipRandomFlip', prob=0.5),
    dict(type='EventPolaritySuppression', prob=0.125, positive_share=0.25),
    dict(type='ClipRandomZoom', prob=0.2, zoom_in=None, zoom_out=(1, 1.2)),
    vtei,
    dict(type='PackClipInputs'),
]
test_pipeline = [dict(type='LoadEventClip'), vtei, dict(type='PackClipInputs')]
train_dataloader = dict(
    sampler=dict(mode='random'), dataset=dict(clip_length=5, clip_stride=5, pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(clip_length=5, pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(clip_length=5, pipeline=test_pipeline))
del vtei
