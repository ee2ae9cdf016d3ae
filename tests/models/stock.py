"""Small versions of MMDetection's own detectors, for RGB frames."""

from mmengine.config import ConfigDict

from mmevent.config import load_config

NMS = dict(nms_pre=100, min_bbox_size=0, score_thr=0.0, nms=dict(type='nms', iou_threshold=0.5), max_per_img=20)
HUNGARIAN = dict(
    assigner=dict(
        type='HungarianAssigner',
        match_costs=[dict(type='BBoxL1Cost', weight=5.0, box_format='xywh'), dict(type='IoUCost', iou_mode='giou')],
    )
)


def _resnet(*out_indices):
    return dict(type='ResNet', depth=18, base_channels=8, out_indices=out_indices, norm_eval=False)


def _layer(width, **attention):
    return dict(attention, ffn_cfg=dict(embed_dims=width, feedforward_channels=32))


def _rtmdet():
    cfg = load_config('rtmdet_gru_demo').model
    return dict(
        type='RTMDet',
        backbone=cfg.backbone.backbone,
        neck=cfg.neck,
        bbox_head=cfg.bbox_head,
        train_cfg=cfg.train_cfg,
        test_cfg=NMS,
    )


def stock_detector(name):
    attention, deformable = dict(embed_dims=32, num_heads=2, batch_first=True), dict(embed_dims=256, num_levels=2)
    detectors = dict(
        YOLOX=lambda: dict(
            load_config('yolox_with_memory_demo').model.detector, test_cfg=dict(score_thr=0.0, nms=NMS['nms'])
        ),
        RTMDet=_rtmdet,
        FCOS=lambda: dict(
            type='FCOS',
            backbone=_resnet(1, 2, 3),
            neck=dict(type='FPN', in_channels=[16, 32, 64], out_channels=32, num_outs=3),
            bbox_head=dict(
                type='FCOSHead',
                num_classes=2,
                in_channels=32,
                feat_channels=32,
                stacked_convs=1,
                strides=[8, 16, 32],
                regress_ranges=((-1, 32), (32, 64), (64, 1e8)),
            ),
            test_cfg=NMS,
        ),
        CenterNet=lambda: dict(
            type='CenterNet',
            backbone=_resnet(3),
            neck=dict(
                type='CTResNetNeck',
                in_channels=64,
                num_deconv_filters=(32, 16, 16),
                num_deconv_kernels=(4, 4, 4),
                use_dcn=False,
            ),
            bbox_head=dict(type='CenterNetHead', num_classes=2, in_channels=16, feat_channels=16),
            test_cfg=dict(topk=20, local_maximum_kernel=3, max_per_img=20),
        ),
        DETR=lambda: dict(
            type='DETR',
            num_queries=10,
            backbone=_resnet(3),
            neck=dict(type='ChannelMapper', in_channels=[64], kernel_size=1, out_channels=32, act_cfg=None),
            encoder=dict(num_layers=1, layer_cfg=_layer(32, self_attn_cfg=attention)),
            decoder=dict(
                num_layers=1,
                layer_cfg=_layer(32, self_attn_cfg=attention, cross_attn_cfg=attention),
                return_intermediate=True,
            ),
            positional_encoding=dict(num_feats=16, normalize=True),
            bbox_head=dict(type='DETRHead', num_classes=2, embed_dims=32, loss_cls=dict(type='CrossEntropyLoss')),
            train_cfg=HUNGARIAN,
            test_cfg=dict(max_per_img=10),
        ),
        DINO=lambda: dict(
            type='DINO',
            num_queries=10,
            num_feature_levels=2,
            with_box_refine=True,
            as_two_stage=True,
            backbone=_resnet(2, 3),
            neck=dict(type='ChannelMapper', in_channels=[32, 64], kernel_size=1, out_channels=256, act_cfg=None),
            encoder=dict(num_layers=1, layer_cfg=_layer(256, self_attn_cfg=deformable)),
            decoder=dict(
                num_layers=1,
                return_intermediate=True,
                layer_cfg=_layer(256, self_attn_cfg=dict(embed_dims=256, num_heads=8), cross_attn_cfg=deformable),
                post_norm_cfg=None,
            ),
            positional_encoding=dict(num_feats=128, normalize=True),
            bbox_head=dict(type='DINOHead', num_classes=2, loss_cls=dict(type='FocalLoss', use_sigmoid=True)),
            dn_cfg=dict(group_cfg=dict(dynamic=True, num_groups=None, num_dn_queries=10)),
            train_cfg=HUNGARIAN,
            test_cfg=dict(max_per_img=10),
        ),
        FasterRCNN=_faster_rcnn,
    )
    preprocessor = dict(type='DetDataPreprocessor', pad_size_divisor=32)
    return ConfigDict(detectors[name](), data_preprocessor=preprocessor)


def _faster_rcnn():
    from tests.test_drop_in import FASTER_RCNN

    detector = {key: value for key, value in FASTER_RCNN.items() if key != '_delete_'}
    return dict(detector, backbone=dict(_resnet(1), base_channels=16))
