from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.datasets import BaseVideoDataset
from mmengine.dataset import BaseDataset, ConcatDataset
from mmengine.fileio import dump
from mmengine.runner import Runner

from mmevent import (
    ClipSampler,
    ConcatEventDataset,
    EventVideoDataset,
    InputError,
    LaneBatchSampler,
    Layout,
    Recording,
    VideoSampler,
)
from mmevent.datasets.clip_table import stream_segments, training_starts
from mmevent.datasets.samplers.video_sampler import balance
from mmevent.labels.boxes import make_boxes
from tests.concat_cases import KINDS, MOSAIC
from tests.helpers import dataset, pipeline


class Masks(Layout):
    """Videos that are nothing but their labelled frames. A schedule needs no more."""

    def __init__(self, masks):
        super().__init__()
        self.masks = masks

    def recordings(self, root, split, rules):
        for mask in self.masks:
            yield Recording('video', None, (1, 1), np.arange(len(mask)), np.array(mask, bool), make_boxes(0, [], 0))


def videos(masks, clip_length, parts=None, **options):
    """With ``parts``, a concatenation that has a part for each entry. An entry is a weight, or None."""
    if parts is None:
        return EventVideoDataset('.', layout=Masks(masks), clip_length=clip_length, **options)
    parts = parts[: len(masks)]
    cuts = [len(masks) * number // len(parts) for number in range(len(parts) + 1)]
    datasets = [videos(masks[first:stop], clip_length, **options) for first, stop in pairwise(cuts)]
    return ConcatEventDataset(datasets, parts if parts[0] else None)


def epoch(data, ranks, batch_size, number=0, **options):
    """For each step, the clips of all ranks in the order of the ranks."""
    loaders = []
    for rank in range(ranks):
        sampler = ClipSampler(data, **{'seed': 1, **options}, rank=rank, world_size=ranks)
        sampler.set_epoch(number)
        loaders.append(LaneBatchSampler(sampler, batch_size))
    steps = [[clip for batch in step for clip in batch] for step in zip(*loaders, strict=True)]
    assert {len(loader) for loader in loaders} == {len(steps)}
    return steps


def labelled_frames(masks, clips):
    return Counter((c.video, frame) for c in clips for frame in range(c.start, c.stop) if masks[c.video][frame])


mask = st.builds(
    lambda length, share, seed: [*(np.random.default_rng(seed).random(length) < share), True, *[False] * (seed % 4)],
    st.integers(0, 70),
    st.sampled_from([0.05, 0.2, 1]),
    st.integers(0, 50),
)
masks = st.lists(mask, min_size=1, max_size=9)
lengths = st.integers(1, 12)
ranks = st.sampled_from([1, 2, 3, 5, 8, 64])
batch_sizes = st.integers(1, 4)
modes = st.sampled_from(['random', 'stream', 'mixed'])
weights = st.lists(st.sampled_from([0.01, 0.3, 1, 2, 7]), min_size=1, max_size=3)
unweighted = st.sampled_from([[None] * 2, [None] * 3])
with_parts = pytest.mark.parametrize('kinds', [st.none(), unweighted | weights], ids=['plain', 'parts'])


@with_parts
@given(masks, lengths, ranks, batch_sizes, st.data())
def test_video_sampler_gives_each_frame_once_in_order_on_one_lane(kinds, masks, length, ranks, batch_size, draws):
    data = videos(masks, length, draws.draw(kinds), test_mode=True)
    seen, owners = {}, {}
    for rank in range(ranks):
        sampler = VideoSampler(data, seed=3, rank=rank, world_size=ranks)
        loader = LaneBatchSampler(sampler, batch_size)
        batches = list(loader)
        sampler.set_epoch(5)
        assert (list(loader), len(loader), len(list(sampler))) == (batches, len(batches), len(sampler))
        following = {}
        for batch in batches:
            assert 0 < len({clip.lane for clip in batch}) == len(batch) <= batch_size
            assert len({data.recordings[clip.video].name for clip in batch}) == 1  # A name tells only the part.
            for clip in batch:
                assert clip.first == (clip.start == 0)
                assert clip.first or following[clip.lane] == (clip.video, clip.start)
                assert owners.setdefault(clip.video, (rank, clip.lane)) == (rank, clip.lane)
                following[clip.lane] = clip.video, clip.stop
                seen.setdefault(clip.video, []).extend(range(clip.start, clip.stop))
    assert seen == {video: list(range(len(mask))) for video, mask in enumerate(masks)}


@pytest.mark.parametrize('seed', range(5))
def test_ranks_are_balanced_by_frames(seed):
    frames = np.random.default_rng(seed).lognormal(4, 1.2, 500).astype(int) + 1
    data = videos([np.ones(count) for count in frames], 5, test_mode=True)
    loads = [sum(c.stop - c.start for c in VideoSampler(data, rank=rank, world_size=8)) for rank in range(8)]
    assert max(loads) <= 1.01 * np.mean(loads)
    assert balance([100, 100, 2, 2], 2) == [[0, 2], [1, 3]]


def test_lanes_are_balanced_too():
    data = videos([np.ones(count) for count in (10, 10, 10, 30)], 1, test_mode=True)
    assert len(LaneBatchSampler(VideoSampler(data), 2)) == 30


@with_parts
@given(masks, lengths, ranks, batch_sizes, modes, st.booleans(), st.data())
def test_lanes_carry_on_and_every_clip_has_a_label(kinds, masks, length, ranks, batch_size, mode, drop_last, draws):
    data = videos(masks, length, draws.draw(kinds))
    steps = epoch(data, ranks, batch_size, draws.draw(st.integers(0, 3)), mode=mode, drop_last=drop_last)
    assert all([clip.lane for clip in step] == list(range(ranks * batch_size)) for step in steps)
    assert all(clip.first for clip in steps[0])
    for clip in (clip for step in steps for clip in step):
        assert any(masks[clip.video][clip.start : clip.stop])
        assert 0 <= clip.start < clip.stop <= min(clip.start + length, len(masks[clip.video]))
        assert clip.streamed or clip.first
    for before, clip in (pair for earlier, later in pairwise(steps) for pair in zip(earlier, later)):
        assert before.streamed == clip.streamed
        assert (before.seed != clip.seed) == clip.first
        assert clip.first or (before.video, before.stop, before.start + length) == (clip.video, clip.start, clip.start)


@pytest.mark.parametrize('parts', [None, [None] * 3], ids=['plain', 'parts'])
@given(masks, lengths, ranks, batch_sizes, modes, st.booleans())
def test_an_epoch_repeats_or_drops_fewer_clips_than_lanes(parts, masks, length, ranks, batch_size, mode, drop_last):
    data = videos(masks, length, parts)
    everything = [step[0] for step in epoch(data, 1, 1, mode='random' if mode == 'random' else 'stream')]
    covered = labelled_frames(masks, everything)
    assert len(covered) == sum(map(sum, masks))
    assert mode == 'random' or set(covered.values()) == {1}
    steps = epoch(data, ranks, batch_size, mode=mode, drop_last=drop_last)
    clips = [clip[:3] for step in steps for clip in step if clip.streamed or mode == 'random']
    lanes = len(clips) // len(steps)
    repeated, dropped = len(clips) - len(set(clips)), len({clip[:3] for clip in everything} - set(clips))
    assert max(repeated, dropped) < lanes
    assert (repeated if drop_last and len(everything) >= lanes else dropped) == 0


@with_parts
@given(masks, lengths, modes, st.integers(0, 3), st.data())
def test_the_global_batch_does_not_depend_on_the_split(kinds, masks, length, mode, number, draws):
    data = videos(masks, length, draws.draw(kinds))
    whole = epoch(data, 1, 64, number, mode=mode)
    for ranks in (2, 8, 64):
        assert epoch(data, ranks, 64 // ranks, number, mode=mode) == whole


@with_parts
@given(masks, modes, st.integers(0, 20), st.data())
def test_starting_at_a_step_equals_skipping_to_it(kinds, masks, mode, step, draws):
    parts = draws.draw(kinds)
    training = ClipSampler(videos(masks, 3, parts), mode, seed=0)
    for sampler in (training, VideoSampler(videos(masks, 3, parts, test_mode=True))):
        loader = LaneBatchSampler(sampler, 2)
        assert list(loader.batches(step)) == list(loader)[step:]


@given(masks, lengths, weights, st.integers(1, 8), modes, st.booleans())
def test_a_weight_is_a_share_of_the_clips_and_a_part_is_used_evenly(masks, length, weights, lanes, mode, shuffle):
    data = videos(masks, length, weights)
    shares = np.divide(data.weights, sum(data.weights))
    epochs = [epoch(data, 1, lanes, number, mode=mode, shuffle=shuffle) for number in range(4)]
    assert {len(steps) for steps in epochs} == {len(epoch(videos(masks, length), 1, lanes, mode=mode))}
    for streamed in (False, True):
        uses = Counter()
        for steps in epochs:
            uses.update(clip[:3] for step in steps for clip in step if clip.streamed == streamed)
            counts = np.bincount([data.locate(clip[0])[0] for clip in uses.elements()], minlength=len(shares))
            assert np.abs(counts - shares * counts.sum()).max() <= 1
        everything = [step[0][:3] for step in epoch(videos(masks, length), 1, 1, mode=['random', 'stream'][streamed])]
        for part in range(len(shares)):
            assert np.ptp([uses[clip] for clip in everything if data.locate(clip[0])[0] == part]) <= 1


@pytest.mark.parametrize('mode', ['random', 'stream', 'mixed'])
def test_the_parts_are_mixed_through_the_epoch_and_a_weight_of_zero_leaves_one_out(mode):
    data = videos([np.ones(10)] * 60, 5, [3, 1, 0])
    parts = np.array([[data.locate(clip.video)[0] for clip in step] for step in epoch(data, 1, 2, mode=mode)])
    assert np.bincount(parts.ravel()).tolist() == [0.75 * parts.size, 0.25 * parts.size]
    assert all(0.1 < half.mean() < 0.4 for axis in (0, 1) for half in np.split(parts, 2, axis))


def test_the_order_of_a_plain_dataset_is_that_of_earlier_releases():
    steps = epoch(videos([np.ones(count) for count in (7, 4, 9)], 3), 1, 3, 2, mode='mixed')
    assert [(clip.video, clip.start, clip.seed % 1000) for step in steps[:3] for clip in step] == [
        *[(1, 0, 443), (0, 4, 933), (2, 3, 208)],
        *[(1, 3, 443), (2, 6, 352), (0, 0, 477)],
        *[(0, 0, 774), (1, 0, 748), (0, 3, 243)],
    ]


@pytest.mark.parametrize(('ranks', 'share', 'random_rows'), [(1, 0.5, 4), (2, 0.5, 2), (4, 0.5, 1), (2, 0.25, 1)])
def test_mixed_mode_has_its_share_on_every_rank(ranks, share, random_rows):
    step = epoch(videos([np.ones(50)], 5), ranks, 8 // ranks, mode='mixed', random_share=share)[0]
    assert (np.reshape([not clip.streamed for clip in step], (ranks, -1)).sum(1) == random_rows).all()


@pytest.mark.parametrize('mode', ['random', 'stream'])
def test_order_changes_with_epoch_and_seed_unless_fixed(mode):
    data = videos([np.ones(10)] * 9, 5)

    def order(**options):
        return [step[0][:3] for step in epoch(data, 1, 1, mode=mode, **options)]

    assert order() == order() != order(number=1)
    assert order() != order(seed=2)
    assert order(shuffle=False) == order(shuffle=False, number=1) == sorted(order())


def test_clip_rules():
    assert training_starts(np.ones(12, bool), 5, 3).tolist() == [0, 3, 6, 7]
    assert training_starts(np.ones(2, bool), 5, 5).tolist() == [0]
    sparse = np.isin(np.arange(60), [9, 14, 20, 50])
    assert training_starts(sparse, 5, 1).tolist() == [5, 10, 16, 46]  # RVT: the clip that ends on each label.
    assert stream_segments(sparse, 5).tolist() == [[5, 15], [16, 21], [46, 51]]


def test_total_batch_is_split_or_refused():
    data = videos([np.ones(50)], 5)
    assert LaneBatchSampler(ClipSampler(data, rank=1, world_size=4), 8, split_over_ranks=True).batch_size == 2
    with pytest.raises(InputError, match='8 cannot be split over 3 ranks'):
        LaneBatchSampler(ClipSampler(data, rank=0, world_size=3), 8, split_over_ranks=True)


def test_wrong_datasets_are_refused():
    training, testing = videos([[True]], 1), videos([[True]], 1, test_mode=True)
    for sampler, data, message in [
        (VideoSampler, training, 'test_mode=True'),
        (VideoSampler, ConcatDataset([testing]), 'ConcatEventDataset, or give data_root a list'),
        (ClipSampler, ConcatDataset([training]), 'ConcatEventDataset, or give data_root a list'),
        (VideoSampler, Frames([{}]), 'frame_id or video_id'),
    ]:
        with pytest.raises(InputError, match=message):
            sampler(data)


class Frames(BaseDataset):
    def __init__(self, infos):
        self.infos = infos
        super().__init__(test_mode=True)

    def load_data_list(self):
        return list(self.infos)


@pytest.mark.parametrize(
    ('infos', 'expected'),
    [
        ([dict(frame_id=frame) for frame in (3, 4, 5, 0, 1, 1)], [[0, 1, 2], [3, 4], [5]]),
        ([dict(video_id=video) for video in 'aabab'], [[0, 1, 3], [2, 4], []]),
        (
            [dict(video_id=v, frame_id=f) for v, f in [(7, 6), (7, 5), (7, 8), (2, 9), (2, 10), (7, 5)]],
            [[1, 0, 2], [3, 4], [5]],
        ),
    ],
)
def test_frame_level_datasets(infos, expected):
    assert [list(VideoSampler(Frames(infos), rank=rank, world_size=3)) for rank in range(3)] == expected


def test_datasets_with_get_len_per_video(tmp_path):
    images = [dict(id=i, video_id=i // 3, frame_id=i % 3, file_name='a.png', width=4, height=4) for i in range(5)]
    content = dict(videos=[dict(id=0), dict(id=1)], images=images, annotations=[], categories=[dict(id=1, name='a')])
    dump(content, tmp_path / 'a.json')
    mmdet_videos = BaseVideoDataset(ann_file=str(tmp_path / 'a.json'), metainfo=dict(classes=('a',)), test_mode=True)
    tracking = SimpleNamespace(test_mode=True, num_videos=2, get_len_per_video=[3, 2].__getitem__)
    for data in (mmdet_videos, tracking):
        assert list(VideoSampler(data)) == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]


@pytest.mark.parametrize('kind', ['plain', *[pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:]]])
def test_augmented_batches_are_the_same_for_any_workers_and_split(simulated, kind):
    steps = [dict(type='ClipRandomFlip'), dict(type='ClipRandomZoom'), dict(type='EventBackgroundNoise')]
    if 'mosaic' in kind:
        steps.insert(0, MOSAIC)
    data = dataset(simulated, 'train', clip_length=3, pipeline=pipeline(*steps))
    if 'parts' in kind:
        data = ConcatEventDataset([data, dataset(simulated, 'test', clip_length=3, pipeline=pipeline(*steps))], [1, 2])

    def frames(ranks, workers):
        loaders = [
            Runner.build_dataloader(
                dict(
                    dataset=data,
                    batch_size=8,
                    num_workers=workers,
                    sampler=dict(type='ClipSampler', mode='mixed', rank=rank, world_size=ranks),
                    batch_sampler=dict(type='LaneBatchSampler', split_over_ranks=True),
                ),
                seed=5,
            )
            for rank in range(ranks)
        ]
        return torch.stack([clip for step in zip(*loaders) for batch in step for clip in batch['inputs']])

    expected = frames(1, 0)
    assert all(torch.equal(frames(ranks, workers), expected) for ranks, workers in [(1, 2), (2, 1), (4, 0)])
