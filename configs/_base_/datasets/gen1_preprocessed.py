# RVT's preprocessed tree, as downloaded. Its labels are filtered already.
_base_ = ['gen1.py']

data_root = 'data/gen1_rvt'
stored = dict(
    data_root=data_root,
    layout=dict(_delete_=True, type='rvt', representation='stacked_histogram_dt=50_nbins=10', sensor_size=(304, 240)),
    label_filter=None,
)
train_dataloader = dict(dataset=dict(**stored))
val_dataloader = dict(dataset=dict(**stored))
test_dataloader = dict(dataset=dict(**stored))
del stored
