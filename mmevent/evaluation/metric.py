"""The metric that scores detections in MMEngine's Runner."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import METRICS
from mmengine.logging import print_log

from mmevent.evaluation.clip_metric import ClipMetric
from mmevent.evaluation.matching import best_rows
from mmevent.evaluation.parts import Part, table_of_parts
from mmevent.evaluation.protocols import ProtocolConfig, get_protocol, is_finite
from mmevent.evaluation.saved_runs import save_run
from mmevent.evaluation.scoring import RecordingResult, score
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.labels.boxes import BOX_DTYPE, concatenate_boxes, make_boxes
from mmevent.labels.model_labels import SCORING_WARNING, joined_words
from mmevent.representations.geometry import map_corners
from mmevent.tracking.tracker import TrackerConfig, build_tracker, track_rows
from mmevent.utils.errors import InputError, check_range, warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import OutputGuard
from mmevent.utils.typecheck import checked

NEEDS_BOXES = 'EventDetMetric scores boxes, and this model gives none. Set the evaluator to a ClipMetric of your own.'
_CONFIDENCE = 'tracking_confidence'
"""The extra field of a detection's row that the tracker reads in place of its score."""


class _ClipBoxes(NamedTuple):
    """The labels and detections of one clip, with what scoring must know of its recording."""

    dataset: str
    size: tuple[int, int]
    start_time: int
    label_times: np.ndarray
    labels: np.ndarray
    detections: np.ndarray


@METRICS.register_module()
@checked
class EventDetMetric(ClipMetric):
    """COCO AP over labelled frames, computed once from the results of all ranks.

    It scores the clips of our detectors and the frames of any stock detector, and refuses a run in which a
    labelled frame is missing or repeated.

    Args:
        protocol: A registered name, or a dict of ``Protocol``'s arguments, such as ``dict(type='gen1', skip=0)``.
            The parts of a ``ConcatEventDataset`` may have their own: ``dict(type='coco', parts=dict(street='gen1'))``.
        time_tolerance: See ``score``.
        out_dir: Save the detections here, as one ``_bbox.npy`` for each recording.
        collect_device: With 'cpu', ranks hand in their results over gloo, which needs no room on a GPU.
        prefix: What goes before the name of each score. The default is 'event'.
        tracker: True, or a tracker's config, to give the detections ids, and to add HOTA, IDF1 and MOTA.

    Attributes:
        provenance: What is tested, such as the checkpoint's name. If set, it and the split are given with the scores.
        guard: Decides which files in ``out_dir`` may be replaced.

    Example:
        >>> test_evaluator = dict(type='EventDetMetric', protocol='gen1', tracker=True)
    """

    needs_unlabelled_frames = False
    results: list[_ClipBoxes]

    def __init__(
        self,
        protocol: ProtocolConfig = 'coco',
        time_tolerance: int = 0,
        out_dir: str | None = None,
        collect_device: str = 'gpu',
        prefix: str | None = None,
        tracker: TrackerConfig | None = None,
    ) -> None:
        super().__init__(collect_device, prefix)
        self._rules = get_protocol(protocol)
        check_range('time_tolerance', time_tolerance, 0)
        self.protocol = protocol
        self.time_tolerance = time_tolerance
        self.out_dir = out_dir
        self.tracker = tracker
        self._least_tracked_score = np.inf
        if tracker:
            self._least_tracked_score = build_tracker(tracker).low_score
        self.provenance: dict[str, Any] = {}
        self.guard = OutputGuard('test')
        self._questioned_datasets: set[str] = set()

    @property
    def reads_all_frames(self) -> bool:
        return bool(self.needs_unlabelled_frames or self.tracker or self.time_tolerance or self.out_dir)

    def clip_result(self, sample: dict[str, Any]) -> _ClipBoxes:
        """Give the clip's labels and detections as box rows, in the sensor's pixels."""
        if 'pred_instances' not in sample:
            raise InputError(NEEDS_BOXES)
        if sample.get('skipped_unlabelled') and (self.tracker or self.time_tolerance):
            setting = 'A tracker' if self.tracker else 'time_tolerance'
            raise InputError(f'{setting} needs the detections of all frames. Set model.skip_unlabelled=False.')
        label_times = sample['frame_times'][sample['labelled']]
        detections = _detections(sample, with_confidences=bool(self.tracker))
        if self.out_dir is None:
            detections = self._worth_keeping(detections, label_times, sample)
        return _ClipBoxes(
            dataset=sample['dataset']['name'],
            size=sample['ori_shape'][::-1],
            start_time=sample['start_time'],
            label_times=label_times,
            labels=sample['sensor_boxes'],
            detections=detections,
        )

    def score_recordings(self, results: dict[str, list[_ClipBoxes]]) -> dict[str, Any]:
        """Track the detections if there is a tracker, save them if there is an ``out_dir``, and score them."""
        recordings = [self._join(name, clips) for name, clips in results.items()]
        classes = max((dataset['classes'] for dataset in self._datasets.values()), key=len, default=())
        provenance = self._full_provenance()
        if self.out_dir is not None:
            sources = {name: self._source(clips[0]) for name, clips in results.items()}
            save_run(Path(self.out_dir), recordings, classes, sources, provenance, self.guard, self.protocol)
        if not any(len(recording.label_times) for recording in recordings):
            print_log('No frame is labelled, so there is no score.', 'current', logging.WARNING)
            return {}
        self._question_labels()
        return self._scores(recordings, classes) | provenance

    def _scores_of_parts(self, results_of: dict[Any, list[Any]]) -> dict[str, Any]:
        """Give none, since ``score`` matches each recording once, for its part and for all."""
        return {}

    def _question_labels(self) -> None:
        """Warn of each model-labelled dataset, but not again at every validation."""
        for name, dataset in self._datasets.items():
            if dataset.get('labels') and name not in self._questioned_datasets:
                self._questioned_datasets.add(name)
                warn(SCORING_WARNING.format(place=name, words=dataset['labels']))

    def _worth_keeping(self, detections: np.ndarray, label_times: np.ndarray, sample: dict[str, Any]) -> np.ndarray:
        """Keep the detections that COCO or the tracker will look at, and those that the ledger must hear of."""
        rules = self._rules.of_part(sample['dataset'].get('part'))
        _, is_scored = rules.judge(detections, sample['start_time'], are_labels=False)
        if not self.time_tolerance:
            is_scored = is_scored & np.isin(detections['t'], label_times)
        scored = np.flatnonzero(is_scored)
        keep = ~is_finite(detections, are_labels=False)
        keep[scored[best_rows(detections.take(scored), detections['t'][scored])]] = True
        if self.tracker:
            keep |= detections[_CONFIDENCE] >= self._least_tracked_score
        return detections.compress(keep)

    def _join(self, name: str, clips: list[_ClipBoxes]) -> RecordingResult:
        labels = concatenate_boxes([clip.labels for clip in clips])
        detections = concatenate_boxes([clip.detections for clip in clips])
        label_times = np.concatenate([clip.label_times for clip in clips])
        if self.tracker:  # One rank tracks whole recordings, so the ids depend on neither ranks nor batches.
            detections['track_id'] = track_rows(detections, self.tracker, detections[_CONFIDENCE])
            detections = detections[list(BOX_DTYPE.names or ())].astype(BOX_DTYPE)
        part = Part.stated_in(self._datasets[clips[0].dataset])
        return RecordingResult(name, labels, detections, label_times, clips[0].start_time, part=part)

    def _source(self, clip: _ClipBoxes) -> dict[str, Any]:
        """Say where a recording came from, for the saved run."""
        dataset = self._datasets[clip.dataset]
        of_part: dict[str, Any] = {key: dataset[key] for key in ('part', 'part_class_ids') if key in dataset}
        return dict(
            size=clip.size,
            label_filter=dataset.get('label_filter'),
            label_time_unit=dataset.get('label_time_unit'),
            origin=dataset.get('origin'),
            **of_part,
        )

    def _full_provenance(self) -> dict[str, Any]:
        datasets = self._datasets.values()
        provenance = {}
        if self.provenance:
            splits = sorted({dataset['split'] for dataset in datasets})
            provenance = dict(split=', '.join(splits), **self.provenance)
        frames = {dataset.get('frames', 'causal') for dataset in datasets}
        if provenance or frames - {'causal'}:
            provenance['frames'] = '; '.join(sorted(frames))
        labels = joined_words(dataset.get('labels', '') for dataset in datasets)
        if labels:
            provenance['labels'] = labels
        if self.tracker:
            provenance['tracker'] = type(build_tracker(self.tracker)).__name__
        return provenance

    def _scores(self, recordings: Sequence[RecordingResult], classes: Sequence[str]) -> dict[str, Any]:
        ledger = Ledger()
        scores = score(recordings, classes, self.protocol, self.time_tolerance, ledger)
        if self.tracker:
            scores |= self._tracking_scores(recordings, len(classes[: self._rules.max_classes]), ledger)
        for line in ledger.summary():
            print_log(line, 'current')
        parts = next(iter(self._datasets.values()), {}).get('parts')
        if parts:
            print_log(f'The scores of the parts:\n{table_of_parts(scores, parts)}', 'current')
        return scores

    def _tracking_scores(
        self, recordings: Sequence[RecordingResult], num_classes: int, ledger: Ledger
    ) -> dict[str, float]:
        tally = TrackingTally(self._rules, num_classes, zero_is_untracked=True, ledger=ledger)
        for recording in recordings:
            tally.add(recording)
        try:
            return tally.scores()
        except InputError as error:  # The other scores are still worth having.
            warn(str(error))
            return {}


def _detections(sample: dict[str, Any], with_confidences: bool) -> np.ndarray:
    """Turn a sample's ``pred_instances`` into box rows."""
    found = {name: values.detach().cpu() for name, values in sample['pred_instances'].items()}
    corners = found['bboxes'].float().numpy()
    if 'frame_inds' in found:
        times = sample['frame_times'][found['frame_inds'].numpy()]
    else:  # A stock detector sees one frame, and has undone only the scale.
        times = sample['frame_times'][0]
        corners = map_corners(corners, sample['to_sensor'])
    extra = {}
    if with_confidences:
        extra[_CONFIDENCE] = found.get('confidences', found['scores']).float().numpy()
    return make_boxes(times, corners, found['labels'].numpy(), found['scores'].float().numpy(), **extra)
