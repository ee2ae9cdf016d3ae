"""ClipMosaic shows four clips, each with its own boxes, and holds along a streamed run."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import ClipIndex
from tests.datasets.joining_cases import COUNTS, LENGTHS, SIZE, covered, decode, run_of, write_coded
from tests.datasets.transform_cases import FLIPS, seeds
from tests.helpers import dataset, pipeline

MOSAIC = dict(type='ClipMosaic', prob=1)
UNSCALED = dict(MOSAIC, scale=1)
videos = st.integers(0, len(LENGTHS) - 1)
few = settings(max_examples=20)


@pytest.fixture(scope='module')
def coded(tmp_path_factory):
    return write_coded(tmp_path_factory.mktemp('coded'))


def coded_dataset(root, *steps, clip_length=4, **options):
    return dataset(root, pipeline=pipeline(*steps, representation=COUNTS), clip_length=clip_length, **options)


@few
@given(videos, seeds, st.sampled_from([[UNSCALED], [MOSAIC], [FLIPS[0], UNSCALED, FLIPS[1]]]))
def test_each_pixel_is_in_a_box_or_background_or_ignored_as_in_its_own_recording(coded, video, seed, steps):
    data = coded_dataset(coded, *steps)
    masks = np.zeros((len(LENGTHS) + 1, max(LENGTHS) + 1), bool)  # The last row and column are for blank pixels.
    for row, recording in zip(masks, data.recordings):
        row[: len(recording)] = recording.labelled
    for item in [*run_of(data, video, seed), data[ClipIndex(video, 1, 5, seed=seed)]]:
        sample = item['data_samples']
        shown, frames, in_box = decode(item)
        assert item['inputs'].shape == (4, 2, *SIZE[::-1])
        is_labelled = masks[shown, frames]
        assert sample.labelled.tolist() == is_labelled.any(axis=(1, 2)).tolist()
        for frame in np.flatnonzero(sample.labelled):
            np.testing.assert_array_equal(covered(sample.ignored_instances, frame, SIZE[::-1]), ~is_labelled[frame])
            np.testing.assert_array_equal(
                covered(sample.gt_instances, frame, SIZE[::-1]), (in_box & is_labelled)[frame]
            )


@few
@given(videos, seeds)
def test_along_a_run_each_pixel_stays_with_one_recording_and_goes_on_in_time(coded, video, seed):
    zoom = dict(type='ClipRandomZoom', prob=0.5, zoom_out=None)
    items = list(run_of(coded_dataset(coded, FLIPS[0], zoom, MOSAIC), video, seed))
    shown, frames, in_box = (np.concatenate(parts) for parts in zip(*map(decode, items)))
    steps = np.arange(len(shown))[:, None, None]
    partner = shown.max(axis=0)
    ahead = np.where(shown >= 0, frames - steps, -99).max(axis=0)
    is_running = (steps + ahead >= 0) & (steps + ahead < np.array(LENGTHS)[partner])
    assert (partner >= 0).all() and ((partner == video) & (ahead == 0)).any()
    np.testing.assert_array_equal(shown, np.where(is_running, partner, -1))
    np.testing.assert_array_equal(frames, np.where(is_running, steps + ahead, -1))
    np.testing.assert_array_equal(in_box, is_running & in_box.any(axis=0))


def test_a_clip_depends_on_its_index_alone(coded):
    first, second = coded_dataset(coded, MOSAIC), coded_dataset(coded, MOSAIC)
    indices = [ClipIndex(0, 4, 8, seed=seed) for seed in range(6)]
    forwards = [first[index]['inputs'] for index in indices]
    backwards = [second[index._replace(lane=3)]['inputs'] for index in reversed(indices)]
    assert all(map(torch.equal, forwards, reversed(backwards)))
    assert len({frames.numpy().tobytes() for frames in forwards}) == 6
