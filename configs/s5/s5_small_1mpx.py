# RVT-small with S5 in place of each LSTM. Its authors train in 32 bits.
_base_ = ['../rvt/rvt_small_1mpx.py']

model = dict(backbone=dict(memory=dict(type='S5')))
optim_wrapper = dict(optimizer=dict(lr=2.45e-4))
train_dataloader = dict(batch_size=12, dataset=dict(clip_length=10))
val_dataloader = dict(dataset=dict(clip_length=10))
test_dataloader = dict(dataset=dict(clip_length=10))
