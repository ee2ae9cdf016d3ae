"""Our tracker against MMDetection's ``ByteTracker``, on the real tracks of a 1Mpx label file at 20 Hz.

The ids are removed, 15% of the boxes are dropped, and the rest are jittered. Both trackers have their usual settings.
A second table does the same with simulated drones, and adds false detections.
"""

import numpy as np
import torch
from common import SAMPLE, print_table
from mmdet.models.trackers import ByteTracker
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from tracking_drones import TIMES, flights, with_false_boxes

from mmevent import Protocol, make_boxes, read_boxes
from mmevent.evaluation import RecordingResult
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.labels.boxes import concatenate_boxes, corners_of, split_by_time
from mmevent.tracking import track_rows

SEEDS = 3


def spoiled(labels: np.ndarray, jitter: float, has_scores: bool, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    boxes = labels[rng.random(len(labels)) >= 0.15]
    corners = corners_of(boxes) + rng.normal(0, jitter, (len(boxes), 4)) * np.tile(np.c_[boxes['w'], boxes['h']], 2)
    confidences = np.ones(len(boxes))
    if has_scores:
        confidences = rng.uniform(0.5, 1, len(boxes))
    return make_boxes(boxes['t'], corners, boxes['class_id'], confidences)


def ours(boxes: np.ndarray, times: np.ndarray) -> np.ndarray:
    tracked = boxes.copy()
    tracked['track_id'] = track_rows(boxes, True)
    return tracked[tracked['track_id'] > 0]


def theirs(boxes: np.ndarray, times: np.ndarray) -> np.ndarray:
    tracker = ByteTracker(motion=dict(type='KalmanFilter'))
    parts = []
    for number, (time, frame) in enumerate(zip(times, split_by_time(boxes, times))):
        columns = dict(
            bboxes=corners_of(frame), scores=frame['class_confidence'].copy(), labels=frame['class_id'].astype(int)
        )
        instances = InstanceData(**{name: torch.from_numpy(values) for name, values in columns.items()})
        found = tracker.track(DetDataSample(metainfo=dict(frame_id=number), pred_instances=instances)).numpy()
        parts.append(make_boxes(time, found.bboxes, found.labels, found.scores, track_id=found.instances_id + 1))
    return concatenate_boxes(parts)


def scores(labels: np.ndarray, found: np.ndarray, times: np.ndarray) -> list[float]:
    tally = TrackingTally(Protocol(scores_empty_frames=True), 7)
    tally.add(RecordingResult('1mpx', labels, found, times))
    results = tally.scores()
    return [results['HOTA'], results['IDF1'], results['MOTA']]


def compare_on_drones() -> None:
    rows = []
    for slowest, fastest, false_boxes in ((0, 0.3, 2), (0.5, 1, 2), (2, 4, 0), (2, 4, 2)):
        for name, track in (('mmevent', ours), ('MMDetection', theirs)):
            runs = []
            for seed in range(SEEDS):
                labels = flights(slowest, fastest, seed)
                found = with_false_boxes(spoiled(labels, 0.05, True, seed), false_boxes, seed)
                runs.append(scores(labels, track(found, TIMES), TIMES))
            title = f'{slowest} to {fastest} widths and {false_boxes} false boxes a frame'
            rows.append([title, name, *(f'{value:.3f}' for value in np.mean(runs, 0))])
    print_table([f'Simulated drones, mean of {SEEDS} seeds', 'Tracker', 'HOTA', 'IDF1', 'MOTA'], rows)


def compare_on_1mpx() -> None:
    labels = read_boxes(SAMPLE.parents[1] / 'boxes/1mpx_bbox.npy')
    times = np.unique(labels['t'])[::3]
    labels = labels[np.isin(labels['t'], times)]
    rows = [['The labels themselves', '', *(f'{value:.3f}' for value in scores(labels, labels, times))]]
    for jitter, has_scores in ((0.02, False), (0.05, False), (0.05, True), (0.1, False)):
        for name, track in (('mmevent', ours), ('MMDetection', theirs)):
            runs = [
                scores(labels, track(spoiled(labels, jitter, has_scores, seed), times), times) for seed in range(SEEDS)
            ]
            title = f'Jitter of {jitter:.0%} of the size, scores {"from 0.5 to 1" if has_scores else "of 1"}'
            rows.append([title, name, *(f'{value:.3f}' for value in np.mean(runs, 0))])
    print_table([f'Mean of {SEEDS} seeds', 'Tracker', 'HOTA', 'IDF1', 'MOTA'], rows)


if __name__ == '__main__':
    compare_on_1mpx()
    compare_on_drones()
