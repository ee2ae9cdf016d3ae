# COCO 2017 through a simulated sensor of GEN1's size. Each training clip draws a new sensor and a new camera path.
_base_ = ['rvt_recipe.py']

data_root = 'data/coco'
common = dict(
    data_root=data_root,
    layout=dict(type='simulated_coco', sensor_size=(304, 240)),
    label_filter=dict(min_side=4),
    clip_length=10,
)
train_pipeline = [dict(type='LoadEventClip'), *_base_.augmentation, _base_.render, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(num_workers=8, dataset=dict(common, split='train2017', pipeline=train_pipeline))
val_dataloader = dict(num_workers=8, dataset=dict(common, split='val2017', pipeline=test_pipeline))
test_dataloader = dict(num_workers=8, dataset=dict(common, split='val2017', pipeline=test_pipeline))
del common
