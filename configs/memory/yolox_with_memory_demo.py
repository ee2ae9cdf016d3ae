# MMDetection's own YOLOX detector, as it is, with a memory after its neck.
_base_ = ['../_base_/datasets/simulated.py', '../_base_/schedules/schedule_demo.py']

batch_norm = dict(type='BN')
model = dict(
    type='DetectorWithMemory',
    memory=dict(type='ConvGRU', kernel_size=3),
    after='neck',
    in_channels=4,
    detector=dict(
        type='YOLOX',
        data_preprocessor=dict(type='DetDataPreprocessor', pad_size_divisor=32),
        backbone=dict(type='CSPDarknet', deepen_factor=0.33, widen_factor=0.125, norm_cfg=batch_norm),
        neck=dict(type='YOLOXPAFPN', in_channels=[32, 64, 128], out_channels=32, num_csp_blocks=1, norm_cfg=batch_norm),
        bbox_head=dict(
            type='YOLOXHead', num_classes=2, in_channels=32, feat_channels=32, stacked_convs=1, norm_cfg=batch_norm
        ),
        train_cfg=dict(assigner=dict(type='SimOTAAssigner', center_radius=2.5)),
        test_cfg=dict(score_thr=0.01, nms=dict(type='nms', iou_threshold=0.5)),
    ),
)
