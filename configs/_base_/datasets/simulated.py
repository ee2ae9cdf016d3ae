# The demo's simulated recordings. `mmevent demo` writes them.
_base_ = ['loaders.py']

data_root = 'work_dirs/demo/data'
common = dict(
    data_root=data_root,
    layout=dict(type='prophesee', sensor_size=(128, 96)),
    metainfo=dict(classes=('box', 'ball')),
    clip_length=4,
)
render = dict(type='RenderClip', representation=dict(type='StackedHistogram', bins=2, cutoff=10))
train_pipeline = [
    dict(type='LoadEventClip'),
    dict(type='ClipRandomFlip', prob=0.5),
    dict(type='ClipRandomFlip', prob=0.5, direction='vertical'),
    render,
    dict(type='PackClipInputs'),
]
test_pipeline = [dict(type='LoadEventClip'), render, dict(type='PackClipInputs')]

train_dataloader = dict(
    batch_size=6, num_workers=0, persistent_workers=False, dataset=dict(common, split='train', pipeline=train_pipeline)
)
val_dataloader = dict(
    batch_size=6, num_workers=0, persistent_workers=False, dataset=dict(common, split='val', pipeline=test_pipeline)
)
test_dataloader = dict(
    batch_size=6, num_workers=0, persistent_workers=False, dataset=dict(common, split='test', pipeline=test_pipeline)
)
del common
