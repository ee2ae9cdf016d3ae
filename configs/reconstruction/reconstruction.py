# The network behind `--show reconstruction`, on generated scenes. `make reconstruction-weights` trains it.
_base_ = ['../_base_/datasets/loaders.py', '../default_runtime.py']

model = dict(type='Reconstructor', bins=4, widths=(24, 32, 64))

pipeline = [
    dict(type='LoadEventClip'),
    dict(type='LoadTargetPictures'),
    dict(type='RenderClip', representation=dict(type='StackedHistogram', bins=4)),
    dict(type='PackClipInputs'),
]
# The scenes' contrast varies far more than these thresholds, which comes to the same for the events.
layout = dict(type='generated_scenes', sensor=dict(thresholds=(0.18, 0.36), log_offset=5))
common = dict(data_root='.', clip_length=6, pipeline=pipeline)
in_process = dict(num_workers=0, persistent_workers=False, pin_memory=False)
held_out = dict(common, layout=dict(layout, scenes=16, frames=24, sensor_size=(128, 96)))

train_dataloader = dict(in_process, batch_size=5, sampler=dict(random_share=0.6), dataset=dict(common, layout=layout))
val_dataloader = dict(in_process, batch_size=4, dataset=held_out)
test_dataloader = dict(in_process, batch_size=4, dataset=held_out)
val_evaluator = dict(_delete_=True, type='ReconstructionMetric')
test_evaluator = dict(_delete_=True, type='ReconstructionMetric')
del pipeline, layout, common, in_process, held_out

train_cfg = dict(type='ResumableIterLoop', max_iters=4000, val_interval=2000)
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='ConvMuon', lr=7e-3, weight_decay=0.03),
    clip_grad=dict(max_norm=2),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.1, by_epoch=False, begin=0, end=40),
    dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False, begin=40, end=4000),
]
default_hooks = dict(logger=dict(log_metric_by_epoch=False), checkpoint=dict(by_epoch=False, interval=500))
log_processor = dict(by_epoch=False, window_size=50)
