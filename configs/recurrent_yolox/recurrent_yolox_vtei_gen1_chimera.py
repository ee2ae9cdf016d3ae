# From the tree that ReYOLOv8's converter writes and Chimera reads. Its labels are filtered already.
_base_ = ['recurrent_yolox_vtei_gen1.py']

data_root = 'data/gen1_chimera'
stored = dict(
    data_root=data_root,
    layout=dict(_delete_=True, type='chimera', frame_period=50_000, sensor_size=(304, 240)),
    label_filter=None,
)
train_dataloader = dict(dataset=dict(**stored))
val_dataloader = dict(dataset=dict(**stored))
test_dataloader = dict(dataset=dict(**stored))
del stored
