# EvRT-DETR's first stage on GEN1: single frames, and no memory. A frame shows up to 50 ms from after its label.
_base_ = [
    '../_base_/models/rtdetr.py',
    '../_base_/datasets/gen1.py',
    '../_base_/datasets/evrtdetr_recipe.py',
    '../_base_/schedules/schedule_rtdetr.py',
]

model = dict(detector=dict(bbox_head=dict(num_classes=2)))

finish = [
    dict(type='RenderClip', representation=dict(type='OnFirstHistogram', bins=10)),
]
train_pipeline = [*_base_.geometry, dict(type='ClipRandomErase', prob=0.4), *finish, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), *finish, dict(type='PackClipInputs')]
grid = dict(_delete_=True, type='prophesee', sensor_size=(304, 240), frames='grid')
train_dataloader = dict(
    batch_size=32,
    sampler=dict(mode='random'),
    batch_sampler=dict(split_over_ranks=True),
    dataset=dict(layout=dict(grid), clip_length=1, pipeline=train_pipeline),
)
val_dataloader = dict(batch_size=4, dataset=dict(layout=dict(grid), clip_length=21, pipeline=test_pipeline))
test_dataloader = dict(batch_size=4, dataset=dict(layout=dict(grid), clip_length=21, pipeline=test_pipeline))
del grid
