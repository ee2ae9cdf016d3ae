"""The base of all metrics over clips. It collects results from all ranks, and knows no boxes."""

import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from mmengine.dist import broadcast_object_list, gather_object, is_distributed, is_main_process
from mmengine.evaluator import BaseMetric
from torch.distributed import new_group

from mmevent.evaluation.parts import with_part_name
from mmevent.utils.errors import InputError, check_choice

_EACH_FRAME_ONCE = "Test with sampler=dict(type='VideoSampler') and the dataset's test_mode=True."


class _Video(NamedTuple):
    dataset: str
    number: int
    name: str


class _Place(NamedTuple):
    """Which frames of which recording a result is for."""

    video: _Video
    start: int
    stop: int
    labelled_frames: int
    begins_stream: bool


class ClipMetric(BaseMetric):
    """Scores whole recordings, once, from the results of their clips on all ranks.

    A subclass defines ``clip_result`` and ``score_recordings``. A run in which a frame is missing or repeated is
    refused, so the scores depend on neither ranks, batches nor the length of clips. On a ``ConcatEventDataset``,
    ``score_recordings`` is called for each part, and then for all.

    Args:
        collect_device: With 'cpu', ranks hand in their results over gloo, which needs no room on a GPU.
        prefix: What goes before the name of each score. The default is 'event'.

    Attributes:
        needs_unlabelled_frames: Set it to False in a subclass that scores only labelled frames. A run may then leave
            the other frames out.

    Example:
        >>> class FrameCount(ClipMetric):
        ...     def clip_result(self, sample):
        ...         return sample['num_frames']
        ...
        ...     def score_recordings(self, results):
        ...         return dict(longest=max(sum(counts) for counts in results.values()))
    """

    default_prefix = 'event'
    needs_unlabelled_frames = True
    results: list[Any]

    def __init__(self, collect_device: str = 'gpu', prefix: str | None = None) -> None:
        super().__init__(collect_device, prefix)
        check_choice('collect_device', collect_device, ('cpu', 'gpu'))
        self._places: list[_Place] = []  # One for each entry of self.results.
        self._datasets: dict[str, dict[str, Any]] = {}
        self._cpu_group: weakref.ref | None = None

    @property
    def reads_all_frames(self) -> bool:
        """Whether the model must predict the unlabelled frames too."""
        return self.needs_unlabelled_frames

    def clip_result(self, sample: dict[str, Any]) -> Any:
        """Give what is worth keeping of one clip: anything that can be pickled, and best not on a GPU.

        Args:
            sample: The clip's data sample as a dict, with the model's predictions.
        """
        raise NotImplementedError(f'{type(self).__name__} must define clip_result(self, sample).')

    def score_recordings(self, results: dict[str, list[Any]]) -> dict[str, Any]:
        """Give the scores by their names. Only the first rank calls this.

        Args:
            results: From each recording's name to the results of its clips, in the order of time.
        """
        raise NotImplementedError(f'{type(self).__name__} must define score_recordings(self, results).')

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        """Keep the result of each clip of a batch."""
        for sample in data_samples:
            if 'video_name' not in sample:
                raise InputError(
                    f'{type(self).__name__} needs a pipeline that ends with PackClipInputs or PackFrameInputs.'
                )
            self.results.append(self.clip_result(sample))
            dataset = self._datasets.setdefault(sample['dataset']['name'], sample['dataset'])
            video = _Video(dataset['name'], sample['video'], sample['video_name'])
            labelled_frames = int(sample['labelled'].sum())
            begins_stream = bool(sample.get('streamed') and sample.get('first'))
            self._places.append(_Place(video, sample['start'], sample['stop'], labelled_frames, begins_stream))

    def reset(self) -> None:
        """Forget the results so far, as after a pass that was cut short."""
        self.results = []
        self._places = []
        self._datasets = {}

    def evaluate(self, size: int) -> dict[str, Any]:
        """Score the results of all ranks, and give every rank the scores.

        ``BaseMetric`` cuts the results to ``size`` and collects them through a shared folder. This does neither.
        """
        by_rank = gather_object((self._places, self.results, self._datasets), group=self._group())
        outcome: list[Any] = [None]
        if is_main_process():
            self._take_over(by_rank)
            try:
                outcome = [self._with_prefix(self.compute_metrics(self.results))]
            except InputError as error:  # The other ranks are waiting, and should end with the same message.
                outcome = [error]
        broadcast_object_list(outcome)
        self.reset()
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def compute_metrics(self, results: list[Any]) -> dict[str, Any]:
        """Sort the results that were collected by recording and time, check that they are whole, and score them."""
        places_of: dict[_Video, list[_Place]] = defaultdict(list)
        results_of: dict[_Video, list[Any]] = defaultdict(list)
        for place, result in sorted(zip(self._places, results, strict=True), key=lambda pair: pair[0]):
            places_of[place.video].append(place)
            results_of[place.video].append(result)
        self._check_all_parts()
        self._check_no_repeats(places_of)
        self._check_labelled_frames(places_of)
        if self.needs_unlabelled_frames:
            self._check_all_frames(places_of)
        of_parts = self._scores_of_parts(results_of)
        return {**self.score_recordings(_by_unique_names(results_of)), **of_parts}

    def _scores_of_parts(self, results_of: dict[_Video, list[Any]]) -> dict[str, Any]:
        scores = {}
        for name, dataset in sorted(self._datasets.items()):
            if 'part' in dataset:
                own = {video: results for video, results in results_of.items() if video.dataset == name}
                scores.update(with_part_name(dataset['part'], self.score_recordings(_by_unique_names(own))))
        return scores

    def _group(self) -> Any:
        """Give the process group over which results are collected, or None for the default one."""
        if self.collect_device != 'cpu' or not is_distributed():
            return None
        if self._cpu_group is None:
            # torch owns the group. A strong reference here would keep its threads alive until Python exits.
            self._cpu_group = weakref.ref(new_group(backend='gloo'))
        return self._cpu_group()

    def _take_over(self, by_rank: list[tuple[list[_Place], list[Any], dict[str, Any]]]) -> None:
        """Replace this rank's results with those of all ranks."""
        self.reset()
        first_rank_of: dict[tuple[_Video, int], int] = {}
        for rank, (places, results, datasets) in enumerate(by_rank):
            self._datasets.update(datasets)
            for place, result in zip(places, results):
                # DefaultSampler evens the ranks out by giving some of them a clip that another rank has.
                if first_rank_of.setdefault((place.video, place.start), rank) == rank:
                    self._places.append(place)
                    self.results.append(result)

    def _with_prefix(self, scores: dict[str, Any]) -> dict[str, Any]:
        if not self.prefix:
            return dict(scores)
        return {f'{self.prefix}/{name}': value for name, value in scores.items()}

    def _check_all_parts(self) -> None:
        tested = {dataset.get('part') for dataset in self._datasets.values()}
        for dataset in self._datasets.values():
            for name in dataset.get('parts', ()):
                if name not in tested:
                    raise InputError(f'The part {name} was not tested. {_EACH_FRAME_ONCE}')

    def _check_no_repeats(self, places_of: dict[_Video, list[_Place]]) -> None:
        for video, places in places_of.items():
            for before, place in pairwise(places):
                if place.start < before.stop:
                    raise InputError(f'Frame {place.start} of {video.name} was tested twice. {_EACH_FRAME_ONCE}')

    def _check_labelled_frames(self, places_of: dict[_Video, list[_Place]]) -> None:
        tested: Counter[str] = Counter()
        for video, places in places_of.items():
            tested[video.dataset] += sum(place.labelled_frames for place in places)
        for name, dataset in self._datasets.items():
            if tested[name] != dataset['labelled_frames']:
                raise InputError(
                    f'{name} has {dataset["labelled_frames"]} labelled frames, but {tested[name]} were tested. '
                    f'{_EACH_FRAME_ONCE}'
                )

    def _check_all_frames(self, places_of: dict[_Video, list[_Place]]) -> None:
        tested: Counter[str] = Counter()
        for video, places in places_of.items():
            next_frame = 0
            if places[0].begins_stream:  # VideoSampler's skip_lead_in starts late on purpose.
                next_frame = places[0].start
            for place in places:
                if place.start != next_frame:
                    raise InputError(f'Frame {next_frame} of {video.name} was not tested. {_EACH_FRAME_ONCE}')
                next_frame = place.stop
            tested[video.dataset] += next_frame
        for name, dataset in self._datasets.items():
            total = dataset.get('num_frames')
            if total is not None and tested[name] != total:
                raise InputError(f'{name} has {total} frames, but {tested[name]} were tested. {_EACH_FRAME_ONCE}')


def _by_unique_names(results_of: dict[_Video, list[Any]]) -> dict[str, list[Any]]:
    """Recordings of several datasets may share a name. Each of those gets its position added."""
    name_counts = Counter(video.name for video in results_of)
    by_name = {}
    for position, (video, results) in enumerate(results_of.items()):
        name = video.name
        if name_counts[name] > 1:
            name = f'{name}_{position}'
            while name in name_counts:  # Another recording really has that name.
                name += '_'
        by_name[name] = results
    return by_name
