# DSEC-Det's events and its colour pictures in the event camera's view, which are the download images/left/distorted.
_base_ = ['../_base_/models/fusion_yolox.py', '../_base_/datasets/dsec_det.py', '../_base_/schedules/schedule_50e.py']

model = dict(backbone=dict(in_channels=24, picture_channels=4), bbox_head=dict(num_classes=2))

pictures = dict(type='LoadPictures', colour=True)
faulty_pictures = dict(pictures, delay_prob=0.3, absent_prob=0.15, outage_prob=0.1)
train_pipeline = [_base_.train_pipeline[0], faulty_pictures, *_base_.train_pipeline[1:]]
test_pipeline = [_base_.test_pipeline[0], pictures, *_base_.test_pipeline[1:]]

train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(dataset=dict(pipeline=test_pipeline))
del pictures, faulty_pictures
