# A DAVIS346's events and grey pictures: <split>/<name>.aedat4 beside <name>_bbox.npy.
# `mmevent init DATA --from fusion_davis` sets the classes, the sensor's size and the frames' period for your data.
_base_ = ['../_base_/models/fusion_yolox.py', '../_base_/datasets/rvt_recipe.py', '../_base_/schedules/schedule_50e.py']

data_root = 'data/davis'
common = dict(
    data_root=data_root,
    layout=dict(type='prophesee', frame_period=40_000, sensor_size=(346, 260)),
    metainfo=dict(classes=('car', 'pedestrian')),
    clip_length=10,
)
train_pipeline = [
    dict(type='LoadEventClip'),
    dict(type='LoadPictures', delay_prob=0.3, absent_prob=0.15, outage_prob=0.1),
    *_base_.augmentation,
    _base_.render,
    dict(type='PackClipInputs'),
]
test_pipeline = [dict(type='LoadEventClip'), dict(type='LoadPictures'), _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(dataset=dict(common, split='train', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(common, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(common, split='test', pipeline=test_pipeline))
del common
