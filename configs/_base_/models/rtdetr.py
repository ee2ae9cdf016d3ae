# RT-DETR at depth 18, without a memory.
model = dict(
    type='DetectorWithMemory',
    detector=dict(
        type='SingleStageDetector',
        backbone=dict(type='ProjectedResNet', depth=18),
        neck=dict(type='HybridEncoder', in_channels=[128, 256, 512], expansion=0.5),
        bbox_head=dict(type='RTDETRHead', num_classes=2, num_layers=3),
        test_cfg=dict(max_per_img=300),
    ),
    memory=None,
    after='neck',
    in_channels=20,
    data_preprocessor=dict(type='ClipDataPreprocessor', pad_size_divisor=32),
    skip_unlabelled=True,
)
