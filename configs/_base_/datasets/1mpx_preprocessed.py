# RVT's preprocessed tree, as downloaded. Its labels are filtered already.
_base_ = ['1mpx.py']

data_root = 'data/1mpx_rvt'
stored = dict(
    data_root=data_root,
    layout=dict(_delete_=True, type='rvt', representation='stacked_histogram_dt=50_nbins=10', sensor_size=(1280, 720)),
    label_filter=None,
)
train_dataloader = dict(dataset=dict(**stored))
val_dataloader = dict(dataset=dict(**stored))
test_dataloader = dict(dataset=dict(**stored))
del stored
