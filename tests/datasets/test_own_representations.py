"""A user's own representation works with the transforms."""

import numpy as np
import pytest
import torch
from hypothesis import given

from mmevent import ClipIndex, DenseRepresentation, InputError, StackedHistogram
from tests.datasets.transform_cases import PENDING, chains, load, seeds
from tests.helpers import PERIOD, dataset, pipeline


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
