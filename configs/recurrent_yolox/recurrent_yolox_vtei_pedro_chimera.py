# From the tree that ReYOLOv8's converter writes and Chimera reads. Its labels are filtered already.
_base_ = ['recurrent_yolox_vtei_pedro.py']

data_root = 'data/pedro_chimera'
stored = dict(
    data_root=data_root,
    layout=dict(_delete_=True, type='chimera', frame_period=40_000, sensor_size=(346, 260)),
    label_filter=None,
)
train_dataloader = dict(dataset=dict(**stored))
val_dataloader = dict(dataset=dict(**stored))
test_dataloader = dict(dataset=dict(**stored))
del stored
