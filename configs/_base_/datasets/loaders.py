# What all datasets share. Each worker keeps two batches ready, which is torch's default prefetch_factor.
train_dataloader = dict(
    batch_size=8,
    num_workers=6,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='ClipSampler', mode='mixed'),
    batch_sampler=dict(type='LaneBatchSampler'),
    dataset=dict(type='EventVideoDataset', split='train'),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='VideoSampler'),
    batch_sampler=dict(type='LaneBatchSampler'),
    dataset=dict(type='EventVideoDataset', split='val', test_mode=True),
)
test_dataloader = dict(
    batch_size=8,
    num_workers=2,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='VideoSampler'),
    batch_sampler=dict(type='LaneBatchSampler'),
    dataset=dict(type='EventVideoDataset', split='test', test_mode=True),
)
val_evaluator = dict(type='EventDetMetric', protocol='coco')
test_evaluator = dict(type='EventDetMetric', protocol='coco')
