"""A metric that knows no boxes gets each frame of each recording once, in order."""

import numpy as np
import pytest
from mmengine.evaluator import Evaluator

from mmevent import ClipIndex, ClipMetric, InputError
from tests.helpers import dataset, write_recording


class FrameTimes(ClipMetric):
    def clip_result(self, sample):
        return sample['frame_times'].tolist()

    def score_recordings(self, results):
        return {name: np.concatenate(clips).tolist() for name, clips in results.items()}


@pytest.fixture
def data(tmp_path):
    """Two recordings of 12 frames, of which only the last is labelled."""
    for name in 'ab':
        write_recording(tmp_path, name, [600_000])
    return dataset(tmp_path, clip_length=4, test_mode=True)


def scores(metric, samples):
    evaluator = Evaluator(metric)
    evaluator.process(samples)
    return evaluator.evaluate(1)


def clips(data, indices):
    return [data[index]['data_samples'] for index in indices]


def test_results_come_by_recording_in_the_order_of_time_and_a_second_run_starts_afresh(data):
    times = list(range(50_000, 600_001, 50_000))
    metric = FrameTimes(prefix='times')
    for order in ([4, 2, 0, 5, 1, 3], range(6)):
        assert scores(metric, clips(data, order)) == {'times/a': times, 'times/b': times}


@pytest.mark.parametrize(
    ('indices', 'message'),
    [
        ([1, 2, 3, 4, 5], 'Frame 0 of a was not tested'),
        ([0, 1, 2, 3, 5], 'Frame 4 of b was not tested'),
        ([0, 1, 2], '2 labelled frames, but 1 were tested'),
        ([0, 1, 2, 3, 4, 5, 1], 'Frame 4 of a was tested twice'),
        ([0, 1, 2, 3, 4, 5, ClipIndex(1, 7, 8)], 'Frame 7 of b was tested twice'),
    ],
)
def test_a_missing_or_repeated_frame_is_refused(data, indices, message):
    with pytest.raises(InputError, match=f'{message}.*VideoSampler'):
        scores(FrameTimes(), clips(data, indices))


def test_unlabelled_frames_that_are_missing_at_the_end_are_refused(data):
    samples = [sample.to_dict() for sample in clips(data, range(6))]
    for sample in samples:
        sample['labelled'][:] = False
        sample['dataset'] = dict(sample['dataset'], labelled_frames=0, num_frames=24)
    assert scores(FrameTimes(), samples)
    with pytest.raises(InputError, match='has 24 frames, but 20 were tested'):
        scores(FrameTimes(), samples[:-1])


def test_frames_may_be_left_out_on_purpose(data):
    after_lead_in = [ClipIndex(video, 8, 12, first=True, streamed=True) for video in range(2)]
    assert len(scores(FrameTimes(), clips(data, after_lead_in))['event/a']) == 4
    metric = FrameTimes()
    metric.needs_unlabelled_frames = False
    assert len(scores(metric, clips(data, [0, 2, 5]))['event/a']) == 8


def test_recordings_of_one_name_in_two_datasets_stay_apart(data, tmp_path):
    for name in ('a', 'a_0'):
        write_recording(tmp_path / 'other', name, [100_000])
    other = dataset(tmp_path / 'other', clip_length=4, test_mode=True)
    found = scores(FrameTimes(), clips(data, range(6)) + clips(other, range(2)))
    assert sorted(len(times) for times in found.values()) == [2, 2, 12, 12]
