"""Scoring against pycocotools, from boxes in memory to mAP, on simulated boxes."""

import argparse
import io
import time
from contextlib import redirect_stdout

import numpy as np
from common import describe_machine, print_table
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmevent.evaluation import RecordingResult, score
from mmevent.labels.boxes import make_boxes


def simulated(frames: int) -> RecordingResult:
    """Three labels and nine detections a frame."""
    rng = np.random.default_rng(0)
    corners, sizes = rng.uniform(0, 200, (3 * frames, 2)), rng.uniform(15, 120, (3 * frames, 2))
    labels = make_boxes(
        np.arange(frames).repeat(3), np.hstack([corners, corners + sizes]), rng.integers(2, size=len(sizes))
    )
    found = labels.repeat(3)
    for field in 'xywh':
        found[field] += rng.uniform(-9, 9, len(found))
    found['class_confidence'] = rng.random(len(found))
    return RecordingResult('a', labels, found, np.arange(frames))


def pycocotools_map(result: RecordingResult) -> float:
    def dataset(boxes: np.ndarray) -> COCO:
        coco = COCO()
        coco.dataset['images'] = [dict(id=time) for time in result.label_times.tolist()]
        coco.dataset['categories'] = [dict(id=number) for number in np.unique(result.labels['class_id']).tolist()]
        coco.dataset['annotations'] = [
            dict(id=number, image_id=t, bbox=[x, y, w, h], area=w * h, category_id=kind, score=confidence, iscrowd=0)
            for number, (t, x, y, w, h, kind, _, confidence) in enumerate(boxes.tolist(), 1)
        ]
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(dataset(result.labels), dataset(result.detections), 'bbox')
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--frames', type=int, default=100_000)
    boxes = simulated(parser.parse_args().frames)
    rows = []
    describe_machine()
    for name, scorer in dict(mmevent=lambda result: score([result], 'ab')['mAP'], pycocotools=pycocotools_map).items():
        start = time.perf_counter()
        value = scorer(boxes)
        rows.append([name, time.perf_counter() - start, f'{value:.6f}'])
    print_table([f'{len(boxes.label_times):,} frames', 'Seconds', 'mAP'], rows)
