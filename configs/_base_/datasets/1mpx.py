# Prophesee 1Mpx from its raw files, with RVT's frames and labels: half resolution, three classes, scored at 10 Hz.
_base_ = ['rvt_recipe.py']

data_root = 'data/1mpx'
common = dict(
    data_root=data_root,
    layout=dict(
        type='prophesee', sensor_size=(1280, 720), label_period=100_000, min_label_time=100_000, min_frame_time=50_001
    ),
    metainfo=dict(classes=('pedestrian', 'two-wheeler', 'car')),
    label_filter=dict(class_map=[0, 1, 2, None, None, None, None], clip_to=(1279, 719), min_side=5),
    clip_length=5,
)
fit = [dict(type='ClipResize', scale=(640, 360))]
train_pipeline = [dict(type='LoadEventClip'), *fit, *_base_.augmentation, _base_.render, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), *fit, _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(
    dataset=dict(
        common,
        split='train',
        pipeline=train_pipeline,
        clip_stride=1,
        label_filter=dict(common['label_filter'], max_width=1152),
    )
)
val_dataloader = dict(dataset=dict(common, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(common, split='test', pipeline=test_pipeline))
val_evaluator = dict(protocol='1mpx_half')
test_evaluator = dict(protocol='1mpx_half')
del common, fit
