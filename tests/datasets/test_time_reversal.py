"""Backwards, each box is where its object is at the frame's end, and a streamed run goes on through the recording."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmevent import ClipIndex, ClipSampler, Events, InputError, make_boxes, write_boxes, write_dat
from mmevent.datasets.reversed_recording import ReversedPictures
from mmevent.io.pictures import Pictures
from tests.datasets import trees
from tests.datasets.joining_cases import LENGTHS, MOSAIC, REVERSAL, coded_dataset, decode, few, run_of, videos
from tests.datasets.test_load_pictures import Exposures, shown, write
from tests.datasets.transform_cases import load, seeds
from tests.helpers import PERIOD, dataset, pipeline, write_recording

STEP, WIDTH, FRAMES = 5000, 8, 12
"""A bright bar of this width moves one pixel to the right in each step, so ten in a frame."""
LATEST = dict(type='TimeSurface', tau=20_000, lookback=130_000)


def write_bar(folder, label_every=1, zero=0, phase=0):
    steps = np.arange(1, 10 * FRAMES + 1)
    t = np.repeat(zero + steps * STEP - STEP // 2, 2)
    x = np.stack([steps - 1, steps - 1 + WIDTH], axis=1).ravel()
    write_dat(folder / 'bar_td.dat', Events(t, x, np.zeros_like(t), np.tile([0, 1], len(steps))), (160, 2))
    times = PERIOD * np.arange(FRAMES, 0, -label_every)[::-1] - phase
    corners = [(left, 0, left + WIDTH, 2) for left in np.rint(times / STEP)]
    write_boxes(folder / 'bar_bbox.npy', make_boxes(zero + times, corners, 0))
    return folder


@pytest.mark.parametrize(
    ('layout', 'representation', 'pixels'),
    [
        ({}, dict(type='StackedHistogram', bins=1), 10),
        (dict(window=20_000), dict(type='StackedHistogram', bins=1), 4),
        (dict(window=120_000), dict(type='StackedHistogram', bins=1), 24),
        (dict(window_events=50), dict(type='StackedHistogram', bins=1), 25),
        ({}, LATEST, 26),
    ],
)
@pytest.mark.parametrize(('mode', 'label_every'), [('random', 1), ('random', 4), ('stream', 1), ('stream', 3)])
def test_the_box_is_on_the_moving_bar_at_each_frames_end(tmp_path, layout, representation, pixels, mode, label_every):
    steps = pipeline(REVERSAL, representation=representation)
    layout = dict(type='prophesee', **layout)
    data = dataset(write_bar(tmp_path, label_every), layout=layout, pipeline=steps, clip_length=3)
    checked = 0
    for index in ClipSampler(data, mode, seed=0):
        item = data[index]
        sample = item['data_samples']
        if 'is_reversed' not in sample:  # Its only label is the last, after which nothing is known.
            assert sample.frame_times[sample.labelled].tolist() == [FRAMES * PERIOD]
            continue
        assert (np.diff(sample.frame_times) == -PERIOD).all() and sample.sensor_boxes['t'].size == sample.labelled.sum()
        for frame in np.flatnonzero(sample.labelled):
            ((left, _, right, _),) = sample[frame].gt_instances.bboxes.int().tolist()
            off, on = item['inputs'][frame, :, 0].numpy()
            length = min(pixels, 10 * FRAMES - left)
            # It now moves to the left, so its left edge makes the ON events, and has just reached the box's.
            assert np.flatnonzero(on).tolist() == list(range(left, left + length))
            assert np.flatnonzero(off).tolist() == list(range(right, right + length))
            assert on.argmax() == left and left * STEP == sample.frame_times[frame]
            checked += 1
    assert checked >= 2


@pytest.mark.parametrize('phase', [5000, 45_000])
def test_on_a_grid_the_frames_go_on_as_long_after_their_label_as_forwards(tmp_path, phase):
    layout = dict(type='prophesee', frames='grid')
    steps = pipeline(REVERSAL, representation=dict(type='StackedHistogram', bins=1))
    item = load(write_bar(tmp_path, 2, phase=phase), '', steps, ClipIndex(0, 4, 8), layout=layout)
    reached = [np.flatnonzero(frame[1, 0].numpy()) for frame in item['inputs']]
    assert (np.diff(np.concatenate(reached[::-1])) == 1).all()
    boxes = item['data_samples'].gt_instances
    lefts = [reached[frame][0] + phase // STEP for frame in boxes.frame_inds]
    assert lefts == boxes.bboxes[:, 0].tolist() and len(lefts) == 2


def test_the_bins_and_the_polarities_are_reversed_on_any_clock(tmp_path):
    steps = pipeline(REVERSAL, representation=dict(type='StackedHistogram', bins=2))
    folder = write_bar(tmp_path, zero=2**32 - 2**32 % PERIOD - 4 * PERIOD)
    forwards = load(folder, '', [steps[0], *steps[2:]], ClipIndex(0, 2, 7))['inputs']
    assert torch.equal(load(folder, '', steps, ClipIndex(0, 2, 7))['inputs'], forwards.flip(0, 1))


@few
@given(videos, seeds)
def test_each_tile_of_a_run_goes_one_way_with_its_own_labels(coded, video, seed):
    data = coded_dataset(coded, dict(REVERSAL, prob=0.5), dict(MOSAIC, scale=1))
    items = list(run_of(data, video, seed))
    assert [item['data_samples'].start for item in items] == list(range(0, LENGTHS[video], 4))
    off, on = torch.cat([item['inputs'] for item in items])[: LENGTHS[video]].numpy().astype(int).transpose(1, 0, 2, 3)
    regions = [frame for item in items for frame in item['data_samples']]
    for y, x in [(0, 0), (0, -1), (-1, 0), (-1, -1)]:
        steps = np.flatnonzero(on[:, y, x])
        is_reversed = len(set(on[steps, y, x])) == 1  # The channels are then swapped.
        frames, videos_shown = on[steps, y, x] - 1, off[steps, y, x]
        if is_reversed:
            frames, videos_shown = off[steps, y, x] - 1, on[steps, y, x]
        assert (np.diff(steps) == 1).all() and (np.diff(frames) == 1 - 2 * is_reversed).all()
        labelled = np.append(data.recordings[videos_shown[0] % 10 - 1].labelled, False)[frames - is_reversed]
        for step, is_labelled in zip(steps, labelled):
            boxes = regions[step].ignored_instances.bboxes
            corner = torch.tensor([x % 32 + 0.5, y % 24 + 0.5])
            is_ignored = ((boxes[:, :2] < corner) & (boxes[:, 2:] > corner)).all(1).any()
            assert (regions[step].labelled and not is_ignored) == is_labelled


@few
@given(
    st.lists(st.booleans(), min_size=2, max_size=20).filter(any),
    st.integers(1, 5),
    st.sampled_from(['random', 'stream']),
)
def test_every_run_keeps_a_label_and_gives_each_label_its_own_frame(coded, labelled, clip_length, mode):
    data = coded_dataset(coded, REVERSAL, clip_length=clip_length)
    whole, mask = data.recordings[0], np.array(labelled)
    times = whole.frame_times[: len(mask)]
    data._use([replace(whole, frame_times=times, labelled=mask, boxes=whole.boxes[: len(mask)][mask])])
    runs = {}
    for index in ClipSampler(data, mode, seed=0):
        item = data[index]
        sample = item['data_samples']
        is_reversed = 'is_reversed' in sample
        windows = item['inputs'][: len(sample), 1 - is_reversed, 0, 0].numpy().astype(int) - 1
        assert sample.labelled.tolist() == np.append(mask, False)[windows - is_reversed].tolist()
        assert sample.gt_instances.frame_inds.tolist() == np.flatnonzero(sample.labelled).tolist()
        runs.setdefault((index.seed, is_reversed), []).extend(zip(windows, sample.labelled))
    for (_, is_reversed), run in runs.items():
        windows, has_label = zip(*run)
        assert any(has_label) and (np.diff(windows) == 1 - 2 * is_reversed).all()


def test_a_run_far_from_its_labels_is_refused(tmp_path):
    write_recording(tmp_path, 'a', PERIOD * np.array([19, 20]))
    with pytest.raises(InputError, match='Keep the run within frames 15 to 19'):
        list(run_of(coded_dataset(tmp_path, REVERSAL), 0, 0))


def test_it_may_stand_anywhere_and_twice_is_forwards(coded):
    index, flip = ClipIndex(0, 3, 7), dict(type='ClipRandomFlip', prob=1)
    first = coded_dataset(coded, REVERSAL, flip)[index]['inputs']
    assert torch.equal(coded_dataset(coded, flip, after=[REVERSAL])[index]['inputs'], first)
    assert first[:, 0, 0, 0].tolist() == [7, 6, 5, 4]
    assert decode(coded_dataset(coded, REVERSAL, REVERSAL)[index])[1][:, 0, 0].tolist() == [3, 4, 5, 6]


def test_a_frame_gets_the_nearest_picture_from_after_its_label(tmp_path):
    write(tmp_path, [40_000, 100_000, 170_000, 290_000])
    item = load(tmp_path, '', pipeline(dict(type='LoadPictures', max_age=100_000), REVERSAL), ClipIndex(0, 0, 6))
    assert item['data_samples'].frame_times.tolist() == [250_000, 200_000, 150_000, 100_000, 50_000, 0]
    assert shown(item) == [4, 4, 3, 2, 2, 1]
    assert item['inputs'][3, -1, 0, 0] == 255 > item['inputs'][4, -1, 0, 0]


def test_a_picture_whose_exposure_began_before_the_label_is_not_complete_yet():
    pictures = ReversedPictures(Pictures('a', Exposures([100, 200], [110, 230])), mirror=1000)
    assert pictures.latest_at(1000 - np.array([171, 170, 91, 90])).tolist() == [-1, 0, 0, 1]


def test_samples_in_files_of_their_own_get_the_label_before_them(tmp_path):
    trees.pedro(tmp_path, 'train')
    kind = dict(type='StackedHistogram', bins=1)
    forwards, backwards = (
        load(tmp_path, 'train', pipeline(*steps, representation=kind), ClipIndex(0, 0, 3), layout='pedro')
        for steps in ([], [REVERSAL])
    )
    assert torch.equal(backwards['inputs'], forwards['inputs'].flip(0, 1))
    assert backwards['data_samples'].labelled.tolist() == [True, True, False]


def test_stored_histograms_are_reversed_and_other_stored_frames_refused(tmp_path):
    path = trees.rvt(tmp_path, 'train', (130, 100)) / 'event_representations.h5'
    with h5py.File(path, 'r+') as file:
        file['data'][:, 3, 0, 0] = 9
        stored = torch.from_numpy(file['data'][:])

    def reversed_clip(representation, **layout):
        steps = pipeline(REVERSAL, representation=representation)
        return load(tmp_path, 'train', steps, ClipIndex(0, 0, 3), layout=dict(type='rvt', **layout))

    item = reversed_clip(dict(type='StackedHistogram'))
    assert torch.equal(item['inputs'], stored.flip(0, 1))
    assert item['data_samples'].gt_instances.frame_inds.tolist() == [1]
    with pytest.raises(InputError, match='do not tell what their events would give backwards'):
        reversed_clip(dict(type='MixedDensityStack', bins=20))
    with pytest.raises(InputError, match='Give RenderClip their kind'):
        reversed_clip(None)
    with pytest.raises(InputError, match='needs a stored frame that begins at each label'):
        reversed_clip(dict(type='StackedHistogram'), window=20_000)


def test_a_stored_voxel_grid_is_reversed_as_its_events_would_be(root):
    kind = dict(type='VoxelGrid', bins=3)
    data = dataset(root, 'noise', pipeline=pipeline(representation=kind))
    forwards = data[ClipIndex(0, 2, 4)]['inputs'].numpy()
    backwards = load(root, 'noise', pipeline(REVERSAL, representation=kind), ClipIndex(0, 2, 4))['inputs']
    representation = data.pipeline.transforms[1].representation
    np.testing.assert_allclose(representation.reversed_frames(forwards[::-1]), backwards, atol=1e-2)


def test_ordinary_pictures_keep_their_own_boxes(tmp_path):
    trees.coco(tmp_path, trees.coco_content())
    layout = dict(type='coco', ann_file='train.json')
    item = load(tmp_path, 'train', pipeline(REVERSAL, representation=None), ClipIndex(0, 0, 3), layout=layout)
    assert item['inputs'][:, 0, 0, 0].tolist() == [2, 1, 0]
    assert item['data_samples'].gt_instances.frame_inds.tolist() == [0]
    assert item['data_samples'].ignored_instances.frame_inds.tolist() == [2]
