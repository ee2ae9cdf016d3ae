# For the published checkpoints. Their code forgets its state at the start of each clip, so this test does too.
_base_ = ['s5_small_1mpx.py']

model = dict(reset_memory='clip')
val_dataloader = dict(sampler=dict(skip_lead_in=True))
test_dataloader = dict(sampler=dict(skip_lead_in=True))
