# DSEC-Det with DAGr's crop and classes: the top 430 rows at half resolution, with buses and trucks as cars.
# Every frame is scored. DAGr leaves some out, as the protocol 'dsec_dagr' does.
# The files number pedestrian, rider, car, bus, truck, bicycle, motorcycle and train.
_base_ = ['rvt_recipe.py']

data_root = 'data/dsec_det'
common = dict(
    data_root=data_root,
    layout=dict(type='dsec'),
    metainfo=dict(classes=('car', 'pedestrian')),
    label_filter=dict(class_map=[1, None, 0, 0, 0, None, None, None], clip_to=(640, 430), min_side=20, min_diagonal=30),
    clip_length=10,
)
fit = [dict(type='ClipCrop', size=(640, 430), position=(0, 0)), dict(type='ClipResize', scale=(320, 215))]
train_pipeline = [dict(type='LoadEventClip'), *fit, *_base_.augmentation, _base_.render, dict(type='PackClipInputs')]
test_pipeline = [dict(type='LoadEventClip'), *fit, _base_.render, dict(type='PackClipInputs')]

train_dataloader = dict(dataset=dict(common, split='train', pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(common, split='val', pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(common, split='test', pipeline=test_pipeline))
del common, fit
