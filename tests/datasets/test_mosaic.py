"""ClipMosaic shows four clips, each with its own boxes, and holds along a streamed run."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import TRANSFORMS
from torch.utils.data import DataLoader

from mmevent import (
    ClipIndex,
    ClipSampler,
    DataWarning,
    Events,
    InputError,
    LaneBatchSampler,
    Layer,
    make_boxes,
    write_boxes,
    write_dat,
)
from mmevent.datasets.clip_pictures import clip_pictures
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.events.packed import PackedEvents
from mmevent.events.windows import EventClip
from mmevent.models.heads.ignored_regions import boxes_in_regions
from mmevent.representations import Geometry, StackedHistogram, TimeSurface
from mmevent.representations.joined_events import PlacedEvents, join_events
from mmevent.representations.rendering import render_events
from tests.datasets import trees
from tests.datasets.joining_cases import (
    BOX,
    COUNTS,
    LENGTHS,
    MIXUP,
    MOSAIC,
    REVERSAL,
    SIZE,
    coded_dataset,
    covered,
    decode,
    few,
    run_of,
    videos,
)
from tests.datasets.transform_cases import FLIPS, ON_EVENTS, PENDING, chains, load, seeds
from tests.helpers import HISTOGRAM, PERIOD, dataset, named_examples, pipeline, random_events, write_recording

UNSCALED = dict(MOSAIC, scale=1)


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


@few
@given(st.data())
def test_joined_events_are_sorted_and_give_each_parts_own_frames(data):
    parts, expected = [], {kind: np.zeros((3, 2, 40, 80)) for kind in (StackedHistogram(1), TimeSurface())}
    for number in range(data.draw(st.integers(1, 4))):
        zero = data.draw(st.sampled_from([0, 2**32 - 900, trees.UNIX]))
        events = random_events(data.draw(st.sampled_from([0, 1, 400])), (16, 12), zero, zero + 2000, number)
        ends = zero + np.cumsum(data.draw(st.lists(st.integers(1, 900), min_size=1, max_size=2)))
        clip = EventClip.by_time(PackedEvents.pack(events), ends - data.draw(st.integers(0, 1500)), ends)
        geometry = Geometry.identity((16, 12)).window(*data.draw(st.tuples(*[st.integers(-3, 9)] * 2)), (12, 10))
        geometry = geometry.resize(data.draw(st.tuples(st.integers(1, 20), st.integers(1, 37))))
        if data.draw(st.booleans()):
            geometry = geometry.rotate(25)
        first = data.draw(st.integers(0, 1))
        parts.append(PlacedEvents(clip, geometry, (20 * number, 3), first))
        width, height = geometry.size
        for kind, frames in expected.items():
            place = frames[first : first + len(ends), :, 3 : 3 + height, 20 * number : 20 * number + width]
            place[:] = render_events(kind, clip, geometry, len(ends))
    joined, stretched = (join_events(parts, 3, np.empty, stretch) for stretch in (False, True))
    for clip in (joined, stretched):
        assert (np.diff(clip.packed.times()) >= 0).all()
        np.testing.assert_array_equal(joined.bounds, EventClip.by_time(clip.packed, clip.starts, clip.ends).bounds)
    for kind, frames in expected.items():
        np.testing.assert_array_equal(render_events(kind, joined, Geometry.identity((80, 40)), 3), frames)


@pytest.mark.parametrize(
    ('representation', 'layout'),
    [(COUNTS, {}), (COUNTS, dict(window_events=700)), (dict(type='TimeSurface', tau=20_000), {})],
)
@few
@given(chains([step for step in PENDING if step['type'].startswith('Clip')]), seeds)
def test_joining_events_equals_joining_frames(root, representation, layout, chain, seed):
    options = dict(index=ClipIndex(0, 1, 3, seed=seed, streamed=seed % 2), layout=dict(type='prophesee', **layout))
    sparse = load(root, 'noise', pipeline(*chain, MOSAIC, representation=representation), clip_length=3, **options)
    steps = pipeline(*chain, representation=representation, after=[MOSAIC])
    dense = load(root, 'noise', steps, clip_length=3, **options)
    assert torch.equal(sparse['inputs'], dense['inputs'])
    assert torch.equal(sparse['data_samples'].gt_instances.bboxes, dense['data_samples'].gt_instances.bboxes)


@few
@given(chains(PENDING + ON_EVENTS), st.sampled_from([MOSAIC, MIXUP, REVERSAL]), chains(PENDING + ON_EVENTS), seeds)
def test_the_device_renders_the_same_with_any_steps_before_and_after(root, before, step, after, seed):
    steps, index = pipeline(*before, step, *after), ClipIndex(0, 0, 2, seed=seed)
    on_device, by_workers = (load(root, 'noise', steps, index, render_on_device=on)['inputs'] for on in (True, False))
    assert torch.equal(on_device.render(), by_workers)


@pytest.mark.parametrize('step', [UNSCALED, dict(MIXUP, scale=1)], ids=['mosaic', 'mixup'])
def test_windows_of_a_number_of_events_fill_all_time_bins_however_long_they_last(tmp_path, step):
    """One recording has ten times the rate of the other, and only it has ON events."""
    for polarity, count in enumerate([40_000, 400_000]):
        events = random_events(count, SIZE, 0, 4 * PERIOD, polarity)
        write_dat(tmp_path / f'{polarity}_td.dat', Events(events.t, events.x, events.y, np.full(count, polarity)), SIZE)
        write_boxes(tmp_path / f'{polarity}_bbox.npy', make_boxes([4 * PERIOD], [BOX], 0))
    steps = pipeline(step, representation=dict(type='StackedHistogram', bins=4))
    data = dataset(tmp_path, pipeline=steps, layout=dict(type='prophesee', window_events=20_000), clip_length=1)
    frames = torch.cat([data[ClipIndex(seed % 2, 3, 4, seed=seed)]['inputs'] for seed in range(16)])
    assert (frames.sum((2, 3)) > 0).all(1).any()  # Some frame joins both recordings.
    counts = frames.sum((0, 2, 3)).view(2, 4).numpy()
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), 0.25, atol=0.03)


def test_each_tile_draws_the_earlier_steps_for_itself(coded):
    data = coded_dataset(coded, dict(type='EventPolaritySuppression', prob=0.5, positive_share=1), MOSAIC)
    has_on = [data[ClipIndex(0, 0, 4, seed=seed)]['inputs'][:, 1] > 0 for seed in range(8)]
    assert sum(bool(mask.any() and not mask.all()) for mask in has_on) >= 5


def test_objects_keep_their_size_on_average_and_random_lanes_keep_them_in_view(tmp_path):
    write_recording(tmp_path, 'a', [PERIOD], (160, 120), box=(70, 50, 80, 60))
    data = dataset(tmp_path, pipeline=pipeline(MOSAIC))
    boxes = torch.cat([data[ClipIndex(0, 0, 1, seed=seed)]['data_samples'].gt_instances.bboxes for seed in range(60)])
    widths = boxes[:, 2] - boxes[:, 0]
    assert len(boxes) == 240 and 7.4 < widths.min() < 8 and 12.5 < widths.max() < 13.5
    assert widths.mean() == pytest.approx(10, abs=0.6)


def test_prob_0_changes_nothing_and_the_frame_record_is_the_same(coded):
    plain, off = coded_dataset(coded, FLIPS[0]), coded_dataset(coded, dict(MOSAIC, prob=0), FLIPS[0])
    for seed in range(4):
        assert torch.equal(*(data[ClipIndex(1, 0, 4, seed=seed)]['inputs'] for data in (plain, off)))
    assert record_of_dataset(coded_dataset(coded, REVERSAL, MOSAIC, MIXUP)) == record_of_dataset(plain)


def test_boxes_keep_their_columns_and_get_track_ids_of_their_own(tmp_path):
    write_recording(tmp_path, 'a', [PERIOD], SIZE)
    everywhere = [(0, 0, *SIZE)] * 2
    boxes = make_boxes(PERIOD, everywhere, [0, 1], [0.25, 0.5], track_id=[7, 8], ignore=[False, True], depth=[3.0, 4.0])
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    sample = dataset(tmp_path, pipeline=pipeline(MOSAIC, MIXUP))[ClipIndex(0, 0, 1)]['data_samples']
    for found, row in zip((sample.gt_instances, sample.ignored_instances), boxes):
        assert found.instances_ids.tolist() == [int(row['track_id']) + number * 2**32 for number in range(5)]
        assert found.scores.tolist() == [row['class_confidence']] * 5 and found.depth.tolist() == [row['depth']] * 5


def test_labels_of_one_rate_fall_on_the_same_frames(tmp_path):
    for number, first in enumerate([3, 4, 6]):
        write_recording(tmp_path, str(number), PERIOD * np.arange(first, 40, 4), SIZE)
    data = coded_dataset(tmp_path, MOSAIC, clip_length=6)
    for index in list(ClipSampler(data, 'random', seed=0))[:10]:
        labelled = np.flatnonzero(data[index]['data_samples'].labelled)
        assert len(set(labelled % 4)) == 1


@few
@given(seeds, st.lists(st.integers(0, 23), min_size=4, max_size=4))
def test_a_query_that_lies_in_unlabelled_tiles_is_left_out_across_their_seams(coded, seed, sides):
    (x1, x2), (y1, y2) = sorted(sides[:2]), sorted(sides[2:])
    for item in run_of(coded_dataset(coded, UNSCALED), 3, seed):
        sample = item['data_samples']
        for frame in np.flatnonzero(sample.labelled):
            if covered(sample.ignored_instances, frame, SIZE[::-1])[y1 : y2 + 1, x1 : x2 + 1].all():
                regions = sample[frame].ignored_instances.bboxes
                query = torch.tensor([[x1, y1, x2 + 1.0, y2 + 1]])
                assert boxes_in_regions(query, regions).item()
                assert ((regions[:, :2] <= query[:, :2]) & (regions[:, 2:] >= query[:, 2:])).all(1).any()


def test_no_step_that_drops_boxes_drops_an_unlabelled_tile(coded):
    def drop_all(clip):
        return dict(clip, instances=clip['instances'][:0])

    counts = []
    for later in ([], [drop_all]):
        items = run_of(coded_dataset(coded, MOSAIC, *later), 3, seed=1)
        counts.append(sum(len(item['data_samples'].ignored_instances) for item in items))
    assert counts[0] == counts[1] > 0


def add_video_number(clip):
    shape = (clip['index'].stop - clip['index'].start, *clip['recording'].size[::-1])
    layer = Layer(np.full(shape, clip['index'].video, np.int16), fill=-1, grid='sensor')
    return dict(clip, layers={**clip['layers'], 'video': layer})


@few
@given(videos, seeds, st.booleans())
def test_layers_and_label_maps_go_with_their_tiles(coded, video, seed, is_wrapped):
    def add_label_map(clip):
        return dict(clip, gt_seg_map=np.full((clip['clip_length'], *SIZE[::-1]), clip['index'].video, np.uint8))

    steps = [add_video_number, add_label_map, MOSAIC]
    if is_wrapped:
        steps = [dict(type='ClipRandomApply', transforms=steps, prob=1)]
    for item in run_of(coded_dataset(coded, *steps, FLIPS[2]), video, seed):
        sample, (shown, _, _) = item['data_samples'], decode(item)
        np.testing.assert_array_equal(sample.layers['video'][: len(shown)], shown)
        np.testing.assert_array_equal(sample.gt_sem_seg.sem_seg[: len(shown)], shown % 256)


def test_recordings_of_other_sensors_keep_their_pixels_size(tmp_path):
    write_recording(tmp_path, 'large', [PERIOD], (80, 60), box=(40, 30, 44, 33))
    write_recording(tmp_path, 'small', [PERIOD], (12, 10), box=(1, 2, 5, 5))
    data = dataset(tmp_path, pipeline=pipeline(dict(UNSCALED, center=0.5)))
    for seed in range(6):
        item = data[ClipIndex(seed % 2, 0, 1, seed=seed)]
        boxes = item['data_samples'].gt_instances.bboxes
        assert item['inputs'].shape[2:] == [(60, 80), (10, 12)][seed % 2]
        assert (boxes[:, 2:] - boxes[:, :2]).tolist() == [[4, 3]] * 4


def test_stored_frames_are_joined_with_what_is_pending_for_each(tmp_path):
    trees.chimera(tmp_path, 'test', SIZE)
    steps, kind = [FLIPS[0], dict(type='EventPolarityInversion'), MOSAIC], dict(type='VTEI')
    for seed in range(4):
        before, after = (
            load(tmp_path, 'test', each, ClipIndex(0, 0, 2, seed=seed), layout='chimera')['inputs']
            for each in (pipeline(*steps, representation=kind), pipeline(representation=kind, after=steps))
        )
        assert torch.equal(before, after) and before.any()


@pytest.mark.slow
def test_simulated_partners_keep_their_sensor_and_path_along_a_run(tmp_path):
    trees.coco_stills(tmp_path, 'train')
    layout = dict(type='simulated_coco', sensor_size=(48, 36), still_frames=6)
    steps = pipeline(dict(type='LoadPictures'), dict(REVERSAL, prob=0.5), MOSAIC, MIXUP)
    data = dataset(tmp_path, 'train', layout=layout, pipeline=steps, clip_length=3)
    for seed in range(3):
        parts, whole = list(run_of(data, 0, seed)), data[ClipIndex(0, 0, 6, seed=seed, streamed=True)]
        assert torch.equal(torch.cat([part['inputs'] for part in parts]), whole['inputs']) and whole['inputs'].any()
        boxes = [part['data_samples'].gt_instances.bboxes for part in parts]
        assert torch.equal(torch.cat(boxes), whole['data_samples'].gt_instances.bboxes)


@pytest.mark.slow
def test_workers_give_the_same_clips_and_browse_draws_them(coded):
    data = coded_dataset(coded, dict(REVERSAL, prob=0.5), MOSAIC, dict(MIXUP, prob=0.5))
    batches = LaneBatchSampler(ClipSampler(data, 'mixed', seed=0), 4)
    for indices, items in zip(batches, DataLoader(data, batch_sampler=batches, num_workers=2, collate_fn=list)):
        for index, item in zip(indices, items):
            assert torch.equal(item['inputs'], data[index]['inputs'])
            assert len(clip_pictures(item['inputs'], item['data_samples'])) == index.stop - index.start


def test_steps_that_are_run_by_hand_give_the_same(coded):
    steps = [FLIPS[0], dict(type='ClipResize', scale=(40, 20))]
    for step in (MOSAIC, MIXUP, REVERSAL):
        data, index = coded_dataset(coded, *steps, step), ClipIndex(0, 4, 8, seed=5)
        clip = data.get_data_info(index)
        for config in pipeline(*steps, step, representation=COUNTS):
            clip = TRANSFORMS.build(config)(clip)
        assert torch.equal(clip['inputs'], data[index]['inputs'])


def test_a_run_across_a_gap_that_the_sampler_would_not_stream_is_warned_of(tmp_path):
    write_recording(tmp_path, 'a', PERIOD * np.array([1, 2, 11, 12]), SIZE, box=BOX)
    with pytest.warns(DataWarning, match='Begin a new run at such a gap'):
        list(run_of(coded_dataset(tmp_path, MOSAIC), 0, 0))


@pytest.mark.parametrize('step', [MOSAIC, MIXUP, REVERSAL], ids=lambda step: step['type'])
def test_a_test_pipeline_refuses_them_whatever_their_chance(coded, step):
    never = dict(type='ClipRandomApply', transforms=[step], prob=0)
    with pytest.raises(InputError, match=f'{step["type"]} is for training.*Remove it from the test pipeline'):
        coded_dataset(coded, never, test_mode=True)[0]


@pytest.mark.parametrize(
    ('steps', 'options', 'message'),
    [
        (pipeline(MOSAIC, dict(type='LoadPictures')), {}, 'Put LoadPictures before ClipMosaic'),
        (pipeline(MOSAIC, add_video_number), {}, 'Put the step that adds it before ClipMosaic'),
        (pipeline(add_video_number, MIXUP), {}, "cannot tell what the layer 'video' is"),
        (pipeline(after=[MOSAIC]), dict(render_on_device=True), 'ClipMosaic must come before RenderClip'),
        (pipeline(dict(MOSAIC, center=(0.5, 1.5))), {}, 'ClipMosaic.center'),
        (pipeline(REVERSAL, dict(type='LoadTargetPictures')), {}, 'Remove ClipTimeReversal'),
    ],
)
def test_mistakes_are_named(root, steps, options, message):
    with pytest.raises(InputError, match=message):
        load(root, 'noise', steps, **options)


def test_single_frames_for_stock_detectors_are_wholly_labelled(coded):
    data = dataset(coded, pipeline=pipeline(MOSAIC, MIXUP, representation=HISTOGRAM, pack='PackFrameInputs'))
    for index in list(ClipSampler(data, seed=0))[:10]:
        sample = data[index]['data_samples']
        assert len(sample.gt_instances) == 5 and not len(sample.ignored_instances)
    with pytest.raises(InputError, match="Give the sampler mode='random'"):
        list(run_of(data, 0, seed=0))


def test_a_step_of_ones_own_that_renders_acts_on_the_partners_too(coded):
    def render(clip):
        return dict(clip, frames=np.full((clip['clip_length'], 1, *SIZE[::-1]), clip['index'].video + 1, np.uint8))

    data = dataset(coded, pipeline=pipeline(render, MOSAIC, representation=None))
    assert len(data[ClipIndex(0, 0, 1, seed=1)]['inputs'].unique()) > 1


def test_the_manuals_own_transform_shows_two_clips_side_by_side(coded):
    exec(named_examples('docs/reference/extending.md')['side_by_side.py'], {'__name__': 'side_by_side'})
    lefts = set()
    for item, plain in zip(*(run_of(coded_dataset(coded, *steps), 3, 2) for steps in ([dict(type='SideBySide')], []))):
        assert torch.equal(item['inputs'][..., : SIZE[0]], plain['inputs'])
        lefts.update(item['data_samples'].gt_instances.bboxes[:, 0].tolist())
    assert lefts == {BOX[0], SIZE[0] + BOX[0]}


@pytest.mark.parametrize('reversal', [0, 1])
def test_partners_show_no_hidden_label_and_nothing_outside_the_datasets_time(coded, reversal):
    choice = dict(only=['0', '1'], seconds=(0.3, 0.9), label_fraction=0.5)
    data = coded_dataset(coded, dict(REVERSAL, prob=reversal), UNSCALED, **choice)
    is_kept = np.zeros((3, 25), bool)
    for row, recording in zip(is_kept, data.recordings):
        row[recording.frame_times[recording.labelled] // PERIOD - 1] = True
    assert 0 < is_kept.sum() < 12
    for index in [*ClipSampler(data, 'random', seed=0), *ClipSampler(data, 'stream', seed=0)]:
        item = data[index]
        sample = item['data_samples']
        if reversal and 'is_reversed' not in sample:
            continue
        shown, frames, in_box = decode(dict(item, inputs=item['inputs'].flip(1) if reversal else item['inputs']))
        assert frames[shown >= 0].min() >= 6 and frames.max() <= 17
        for frame, objects in enumerate(in_box & is_kept[shown, frames - reversal]):
            np.testing.assert_array_equal(covered(sample.gt_instances, frame, SIZE[::-1]), objects)
