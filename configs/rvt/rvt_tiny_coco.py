# Pretraining on events that are simulated from COCO's pictures.
_base_ = ['../_base_/models/rvt.py', '../_base_/datasets/simulated_coco.py', '../_base_/schedules/schedule_rvt.py']

model = dict(bbox_head=dict(num_classes=80))
train_dataloader = dict(batch_size=8, batch_sampler=dict(split_over_ranks=True))
