# PEDRo from its arrays, with YOLO or XML labels.
_base_ = ['rvt_recipe.py']

data_root = 'data/pedro'
common = dict(
    data_root=data_root,
    layout=dict(type='pedro'),
    metainfo=dict(classes=('person',)),
    clip_length=5,
)
train_pipeline = [dict(type='LoadEventClip'), *_base_.augmentation, _base_.render, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(dataset=dict(common, split='train', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(common, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(common, split='test', pipeline=test_pipeline))
del common
