"""What the layout 'simulated_coco' costs: a frame's CPU time, its seams, and opening a dataset of COCO's size.

It needs ``samples/coco128`` and ``samples/video`` in ``$MMEVENT_TEST_DATA``.
"""

import argparse
import json
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from common import GEN1, describe_machine, interleaved_medians, print_table
from simulated_people import SAMPLES, pets_labels

from mmevent import ClipIndex, ClipSampler, EventVideoDataset

CLIPS = 24
COCO_PICTURES = 118_287
COCO_BOXES = 860_001
PIPELINE = [
    dict(type='LoadEventClip'),
    dict(type='RenderClip', representation=dict(type='StackedHistogram', bins=10, cutoff=10)),
    dict(type='PackClipInputs'),
]


def open_dataset(root: Path, clip_length: int = 10, **layout: object) -> EventVideoDataset:
    return EventVideoDataset(
        root, layout=dict(layout, type='simulated_coco'), clip_length=clip_length, pipeline=PIPELINE
    )


def clips_of(dataset: EventVideoDataset) -> list[ClipIndex]:
    sampler = iter(ClipSampler(dataset, seed=0))
    return [next(sampler) for _ in range(CLIPS)]


def load_all(dataset: EventVideoDataset, clips: list[ClipIndex]) -> None:
    for clip in clips:
        dataset[clip]


def count_events(dataset: EventVideoDataset, clip: ClipIndex) -> np.ndarray:
    """Count the events in each frame of a clip."""
    recording = dataset.recordings[clip.video].for_clip(clip.seed)
    events = recording.source.load(clip.start, recording.frame_times[clip.start : clip.stop], None)
    return np.diff(events.bounds)[:, 0]


def frame_costs(folder: Path) -> None:
    stills = partial(open_dataset, SAMPLES / 'coco128', ann_file='boxes.json')
    (folder / 'pets.json').write_text(json.dumps(pets_labels()))
    video = partial(open_dataset, SAMPLES / 'video', ann_file=str(folder / 'pets.json'), frame_period=100_000)
    datasets = {
        'Stills, 304x240, clips of 10': stills(),
        'Stills, 304x240, clips of 5': stills(5),
        'Stills, 304x240, clips and blocks of 5': stills(5, block_frames=5),
        'Stills, 640x480, clips of 10': stills(sensor_size=(640, 480)),
        'Video, 304x240, clips of 10': video(),
    }
    clips = {name: clips_of(dataset) for name, dataset in datasets.items()}
    seconds = interleaved_medians({name: partial(load_all, datasets[name], clips[name]) for name in datasets}, 3)
    rows = []
    for name, dataset in datasets.items():
        counts = np.concatenate([count_events(dataset, clip) for clip in clips[name]])
        rows.append([name, 1000 * seconds[name] / len(counts), f'{counts.mean():,.0f}'])
    print_table(['Data', 'CPU ms a frame', 'Events a frame'], rows)

    rows = []
    for name, opener in dict(Stills=stills, Video=video).items():
        totals = []
        for dataset in (opener(), opener(block_frames=20)):
            clips_at_seam = [ClipIndex(seed % len(dataset.recordings), 10, 11, seed=seed) for seed in range(CLIPS)]
            totals.append(sum(count_events(dataset, clip)[0] for clip in clips_at_seam))
        rows.append([name, f'{totals[0] / totals[1]:.3f}'])
    print_table(['Data', "Events in a block's first frame, over those of an unbroken simulation"], rows)


def write_like_coco(root: Path) -> None:
    """Write as many pictures, boxes and outlines as COCO's train2017 has. The pictures are empty files."""
    rng = np.random.default_rng(0)
    images = []
    for number, height in enumerate(rng.integers(300, 640, COCO_PICTURES).tolist()):
        images.append(dict(id=number, file_name=f'{number:012d}.jpg', width=640 - number % 8, height=height))
        (root / images[-1]['file_name']).touch()
    outline = [rng.uniform(0, 300, 50).round(2).tolist()]
    boxes = rng.uniform(5, 140, (COCO_BOXES, 4)).round(2).tolist()
    annotations = []
    for number, image in enumerate(rng.integers(COCO_PICTURES, size=COCO_BOXES).tolist()):
        entry = dict(id=number, image_id=image, category_id=number % 80, iscrowd=0, area=100.5)
        annotations.append(dict(entry, bbox=boxes[number], segmentation=outline))
    categories = [dict(id=number, name=f'thing {number}') for number in range(80)]
    (root / 'all.json').write_text(json.dumps(dict(images=images, annotations=annotations, categories=categories)))


def opening_cost(root: Path) -> None:
    write_like_coco(root)
    start = time.process_time()
    json.loads((root / 'all.json').read_bytes())
    parsed = time.process_time()
    dataset = open_dataset(root, ann_file='all.json', sensor_size=GEN1)
    next(ClipSampler(dataset, mode='mixed', seed=0).batches(8))
    opened = time.process_time()
    megabytes = (root / 'all.json').stat().st_size / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    header = ['MB of JSON', 'CPU s for json.loads alone', 'CPU s to open it and start a sampler', 'Peak GB']
    print_table(header, [[megabytes, parsed - start, opened - parsed, peak]])


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('part', choices=('frames', 'opening'))
    args = parser.parse_args()
    cv2.setNumThreads(0)
    describe_machine()
    with tempfile.TemporaryDirectory() as scratch:
        dict(frames=frame_costs, opening=opening_cost)[args.part](Path(scratch))
