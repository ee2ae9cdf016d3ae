"""The metric for MMEngine's Runner."""

import logging
import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import METRICS
from mmengine.dist import broadcast_object_list, gather_object, is_distributed, is_main_process
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from torch.distributed import new_group

from mmevent.evaluation.matching import best_rows
from mmevent.evaluation.protocols import ProtocolConfig, get_protocol, is_finite
from mmevent.evaluation.saved_runs import save_run
from mmevent.evaluation.scoring import RecordingResult, score
from mmevent.evaluation.tracking_scores import TrackingTally
from mmevent.labels.boxes import BOX_DTYPE, concatenate_boxes, make_boxes
from mmevent.representations.geometry import map_corners
from mmevent.tracking.tracker import TrackerConfig, build_tracker, track_rows
from mmevent.utils.errors import InputError, check_choice, check_range, warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import OutputGuard
from mmevent.utils.typecheck import checked

_CONFIDENCE = 'tracking_confidence'
_EACH_FRAME_ONCE = "Test with sampler=dict(type='VideoSampler') and the dataset's test_mode=True."


class _Video(NamedTuple):
    dataset: str
    number: int
    name: str
    size: tuple[int, int]
    start_time: int


class _ClipResult(NamedTuple):
    video: _Video
    start: int
    stop: int
    label_times: np.ndarray
    labels: np.ndarray
    detections: np.ndarray


@METRICS.register_module()
@checked
class EventDetMetric(BaseMetric):
    """COCO AP over labelled frames, computed once from the results of all ranks.

    It scores the clips of our detectors and the frames of any stock detector, and refuses a run in which a
    labelled frame is missing or repeated.

    Args:
        protocol: A registered name, or a dict of ``Protocol``'s arguments, such as ``dict(type='gen1', skip=0)``.
        time_tolerance: See ``score``.
        out_dir: Save the detections here, as one ``_bbox.npy`` for each recording.
        collect_device: With 'cpu', ranks hand in their results over gloo, which needs no room on a GPU.
        prefix: What goes before the name of each score. The default is 'event'.
        tracker: True, or a tracker's config, to give the detections ids, and to add HOTA, IDF1 and MOTA.

    Attributes:
        provenance: What is tested, such as the checkpoint's name. If set, it and the split are given with the scores.
        guard: Decides which files in ``out_dir`` may be replaced.
    """

    default_prefix = 'event'
    results: list[_ClipResult]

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
        check_choice('collect_device', collect_device, ('cpu', 'gpu'))
        check_range('time_tolerance', time_tolerance, 0)
        self.protocol = protocol
        self.time_tolerance = time_tolerance
        self.out_dir = out_dir
        self.tracker = tracker
        self._tracks_from = build_tracker(tracker).low_score if tracker else None
        self.provenance: dict[str, Any] = {}
        self.guard = OutputGuard('test')
        self._cpu_group: weakref.ref | None = None
        self._datasets: dict[str, dict[str, Any]] = {}

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            if 'sensor_boxes' not in sample:
                raise InputError('EventDetMetric needs a pipeline that ends with PackClipInputs or PackFrameInputs.')
            if (self.time_tolerance or self.tracker) and sample.get('skipped_unlabelled'):
                setting = 'A tracker' if self.tracker else 'time_tolerance'
                raise InputError(f'{setting} needs the detections of all frames. Set model.skip_unlabelled=False.')
            dataset = self._datasets.setdefault(sample['dataset']['name'], sample['dataset'])
            video = _Video(
                dataset['name'], sample['video'], sample['video_name'], sample['ori_shape'][::-1], sample['start_time']
            )
            label_times = sample['frame_times'][sample['labelled']]
            detections = _detections(sample, with_confidences=bool(self.tracker))
            if self.out_dir is None:
                detections = self._worth_keeping(detections, label_times, video.start_time)
            self.results.append(
                _ClipResult(video, sample['start'], sample['stop'], label_times, sample['sensor_boxes'], detections)
            )

    def _worth_keeping(self, detections: np.ndarray, label_times: np.ndarray, start_time: int) -> np.ndarray:
        """The detections that COCO or the tracker will look at, and those that the ledger must hear of."""
        keep = self._rules.judge(detections, start_time, are_labels=False)[1]
        rows = np.flatnonzero(keep if self.time_tolerance else keep & np.isin(detections['t'], label_times))
        tracked = np.flatnonzero(detections[_CONFIDENCE] >= self._tracks_from) if self.tracker else rows[:0]
        best = rows[best_rows(detections.take(rows), detections['t'][rows])]
        broken = np.flatnonzero(~is_finite(detections, are_labels=False))
        return detections.take(np.unique(np.concatenate([best, tracked, broken])))

    def _with_tracks(self, detections: np.ndarray) -> np.ndarray:
        """One rank tracks whole recordings, so the ids depend on neither ranks nor batches."""
        if not self.tracker:
            return detections
        detections['track_id'] = track_rows(detections, self.tracker, detections[_CONFIDENCE])
        return detections[list(BOX_DTYPE.names or ())].astype(BOX_DTYPE)

    def _scores(self, recordings: Sequence[RecordingResult], classes: Sequence[str]) -> dict[str, Any]:
        ledger = Ledger()
        scores = score(recordings, classes, self.protocol, self.time_tolerance, ledger)
        if self.tracker:
            scores |= self._tracking_scores(recordings, len(classes[: self._rules.max_classes]), ledger)
        for line in ledger.summary():
            print_log(line, 'current')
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

    def evaluate(self, size: int) -> dict[str, Any]:
        """``BaseMetric`` cuts the results to ``size`` and collects them through a shared folder. This does neither."""
        gathered = gather_object((self.results, self._datasets), group=self._group())
        outcome: list[Any] = [None]
        if is_main_process():
            self._datasets = {name: dataset for _, datasets in gathered for name, dataset in datasets.items()}
            try:
                scores = self.compute_metrics(_without_padding([results for results, _ in gathered]))
                outcome = [{f'{self.prefix}/{key}' if self.prefix else key: value for key, value in scores.items()}]
            except InputError as error:  # The other ranks are waiting, and should end with the same message.
                outcome = [error]
        broadcast_object_list(outcome)
        self.results, self._datasets = [], {}
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def _group(self) -> Any:
        """torch keeps it. A metric that did would keep its threads alive until Python exits."""
        if self.collect_device == 'cpu' and is_distributed() and self._cpu_group is None:
            self._cpu_group = weakref.ref(new_group(backend='gloo'))
        return self._cpu_group and self._cpu_group()

    def compute_metrics(self, results: list[_ClipResult]) -> dict[str, Any]:
        by_video: dict[_Video, list[_ClipResult]] = defaultdict(list)
        for clip in sorted(results, key=lambda clip: (clip.video, clip.start)):
            by_video[clip.video].append(clip)
        self._check_complete(by_video)
        name_counts = Counter(video.name for video in by_video)
        recordings, sources = [], {}
        for position, (video, clips) in enumerate(by_video.items()):
            name = video.name if name_counts[video.name] == 1 else f'{video.name}_{position}'
            labels, detections = (
                concatenate_boxes([getattr(clip, part) for clip in clips]) for part in ('labels', 'detections')
            )
            label_times = np.concatenate([clip.label_times for clip in clips])
            recordings.append(
                RecordingResult(name, labels, self._with_tracks(detections), label_times, video.start_time)
            )
            dataset = self._datasets[video.dataset]
            sources[name] = dict(
                size=video.size, **{key: dataset.get(key) for key in ('label_filter', 'label_time_unit', 'origin')}
            )
        classes = max((dataset['classes'] for dataset in self._datasets.values()), key=len, default=())
        splits = sorted({dataset['split'] for dataset in self._datasets.values()})
        provenance = dict(split=', '.join(splits), **self.provenance) if self.provenance else {}
        frames = {dataset.get('frames', 'causal') for dataset in self._datasets.values()}
        if provenance or frames - {'causal'}:
            provenance['frames'] = '; '.join(sorted(frames))
        if self.tracker:
            provenance['tracker'] = type(build_tracker(self.tracker)).__name__
        if self.out_dir is not None:
            save_run(Path(self.out_dir), recordings, classes, sources, provenance, self.guard, self.protocol)
        if not any(len(recording.label_times) for recording in recordings):
            print_log('No frame is labelled, so there is no score.', 'current', logging.WARNING)
            return {}
        return self._scores(recordings, classes) | provenance

    def _check_complete(self, by_video: dict[_Video, list[_ClipResult]]) -> None:
        seen: Counter[str] = Counter()
        for video, clips in by_video.items():
            seen[video.dataset] += sum(len(clip.label_times) for clip in clips)
            for before, clip in pairwise(clips):
                if clip.start < before.stop:
                    raise InputError(f'Frame {clip.start} of {video.name} was tested twice. {_EACH_FRAME_ONCE}')
        for name, dataset in self._datasets.items():
            if seen[name] != dataset['labelled_frames']:
                raise InputError(
                    f'{name} has {dataset["labelled_frames"]} labelled frames, but {seen[name]} were tested. '
                    f'{_EACH_FRAME_ONCE}'
                )


def _detections(sample: dict[str, Any], with_confidences: bool = False) -> np.ndarray:
    found = {name: values.detach().cpu() for name, values in sample['pred_instances'].items()}
    corners = found['bboxes'].float().numpy()
    if 'frame_inds' in found:
        times = sample['frame_times'][found['frame_inds'].numpy()]
    else:  # A stock detector has undone only the scale.
        times, corners = sample['frame_times'][0], map_corners(corners, sample['to_sensor'])
    extra = {_CONFIDENCE: found.get('confidences', found['scores']).float().numpy()} if with_confidences else {}
    return make_boxes(times, corners, found['labels'].numpy(), found['scores'].float().numpy(), **extra)


def _without_padding(by_rank: list[list[_ClipResult]]) -> list[_ClipResult]:
    """``DefaultSampler`` evens the ranks out by giving some of them a clip that another rank has."""
    owners: dict[tuple[_Video, int], int] = {}
    return list(
        chain.from_iterable(
            [clip for clip in clips if owners.setdefault((clip.video, clip.start), rank) == rank]
            for rank, clips in enumerate(by_rank)
        )
    )
