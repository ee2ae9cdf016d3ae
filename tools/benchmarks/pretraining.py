"""ResNet-18 with a memory on real event frames of a walking person: from ImageNet weights, and from random ones.

It trains on one scene and tests on another. It needs ``samples/walking`` in ``$MMEVENT_TEST_DATA``.
"""

import argparse
import tempfile

from common import SAMPLE, describe_machine, print_table

from mmevent.config import load_config
from mmevent.engine import run_test, run_training

LOAD, PACK = dict(type='LoadEventClip'), dict(type='PackClipInputs')
AUGMENTATION = [dict(type='ClipRandomFlip'), dict(type='ClipRandomZoom', zoom_out=(1, 1.5), zoom_in_share=0.5)]


def score_after_training(weights: str | None, steps: int, seed: int, folder: str) -> dict:
    init_cfg = None
    if weights:
        init_cfg = dict(type='Pretrained', checkpoint=weights)
    detector = dict(
        type='YOLOX',
        backbone=dict(
            type='ResNet',
            depth=18,
            out_indices=(1, 2, 3),
            norm_eval=False,
            init_cfg=init_cfg,
        ),
        neck=dict(type='FPN', in_channels=[128, 256, 512], out_channels=48, num_outs=3, norm_cfg=dict(type='BN')),
        bbox_head=dict(
            type='YOLOXHead', num_classes=1, in_channels=48, feat_channels=48, stacked_convs=1, norm_cfg=dict(type='BN')
        ),
        train_cfg=dict(assigner=dict(type='SimOTAAssigner')),
        test_cfg=dict(score_thr=0.01, nms=dict(type='nms', iou_threshold=0.5)),
    )
    preprocessor = dict(type='ClipDataPreprocessor', std=32)
    model = dict(type='DetectorWithMemory', detector=detector, memory='ConvGRU', after='neck', in_channels=1)
    data = dict(layout=dict(_delete_=True, type='coco', grayscale=True), metainfo=None, clip_length=3)
    options = {
        'data_root': str(SAMPLE.parents[1] / 'walking'),
        'work_dir': folder,
        'log_level': 'WARNING',
        'randomness.seed': seed,
        'model': dict(model, data_preprocessor=preprocessor, _delete_=True),
        'train_dataloader': dict(batch_size=4, dataset=dict(data, pipeline=[LOAD, *AUGMENTATION, PACK])),
        'val_dataloader': None,
        'test_dataloader.dataset': dict(data, layout=dict(data['layout']), pipeline=[LOAD, PACK]),
        'train_cfg.max_iters': steps,
        'param_scheduler.1.end': steps,
        'optim_wrapper.optimizer.lr': 1e-3,
    }
    cfg = load_config('convlstm_demo', options)
    run_training(load_config(cfg))
    return run_test(cfg, f'{folder}/iter_{steps}.pth')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--steps', type=int, default=400)
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    rows = []
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        for start in ('timm/resnet18.a1_in1k', None):
            scores = score_after_training(start, args.steps, args.seed, f'{scratch}/{len(rows)}')
            rows.append([start or 'Random weights', f'{scores["event/mAP"]:.3f}', f'{scores["event/mAP_50"]:.3f}'])
    print_table([f'{args.steps} steps, seed {args.seed}', 'mAP', 'mAP_50'], rows)
