default_scope = 'mmdet'
# A config that sets custom_imports replaces this list, so it must name mmevent again.
custom_imports = dict(imports=['mmevent'])

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=50),
    checkpoint=dict(type='ResumableCheckpointHook', interval=1, max_keep_ckpts=3),
    divergence=dict(type='DivergenceHook'),
    setup=dict(type='CheckSetupHook'),
    buffers=dict(type='BroadcastBuffersHook'),
    visualization=dict(type='ClipVisualizationHook'),
)
env_cfg = dict(
    cudnn_benchmark=False,
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0),
    # A rank that finishes its videos early waits for the others, which can take longer than NCCL's ten minutes.
    dist_cfg=dict(backend='nccl', timeout=7200),
)
visualizer = dict(type='Visualizer', name='visualizer', vis_backends=[dict(type='LocalVisBackend')])
randomness = dict(seed=0)
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
log_level = 'INFO'
load_from = None
resume = False
