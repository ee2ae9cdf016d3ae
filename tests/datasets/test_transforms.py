import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.registry import TRANSFORMS

from mmevent import ClipDataPreprocessor, ClipIndex, DenseRepresentation, Events, InputError, StackedHistogram
from mmevent.labels.boxes import make_boxes, write_boxes
from mmevent.representations.geometry import map_corners
from mmevent.structures import map_polarity
from tests import oracle
from tests.datasets import trees
from tests.helpers import HISTOGRAM, PERIOD, collate, dataset, pipeline, random_events, write_recording

SIZE, BOX, FRAMES = (64, 48), (20, 12, 44, 34), 6
TIMES = PERIOD * np.arange(1, FRAMES + 1)
DEVICES = ['cpu', *(['cuda'] if torch.cuda.is_available() else [])]

FLIPS = [dict(type='ClipRandomFlip', direction=direction) for direction in ('horizontal', 'vertical', 'diagonal')]
UPRIGHT = [
    *FLIPS,
    dict(type='ClipRandomZoom', prob=1),
    dict(type='ClipRandomZoom', prob=1, zoom_in=None, zoom_out=(1, 1.8)),
    dict(type='ClipResize', scale=(50, 61)),
    dict(type='ClipResize', scale_factor=0.5),
    dict(type='ClipResize', scale=(70, 70), keep_ratio=True),
    dict(type='ClipCrop', size=(50, 40), position='random', outside='pad'),
    dict(type='ClipCrop', size=(56, 56), outside='trim'),
    dict(type='ClipCrop', size=(40, 40), position=(-3, 5), outside='pad'),
    dict(type='ClipMinIoURandomCrop'),
    dict(type='ClipPad', size_divisor=32),
    dict(type='ClipRandomApply', transforms=FLIPS[:2]),
    dict(type='ClipRandomChoice', transforms=[FLIPS[0], [FLIPS[1], dict(type='ClipPad', size=(80, 50))]]),
]
PENDING = [
    *UPRIGHT,
    dict(type='ClipRandomRotate', prob=1, degrees=(2, 40)),
    dict(type='EventPolarityInversion'),
    dict(type='EventPolaritySuppression', prob=0.5),
]
ON_EVENTS = [
    dict(type=f'Event{name}', prob=1) for name in ('RandomDrop', 'GainJitter', 'BackgroundNoise', 'HotPixels', 'Rain')
]
seeds = st.integers(0, 2**62)


def chains(steps):
    return st.lists(st.sampled_from(steps), max_size=4)


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    """'noise' has events everywhere and a hot pixel. In 'filled', each pixel of the box fires in each frame."""
    root = tmp_path_factory.mktemp('transforms')
    events = random_events(30_000, SIZE, 1, TIMES[-1])
    events.x[::5], events.y[::5], events.p[::5] = 30, 20, 1
    write_recording(root / 'noise', 'a', TIMES, SIZE, events, BOX)
    t, y, x = (
        axis.ravel() for axis in np.meshgrid(TIMES - 9, range(BOX[1], BOX[3]), range(BOX[0], BOX[2]), indexing='ij')
    )
    write_recording(root / 'filled', 'a', TIMES, SIZE, Events(t, x, y, np.ones_like(t)), BOX)
    return root


def load(root, split, steps, index=ClipIndex(0, 0, FRAMES), **options):  # noqa: B008
    return dataset(root, split, pipeline=steps, **options)[index]


@pytest.mark.parametrize('representation', [HISTOGRAM, dict(type='VTEI', bins=3), dict(type='VoxelGrid', bins=2)])
@given(chains(PENDING), seeds)
def test_fused_chains_equal_dense_steps_one_at_a_time(root, representation, chain, seed):
    index = ClipIndex(0, 1, 3, seed=seed)
    fused = load(root, 'noise', pipeline(*chain, representation=representation), index)
    plain = dataset(root, 'noise', pipeline=pipeline(representation=representation)[:2])[index]
    frames = plain['frames']
    for step in chain:  # Each step's own maps, applied by NumPy indexing.
        plain = TRANSFORMS.build(step)(plain)
        geometry = plain['geometry']
        frames = np.pad(frames, [(0, 0), (0, 0), (0, 1), (0, 1)])[..., geometry.rows, geometry.columns]
        plain['geometry'] = geometry.applied()
    signed = representation is not HISTOGRAM
    sides = [frames.clip(max=0), frames.clip(min=0)] if signed else np.split(frames, 2, axis=1)
    off, on = (np.zeros_like(sides[0]) if side is None else np.abs(sides[side]) for side in plain['polarity'])
    np.testing.assert_array_equal(fused['inputs'], on - off if signed else np.concatenate([off, on], axis=1))
    after = load(root, 'noise', pipeline(representation=representation, after=chain), index)
    assert torch.equal(fused['inputs'], after['inputs'])
    assert torch.equal(fused['data_samples'].gt_instances.bboxes, after['data_samples'].gt_instances.bboxes)


@given(chains(UPRIGHT), seeds)
def test_a_box_drawn_in_events_stays_on_its_label(root, chain, seed):
    item = load(root, 'filled', pipeline(*chain), ClipIndex(0, 0, 1, seed=seed))
    sample = item['data_samples']
    y, x = np.nonzero(item['inputs'][0].sum(0).numpy())
    boxes = sample.gt_instances.bboxes.numpy()
    if len(x) and len(boxes):
        # A resize rounds to half a pixel, and later enlargements scale that up.
        scale = max(1, 1 / np.abs(np.diag(sample.to_sensor)[:2]).min())
        resizes = sum(step['type'] in ('ClipResize', 'ClipRandomZoom') for step in chain)
        tolerance = 1 if resizes <= 1 else resizes * scale
        np.testing.assert_allclose(boxes[0], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=tolerance)
        back = map_corners(boxes, sample.to_sensor)[0]
        assert (back[:2] >= np.array(BOX[:2]) - 1e-3).all() and (back[2:] <= np.array(BOX[2:]) + 1e-3).all()
    else:
        assert len(x) == 0 and (not len(boxes) or (boxes[0, 2:] - boxes[0, :2]).min() < 2)


@pytest.mark.parametrize(
    'step', [dict(type='ClipRandomRotate', prob=1, degrees=(2, 30)), dict(type='ClipRandomZoom', prob=1)]
)
@given(seeds)
def test_rotation_and_zoom_keep_the_whole_box(root, step, seed):
    item = load(root, 'filled', pipeline(step), ClipIndex(0, 0, 1, seed=seed))
    y, x = np.nonzero(item['inputs'][0].sum(0).numpy())
    sample = item['data_samples']
    np.testing.assert_allclose(sample.gt_instances.bboxes[0], [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.5)
    np.testing.assert_allclose(
        map_corners(np.array([BOX]), np.linalg.inv(sample.to_sensor)), sample.gt_instances.bboxes, atol=1e-3
    )


@given(chains(PENDING + ON_EVENTS), seeds)
def test_inputs_are_never_changed(root, chain, seed):
    data = dataset(root, 'noise', pipeline=pipeline(*chain, after=[dict(type='EventGainJitter')]))
    clip = data.get_data_info(ClipIndex(0, 0, 2, seed=seed))
    boxes = data.recordings[0].boxes.copy()
    for step in data.pipeline.transforms:
        arrays = {key: value for key, value in clip.items() if isinstance(value, np.ndarray)}
        arrays.update(dict(words=clip['events'].packed.words, bounds=clip['events'].bounds) if 'events' in clip else {})
        before, entries = copy.deepcopy(arrays), dict(clip)
        result = step(clip)
        assert clip.keys() == entries.keys() and all(clip[key] is entries[key] for key in clip)
        np.testing.assert_equal(arrays, before)
        clip = result
    np.testing.assert_array_equal(data.recordings[0].boxes, boxes)


@given(chains(PENDING), seeds)
def test_a_draw_holds_along_a_stream(root, chain, seed):
    steps = pipeline(*chain)
    parts = [load(root, 'noise', steps, ClipIndex(0, start, start + 2, seed=seed, streamed=True)) for start in (0, 2)]
    whole = load(root, 'noise', steps, ClipIndex(0, 0, 4, seed=seed, streamed=True))
    assert torch.equal(torch.cat([part['inputs'] for part in parts]), whole['inputs'])


BINNED = [
    dict(HISTOGRAM, cutoff=250, overflow='saturate'),
    dict(HISTOGRAM, cutoff=250, overflow='wrap'),
    dict(type='OnFirstHistogram', bins=3),
    dict(type='MixedDensityStack', bins=4, cutoff=32),
    dict(type='MixedDensityStack', bins=22, overflow='wrap'),
    dict(type='VTEI', bins=3),
    dict(type='VoxelGrid', bins=3),
    dict(type='VoxelGrid', bins=2, variant='chimera'),
]
ERASE = dict(type='ClipRandomErase', prob=0.7, per_frame=True)
AFTER_RENDERING = [[], FLIPS[:1], [FLIPS[0], ERASE], [ERASE, ERASE, dict(type='EventPolarityInversion', prob=1)]]


def test_moving_pixels_after_a_devices_erasing_is_refused(root):
    with pytest.raises(InputError, match='Put such steps before it'):
        load(root, 'noise', pipeline(after=[ERASE, dict(FLIPS[0], prob=1)]), render_on_device=True)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('representation', BINNED, ids=lambda settings: '-'.join(map(str, settings.values())))
@given(chains(PENDING + ON_EVENTS), seeds, st.sampled_from(AFTER_RENDERING))
def test_device_rendering_equals_the_cpu_path(root, device, representation, chain, seed, after):
    steps = pipeline(*chain, representation=representation, after=after)
    items = [
        load(root, 'noise', steps, ClipIndex(0, 0, 2, seed=seed), clip_length=3, render_on_device=on)
        for on in (True, False)
    ]
    assert not isinstance(items[0]['inputs'], torch.Tensor)
    assert items[0]['inputs'].render().dtype == items[1]['inputs'].dtype
    batch = ClipDataPreprocessor().to(device)(collate(items))['inputs']
    assert torch.equal(batch[0], batch[1])


def test_draws_have_their_chances_and_are_independent(root):
    def flipped(steps, **index):
        data = dataset(root, 'filled', pipeline=pipeline(*steps)[:-2])
        return np.array(
            [np.diag(data[ClipIndex(0, 0, 1, seed=seed, **index)]['geometry'].matrix)[:2] < 0 for seed in range(400)]
        )

    both = flipped([dict(FLIPS[0], prob=0.25), FLIPS[1]])
    np.testing.assert_allclose([*both.mean(0), both.all(1).mean()], [0.25, 0.5, 0.125], atol=0.06)
    only_random = [dict(FLIPS[0], prob=1, lanes='random'), dict(FLIPS[1], prob=1, lanes='stream')]
    assert flipped(only_random).mean(0).tolist() == [1, 0]
    assert flipped(only_random, streamed=True).mean(0).tolist() == [0, 1]
    choice = dict(type='ClipRandomChoice', transforms=[dict(flip, prob=1) for flip in FLIPS[:2]], weights=[3, 1])
    np.testing.assert_allclose(flipped([choice]).mean(0), [0.75, 0.25], atol=0.06)


def test_plain_indices_get_fresh_draws(root):
    data = dataset(root, 'noise', pipeline=pipeline(FLIPS[0]))
    assert len({data[0]['data_samples'].to_sensor[0, 0] for _ in range(40)}) == 2


def test_min_iou_crop_overlaps_the_box_and_leaves_streams_alone(root):
    steps = pipeline(dict(type='ClipMinIoURandomCrop', min_ious=[0.4]))
    shapes = set()
    for seed in range(30):
        assert load(root, 'filled', steps, ClipIndex(0, 0, 1, seed=seed, streamed=True))['inputs'].shape[2:] == (48, 64)
        item = load(root, 'filled', steps, ClipIndex(0, 0, 1, seed=seed))
        height, width = item['inputs'].shape[2:]
        inside = int(item['inputs'].sum())
        shapes.add((width, height))
        assert (width, height) == SIZE or inside / (24 * 22 + width * height - inside) >= 0.4
    assert len(shapes) > 5


@pytest.mark.parametrize(
    ('step', 'added'),
    [
        (dict(type='EventRandomDrop', ratio=0.25), -0.25 * 528),
        (dict(type='EventGainJitter', gain=1.5), 0.5 * 528),
        (dict(type='EventBackgroundNoise', rate=2), 2 * 64 * 48 * 0.05),
        (dict(type='EventHotPixels', count=3, rate=1000), 3 * 1000 * 0.05),
        (dict(type='EventRain', rate=4000, length=2, speed=1e5), 4000 * 0.05 * 2 * 2),
    ],
)
def test_event_transforms_change_the_count_as_set(root, step, added):
    frames = load(root, 'filled', pipeline(dict(step, prob=1), representation=dict(type='StackedHistogram', bins=1)))[
        'inputs'
    ]
    assert frames.sum() / FRAMES - 528 == pytest.approx(added, rel=0.12)
    assert not torch.equal(frames[0], frames[1])


def test_hot_pixels_stay_put_along_a_stream_and_noise_does_not(root):
    def outside_box(step, start):
        frame = load(root, 'filled', pipeline(dict(step, prob=1)), ClipIndex(0, start, start + 1, streamed=True))[
            'inputs'
        ]
        return frame.sum((0, 1))[: BOX[1]] > 0

    hot, noise = dict(type='EventHotPixels', count=30, rate=2000), dict(type='EventBackgroundNoise', rate=2)
    assert outside_box(hot, 0).any() and torch.equal(outside_box(hot, 0), outside_box(hot, 3))
    assert not torch.equal(outside_box(noise, 0), outside_box(noise, 3))


def test_stored_frames_take_geometry_polarity_and_gain(tmp_path):
    frames = trees.chimera(tmp_path, 'test', SIZE)[:2]
    steps = [
        dict(FLIPS[0], prob=1),
        dict(type='EventPolaritySuppression', prob=1, positive_share=1),
        dict(type='EventGainJitter', prob=1, gain=3),
    ]
    item = load(
        tmp_path, 'test', pipeline(*steps, representation=dict(type='VTEI')), ClipIndex(0, 0, 2), layout='chimera'
    )
    np.testing.assert_array_equal(item['inputs'], frames[..., ::-1].clip(max=0))  # VTEI has no -3.
    with pytest.raises(InputError, match='EventRain needs events'):
        load(tmp_path, 'test', pipeline(ON_EVENTS[-1]), 0, layout='chimera')


@pytest.mark.parametrize('mode', ['bilinear', 'bicubic'])
def test_smooth_resize(root, mode):
    plain = load(root, 'noise', pipeline())['inputs']
    item = load(root, 'noise', pipeline(after=[dict(type='ClipResize', scale=(96, 24), interpolation=mode)]))
    assert torch.equal(item['inputs'], torch.nn.functional.interpolate(plain.float(), (24, 96), mode=mode))
    assert item['data_samples'].gt_instances.bboxes[0].tolist() == [30, 6, 66, 17]


def test_nearest_resize_and_crops_equal_the_oracle(root):
    plain = load(root, 'noise', pipeline())['inputs'].numpy()
    for step, expected in [
        (dict(type='ClipResize', scale_factor=0.5), plain[..., 1::2, 1::2]),
        (dict(type='ClipResize', scale=(32, 32), keep_ratio=True), oracle.resize(plain, (32, 24))),
        (dict(type='ClipCrop', size=(20, 10)), plain[..., 19:29, 22:42]),
        (dict(type='ClipCrop', size=(20, 10), position=(50, 2), outside='trim'), plain[..., 2:12, 50:]),
        (dict(type='ClipCrop', size=(20, 10), position=(50, 2), outside='pad'), oracle.window(plain, 50, 2, (20, 10))),
        (dict(type='ClipPad', size_divisor=32), oracle.window(plain, 0, 0, (64, 64))),
    ]:
        np.testing.assert_array_equal(load(root, 'noise', pipeline(step))['inputs'], expected)


def test_channels_first_and_the_preprocessor(root):
    plain = load(root, 'noise', pipeline())
    item = load(root, 'noise', [*pipeline()[:-1], dict(type='PackClipInputs', order='CTHW')])
    assert item['inputs'].dtype == torch.uint8
    assert torch.equal(item['inputs'], plain['inputs'].transpose(0, 1))
    batch = ClipDataPreprocessor(mean=[1, 2, 3, 4], std=2)(collate([item]))['inputs']
    expected = (item['inputs'] - torch.tensor([1.0, 2, 3, 4]).view(4, 1, 1, 1)) / 2
    assert torch.equal(batch[0], torch.nn.functional.pad(expected, (0, 0, 0, 16)))
    with pytest.raises(InputError, match='mean and std'):
        ClipDataPreprocessor(mean=[1, 2, 3])(collate([plain]))


@pytest.mark.parametrize(
    ('steps', 'message'),
    [
        (pipeline(dict(type='ClipCrop', size=(99, 10))), "leaves the 64x48 frame.*'pad' or 'trim'"),
        (pipeline(dict(type='ClipResize', scale=(9, 9), interpolation='bilinear')), 'put RenderClip before it'),
        (pipeline(after=ON_EVENTS[:1]), 'put it before RenderClip'),
        (pipeline(dict(type='ClipRandomFlip', prob=50)), 'ClipRandomFlip.prob'),
        (pipeline(dict(type='ClipRandomZoom', zoom_in=(2, 1))), 'zoom_in'),
        (pipeline(dict(type='EventBackgroundNoise', prob=1, rate=1e9)), 'Lower its rate'),
        (pipeline(representation=None), 'needs a representation'),
        (pipeline(pack='PackFrameInputs'), 'clip_length=1'),
        (pipeline()[1:], 'LoadEventClip'),
    ],
)
def test_mistakes_are_named(root, steps, message):
    with pytest.raises(InputError, match=message):
        load(root, 'noise', steps)


@pytest.mark.parametrize('gain', [0.5, 3])
@pytest.mark.parametrize(
    'kind', ['StackedHistogram', 'MixedDensityStack', 'VTEI', 'TimeSurface', 'TemporalActiveFocus']
)
def test_gain_on_frames_gives_only_values_that_the_representation_has(root, kind, gain):
    counts = kind in ('StackedHistogram', 'MixedDensityStack')
    representation = dict(type=kind, bins=1, cutoff=10) if counts else dict(type=kind)
    plain, scaled = (
        load(root, 'noise', pipeline(representation=representation, after=after))['inputs'].numpy().astype(float)
        for after in ([], [dict(type='EventGainJitter', prob=1, gain=gain)])
    )
    assert np.abs(scaled).max() <= np.abs(plain).max()
    assert counts or ((scaled == plain) | (scaled == 0)).all()
    if gain < 1:
        assert np.abs(scaled).sum() == pytest.approx(gain * np.abs(plain).sum(), rel=0.05)
    elif counts:
        np.testing.assert_array_equal(scaled, (3 * plain).clip(-10, 10))


@pytest.mark.parametrize('wrapper', ['ClipRandomChoice', 'RandomChoice', 'Compose'])
def test_each_render_step_gets_its_own_window(root, wrapper):
    kinds = [dict(type='StackedHistogram', bins=1), dict(type='TimeSurface')]
    renders = [dict(type='RenderClip', representation=kind) for kind in kinds]
    drop = dict(type='EventRandomDrop', prob=1, ratio=0.5)
    wrapped = dict(type=wrapper, transforms=renders[1:] if wrapper == 'Compose' else renders)
    data, seen = dataset(root, 'noise', pipeline=[*pipeline(drop)[:2], wrapped, dict(type='PackClipInputs')]), set()
    for seed in range(16):
        index = ClipIndex(0, 3, 5, seed=seed)
        frames = data[index]['inputs']
        seen.add(chosen := int(frames.is_floating_point()))
        assert torch.equal(frames, load(root, 'noise', pipeline(drop, representation=kinds[chosen]), index)['inputs'])
    assert seen == ({1} if wrapper == 'Compose' else {0, 1})


@pytest.mark.parametrize('choice', ['ClipRandomChoice', 'RandomChoice'])
@pytest.mark.parametrize('apply', ['ClipRandomApply', 'RandomApply'])
def test_nested_choices_load_once_and_draw_as_they_do_among_equal_windows(root, choice, apply):
    def run(lookbacks, seed):
        loaded = []
        first, second, last = (
            dict(type='RenderClip', representation=dict(type='TimeSurface', tau=tau, lookback=lookback))
            for tau, lookback in zip((10_000, 20_000, 30_000), lookbacks)
        )
        steps = [
            dict(type='LoadEventClip'),
            lambda clip: loaded.append(clip['lookback']) or clip,
            dict(type=choice, transforms=[dict(flip, prob=1) for flip in FLIPS]),
            dict(type='EventBackgroundNoise', prob=1),
            dict(type=apply, transforms=[dict(type=choice, transforms=[first, second])], prob=0.6),
            last,
            dict(type='PackClipInputs'),
        ]
        np.random.seed(seed)  # noqa: NPY002
        return load(root, 'noise', steps, ClipIndex(0, 3, 5, seed=seed))['inputs'], loaded

    seen = set()
    for seed in range(12):
        frames, (lookback,) = run((20_000, 60_000, 150_000), seed)
        assert torch.equal(frames, run([lookback] * 3, seed)[0])
        seen.add(lookback)
    assert len(seen) == 3


def test_a_render_step_inside_a_step_of_ones_own_gets_its_window_or_says_why_not(root):
    load_step, render, pack = pipeline(representation=dict(type='TimeSurface'))
    built, index = TRANSFORMS.build(render), ClipIndex(0, 3, 5)

    def hidden(clip):
        return built(clip)

    expected = load(root, 'noise', [load_step, render, pack], index)['inputs']
    assert torch.equal(load(root, 'noise', [load_step, hidden, pack], index)['inputs'], expected)
    with pytest.raises(InputError, match='list that in its `transforms`'):
        load(root, 'noise', [load_step, ON_EVENTS[0], hidden, pack], index)
    hidden.transforms = [built]
    expected = load(root, 'noise', [load_step, ON_EVENTS[0], render, pack], index)['inputs']
    assert torch.equal(load(root, 'noise', [load_step, ON_EVENTS[0], hidden, pack], index)['inputs'], expected)


class LogHistogram(StackedHistogram):
    def __call__(self, events, size, end=None):
        return np.log1p(super().__call__(events, size, end), dtype=np.float32)


def test_overriding_a_representations_call_takes_effect(root):
    steps = [dict(type='ClipRandomFlip', prob=1), dict(type='ClipRandomZoom', prob=1)]
    plain = load(root, 'noise', pipeline(*steps, representation=StackedHistogram(2)), clip_length=7)['inputs']
    own = pipeline(*steps, representation=LogHistogram(2))
    torch.testing.assert_close(load(root, 'noise', own, clip_length=7)['inputs'], plain.float().log1p())
    with pytest.raises(InputError, match='render_on_device'):
        load(root, 'noise', own, render_on_device=True)


class Neighbours(DenseRepresentation):
    """Not per-pixel, in float64, and different for each polarity."""

    channels = 2

    def compute(self, events, size, start, end):
        assert end - start == PERIOD and (not len(events) or start <= events.t[0] <= events.t[-1] <= end)
        counts = np.zeros((2, size[1], size[0]))
        np.add.at(counts, (events.p, events.y, events.x), 1)
        return counts + np.roll(counts, 3, axis=2) / 2


@given(chains(PENDING), seeds)
def test_a_dense_representation_works_with_every_pending_transform(root, chain, seed):
    index = ClipIndex(0, 1, 3, seed=seed)
    before = load(root, 'noise', pipeline(*chain, representation=Neighbours()), index)['inputs']
    with_layout = Neighbours()
    with_layout.polarity_layout = 'blocks'
    clip = dataset(root, 'noise', pipeline=pipeline(representation=with_layout, after=chain)[:-1])[index]
    geometry = clip['geometry']
    frames = np.pad(clip['frames'], [(0, 0), (0, 0), (0, 1), (0, 1)])[..., geometry.rows, geometry.columns]
    sides = [frames[:, 0] * 0 if side is None else frames[:, side] for side in clip['polarity']]
    assert before.dtype == torch.float32 and clip['frames'].any()
    np.testing.assert_array_equal(before, np.stack(sides, axis=1))


def test_a_dense_frame_of_the_wrong_shape_is_named(root):
    turned = Neighbours()
    turned.compute = lambda events, size, start, end: np.zeros((2, *size))
    with pytest.raises(InputError, match=r'Neighbours gave a frame of shape \(2, 64, 48\).*\(2, 48, 64\)'):
        load(root, 'noise', pipeline(representation=turned))


def samples_by_seed(folder, step, corners, **columns):
    write_recording(folder, 'a', [PERIOD], SIZE)
    write_boxes(folder / 'a_bbox.npy', make_boxes(PERIOD, corners, 0, **columns))
    data = dataset(folder, pipeline=pipeline(step))
    return [data[ClipIndex(0, 0, 1, seed=seed)]['data_samples'] for seed in range(30)]


def test_the_ssd_crop_keeps_just_the_boxes_whose_centre_it_holds(tmp_path):
    corners = np.array([(22, 14, 42, 34), (0, 0, 26, 20), (36, 26, 64, 48)])
    step, cut_but_dropped = dict(type='ClipMinIoURandomCrop', min_ious=[0.0]), 0
    for sample in samples_by_seed(tmp_path, step, corners, track_id=[0, 1, 2]):
        (crop,) = map_corners(np.array([[0, 0, *sample.img_shape[::-1]]], np.float32), sample.to_sensor)
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        is_held = ((centres > crop[:2]) & (centres < crop[2:])).all(1)
        assert sample.gt_instances.instances_ids.tolist() == np.flatnonzero(is_held).tolist()
        cut_but_dropped += (((corners[:, :2] < crop[2:]) & (corners[:, 2:] > crop[:2])).all(1) & ~is_held).sum()
    assert cut_but_dropped > 5


def test_zoom_aims_at_a_real_box_and_not_at_an_ignored_one(tmp_path):
    step = dict(type='ClipRandomZoom', prob=1, zoom_in=2, zoom_out=None)
    for sample in samples_by_seed(tmp_path, step, [(2, 2, 10, 10), (54, 38, 62, 46)], ignore=[False, True]):
        assert (len(sample.gt_instances), len(sample.ignored_instances)) == (1, 0)


def test_rotation_goes_either_way(tmp_path):
    samples = samples_by_seed(tmp_path, dict(type='ClipRandomRotate', prob=1, degrees=10), [BOX])
    assert {round(np.degrees(np.arcsin(sample.to_sensor[0, 1]))) for sample in samples} == {-10, 10}


def test_inverting_the_lowest_signed_count_gives_the_highest():
    frames = np.array([-128, -127, 0, 127], np.int8).reshape(1, 1, 1, 4)
    inverted = np.empty_like(frames)
    map_polarity(frames, inverted, 'signed', (1, 0))
    assert inverted.ravel().tolist() == [127, 127, 0, -127]


@pytest.mark.parametrize(
    ('step', 'remedy'),
    [
        (dict(type='Mosaic'), 'Remove it'),
        (dict(type='YOLOXHSVRandomAug'), 'Remove it'),
        (dict(type='Resize', scale=(32, 32)), 'Use ClipResize'),
        (dict(type='RandomFlip', prob=1.0), 'Use ClipRandomFlip'),
    ],
)
def test_mmdetections_transforms_are_refused_by_name(root, step, remedy):
    message = f"MMDetection's {step['type']}, which works on single pictures.*{remedy}"
    with pytest.raises(InputError, match=message):
        dataset(root, 'noise', pipeline=pipeline(dict(type='ClipRandomApply', transforms=[step], prob=0)))
    with pytest.raises(InputError, match=message):
        load(root, 'noise', pipeline(lambda clip: clip, step))


def test_mmdetections_transforms_run_on_a_picture_that_a_step_gives_them(root):
    def give_picture(clip):
        return dict(clip, img=np.zeros((4, 4, 3), np.uint8))

    assert load(root, 'noise', pipeline(give_picture, dict(type='YOLOXHSVRandomAug')))['inputs'].any()
