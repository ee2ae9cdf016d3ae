# Prophesee GEN1 from its raw files, with RVT's labels and a frame every 50 ms.
_base_ = ['rvt_recipe.py']

data_root = 'data/gen1'
common = dict(
    data_root=data_root,
    layout=dict(type='prophesee', sensor_size=(304, 240), label_period=250_000, min_label_time=100_000),
    metainfo=dict(classes=('car', 'pedestrian')),
    label_filter=dict(clip_to=(303, 239), min_side=10, min_diagonal=30),
    clip_length=21,
)
train_pipeline = [dict(type='LoadEventClip'), *_base_.augmentation, _base_.render, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(
    dataset=dict(
        common,
        split='train',
        pipeline=train_pipeline,
        clip_stride=1,
        label_filter=dict(common['label_filter'], max_width=273),
    )
)
val_dataloader = dict(dataset=dict(common, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(common, split='test', pipeline=test_pipeline))
val_evaluator = dict(protocol='gen1')
test_evaluator = dict(protocol='gen1')
del common
