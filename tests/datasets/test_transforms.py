"""Random draws, transforms of events, packing, and mistakes in a pipeline."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given

from mmevent import ClipDataPreprocessor, ClipIndex, InputError
from mmevent.structures import map_polarity
from tests.datasets import trees
from tests.datasets.transform_cases import (
    BOX,
    FLIPS,
    FRAMES,
    ON_EVENTS,
    PENDING,
    SIZE,
    chains,
    load,
    seeds,
)
from tests.helpers import collate, dataset, pipeline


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


def test_inverting_the_lowest_signed_count_gives_the_highest():
    frames = np.array([-128, -127, 0, 127], np.int8).reshape(1, 1, 1, 4)
    inverted = np.empty_like(frames)
    map_polarity(frames, inverted, 'signed', (1, 0))
    assert inverted.ravel().tolist() == [127, 127, 0, -127]


@pytest.mark.parametrize(
    ('step', 'remedy'),
    [
        (dict(type='Mosaic'), 'Use ClipMosaic'),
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
