# RVT-small with S5 in place of each LSTM. Its authors train in 32 bits.
_base_ = ['../rvt/rvt_small_gen1.py']

model = dict(backbone=dict(memory=dict(type='S5')))
