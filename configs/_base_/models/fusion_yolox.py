# The ConvLSTM model with a branch for grey pictures: 20 channels of events, the picture and its freshness.
_base_ = ['convlstm_yolox.py']

model = dict(backbone=dict(type='FusionBackbone', in_channels=22, picture_channels=2), skip_unlabelled=True)
