"""Peak memory of scoring simulated detections, 900 a frame in 3 classes, through the metric and through ``score``."""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from common import describe_machine, print_table
from scoring import pycocotools_map

from mmevent import EventDetMetric
from mmevent.evaluation import RecordingResult, score
from mmevent.labels.boxes import corners_of, make_boxes

CLASSES = ('a', 'b', 'c')
LABELS = 6  # In each frame.
COPIES = 150  # The detections of each label.
RECORDING_FRAMES = 200


def recordings(frames: int) -> Iterator[RecordingResult]:
    for number in range(frames // RECORDING_FRAMES):
        rng = np.random.default_rng(number)
        times = np.arange(RECORDING_FRAMES)
        corners = rng.uniform(0, 600, (LABELS * len(times), 2))
        sizes = rng.uniform(15, 120, (LABELS * len(times), 2))
        labels = make_boxes(times.repeat(LABELS), np.hstack([corners, corners + sizes]), np.arange(len(sizes)) % 3)
        found = labels.repeat(COPIES)
        misses = rng.exponential(60, len(found))
        found['x'] += misses
        found['class_confidence'] = np.exp(-misses / 20) * rng.uniform(0.5, 1, len(found))
        yield RecordingResult(f'{number:05d}', labels, found, times)


def through_score(frames: int) -> float:
    return score(recordings(frames), CLASSES)['mAP']


def through_the_metric(frames: int) -> float:
    metric = EventDetMetric()
    dataset = dict(name='', split='', classes=CLASSES, labelled_frames=frames, label_filter={}, label_time_unit=None)
    for number, result in enumerate(recordings(frames)):
        found, times = result.detections, result.label_times
        columns = dict(bboxes=corners_of(found), scores=found['class_confidence'], frame_inds=found['t'])
        predictions = {name: torch.tensor(values.copy()) for name, values in columns.items()}
        predictions['labels'] = torch.tensor(found['class_id'].astype(np.int64))
        video = dict(dataset=dataset, video=number, video_name=result.name, ori_shape=(720, 720), start_time=0)
        clip = dict(start=0, stop=len(times), frame_times=times, labelled=times >= 0, sensor_boxes=result.labels)
        metric.process(None, [dict(video, **clip, pred_instances=predictions)])
    return metric.evaluate(0)['event/mAP']


def measured(route: Callable[[int], float], frames: int) -> list[object]:
    start = time.perf_counter()
    value = route(frames)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return [route.__name__.replace('_', ' '), time.perf_counter() - start, peak, f'{value:.6f}']


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--frames', type=int, default=100_000)
    frames = parser.parse_args().frames
    describe_machine()
    with multiprocessing.get_context('spawn').Pool(1, maxtasksperchild=1) as pool:  # A fresh peak for each.
        rows = [pool.apply(measured, (route, frames)) for route in (through_score, through_the_metric)]
    print_table([f'{frames:,} frames', 'Seconds', 'Peak GB, imports included', 'mAP'], rows)
    first = next(recordings(RECORDING_FRAMES))
    print(f'\nThe first recording: mAP {score([first], CLASSES)["mAP"]:.9f}; pycocotools {pycocotools_map(first):.9f}')
