# With frames that end at their label, as those of the other models do.
_base_ = ['evrtdetr_r50_1mpx.py']

train_dataloader = dict(dataset=dict(layout=dict(frames='causal')))
val_dataloader = dict(dataset=dict(layout=dict(frames='causal')))
test_dataloader = dict(dataset=dict(layout=dict(frames='causal')))
