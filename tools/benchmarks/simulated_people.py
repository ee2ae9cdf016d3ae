"""A person detector that has seen only simulated events, scored on the nine real samples of PEDRo.

It trains on ``samples/coco128`` and ``samples/video/pets.mp4`` in ``$MMEVENT_TEST_DATA``, from ImageNet's ResNet-18.
Each sample of PEDRo is a single frame, so the model has no memory. Nothing here was chosen by its score on them.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from common import SAMPLE, describe_machine, print_table

from mmevent import read_boxes
from mmevent.config import load_config
from mmevent.engine import run_test, run_training
from mmevent.io.pictures import open_pictures
from mmevent.labels.boxes import corner_overlaps, corners_of, split_by_time

SAMPLES = SAMPLE.parents[1]
PERIOD = 40_000
SIZE = (128, 96)
"""The size of the model's input. It is small, so that a CPU can train it in minutes."""
HELD_OUT = 16
"""So many of COCO's pictures are kept for the score on simulated events."""
CONFIDENT = 0.3
LOAD = dict(type='LoadEventClip')
FLIP = dict(type='ClipRandomFlip')
FINISH = [
    dict(type='RenderClip', representation=dict(type='StackedHistogram', bins=2, cutoff=3)),
    dict(type='PackClipInputs'),
]


def pets_labels() -> dict:
    """Give PETS's labels as COCO-VID."""
    rows = np.loadtxt(SAMPLES / 'video/pets_gt.txt', delimiter=',')
    return dict(
        videos=[dict(id=1, file_name='pets.mp4')],
        images=[dict(id=number, video_id=1, frame_id=number - 1) for number in range(1, int(rows[:, 0].max()) + 1)],
        annotations=[dict(image_id=row[0], track_id=row[1], bbox=row[2:6], category_id=1) for row in rows.tolist()],
        categories=[dict(id=1, name='person')],
    )


def dataset(root: Path, layout: dict, steps: list[dict], **options: object) -> dict:
    pipeline = [LOAD, *steps, *FINISH]
    people = dict(classes=('person',))
    return (
        dict(type='EventVideoDataset', data_root=str(root), layout=layout, pipeline=pipeline, metainfo=people) | options
    )


def coco(steps: list[dict], **options: object) -> dict:
    motion = dict(speed=(15, 100), zoom=(1, 1.6))
    layout = dict(type='simulated_coco', ann_file='boxes.json', sensor_size=SIZE, frame_period=PERIOD, motion=motion)
    only_people = dict(class_map=[0] + [None] * 79, min_side=5)
    layout.update(still_frames=1, block_frames=1)
    return dataset(SAMPLES / 'coco128', layout, steps, label_filter=only_people, **options)


def pets(folder: Path) -> dict:
    """Write the video as pictures, since seeking in it for each single frame would be slow."""
    content = pets_labels()
    content['videos'] = [dict(id=1, name='pets')]
    for image, picture in zip(content['images'], open_pictures(SAMPLES / 'video/pets.mp4')):
        image['file_name'] = f'{image["id"]}.bmp'
        cv2.imwrite(str(folder / image['file_name']), cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY))
    (folder / 'pets.json').write_text(json.dumps(content))
    layout = dict(type='simulated_coco', ann_file='pets.json', sensor_size=(384, 288), block_frames=1)
    layout.update(frame_period=100_000, window=PERIOD)
    zoom = dict(type='ClipRandomZoom', prob=1, zoom_in=(2.2, 4.5), zoom_out=None)
    return dataset(folder, layout, [FLIP, zoom, dict(type='ClipResize', scale=SIZE)], clip_stride=4)


def detector() -> dict:
    weights = dict(type='Pretrained', checkpoint='timm/resnet18.a1_in1k')
    norm = dict(type='BN')
    yolox = dict(
        type='YOLOX',
        backbone=dict(type='ResNet', depth=18, out_indices=(1, 2, 3), norm_eval=False, init_cfg=weights),
        neck=dict(type='FPN', in_channels=[128, 256, 512], out_channels=48, num_outs=3, norm_cfg=norm),
        bbox_head=dict(
            type='YOLOXHead', num_classes=1, in_channels=48, feat_channels=48, stacked_convs=1, norm_cfg=norm
        ),
        train_cfg=dict(assigner=dict(type='SimOTAAssigner')),
        test_cfg=dict(score_thr=0.01, nms=dict(type='nms', iou_threshold=0.5)),
    )
    preprocessor = dict(type='ClipDataPreprocessor', pad_size_divisor=32)
    return dict(type='DetectorWithMemory', detector=yolox, memory=None, in_channels=4, data_preprocessor=preprocessor)


def options_of(folder: Path, steps: int, seed: int) -> dict:
    zoom = dict(type='ClipRandomZoom', prob=0.6, zoom_in=(1, 1.8), zoom_out=(1, 1.3))
    pictures = coco([FLIP, zoom], indices=128 - HELD_OUT)
    parts = [dict(type='RepeatDataset', dataset=pictures, times=6), pets(folder)]
    loader = dict(batch_size=8, sampler=dict(type='DefaultSampler'), dataset=dict(type='ConcatDataset', datasets=parts))
    return {
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'randomness.seed': seed,
        'model': dict(detector(), _delete_=True),
        'train_dataloader': dict(loader, _delete_=True),
        'val_dataloader': None,
        'train_cfg.max_iters': steps,
        'param_scheduler.1.end': steps,
        'optim_wrapper.optimizer.lr': 7e-4,
    }


def count_matches(folder: Path) -> tuple[int, int, int]:
    """Count a run's labels, those that a confident box finds at an IoU of 0.5, and the other confident boxes."""
    labels = found = confident = 0
    for path in (folder / 'labels').glob('*_gt.npy'):
        truth = read_boxes(path)
        boxes = read_boxes(folder / path.name.replace('_gt', '_bbox'))
        boxes = boxes[boxes['class_confidence'] >= CONFIDENT]
        labels += len(truth)
        confident += len(boxes)
        times = np.unique(truth['t'])
        for people, guesses in zip(split_by_time(truth, times), split_by_time(boxes, times)):
            overlaps = corner_overlaps(corners_of(guesses), corners_of(people))
            found += len({row.argmax() for row in overlaps if row.max() >= 0.5})
    return labels, found, confident - found


def all_of_pedro(folder: Path) -> Path:
    """Link the samples of PEDRo's three splits into one."""
    for kind in ('numpy', 'yolo'):
        (folder / kind / 'all').mkdir(parents=True)
        for path in (SAMPLES / 'pedro' / kind).glob('*/*'):
            (folder / kind / 'all' / f'{path.parent.name}_{path.name}').symlink_to(path.absolute())
    return folder


def main(folder: Path, steps: int, seed: int) -> None:
    cfg = load_config('convlstm_demo', options_of(folder, steps, seed))
    start = time.process_time()
    run_training(load_config(cfg))
    print(f'Training took {(time.process_time() - start) / 60:.1f} CPU minutes.')
    shrink = dict(type='ClipResize', scale=SIZE)
    tests = {
        f'Simulated, from {HELD_OUT} other pictures': coco([], indices=-HELD_OUT),
        'Real, from PEDRo': dataset(all_of_pedro(folder / 'pedro'), dict(type='pedro'), [shrink], split='all'),
    }
    rows = []
    for number, (name, data) in enumerate(tests.items()):
        testing = load_config(cfg, {'test_dataloader.dataset': dict(data, test_mode=True, _delete_=True)})
        out = folder / f'test_{number}'
        scores = run_test(testing, folder / f'iter_{steps}.pth', out)
        rows.append([name, scores['event/mAP'], scores['event/mAP_50'], *count_matches(out)])
    print_table(['Events', 'mAP', 'AP50', 'People', f'Found at a score of {CONFIDENT}', 'False boxes'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--steps', type=int, default=1200)
    parser.add_argument('--seed', type=int, default=0)
    args = parser.parse_args()
    cv2.setNumThreads(0)
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), args.steps, args.seed)
