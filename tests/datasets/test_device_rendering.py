"""Rendering on the device gives the frames of the workers."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmevent import ClipDataPreprocessor, ClipIndex, Events, InputError
from tests.datasets.transform_cases import FLIPS, ON_EVENTS, PENDING, chains, load, seeds
from tests.helpers import HISTOGRAM, PERIOD, collate, dataset, pipeline, write_recording

DEVICES = ['cpu', *(['cuda'] if torch.cuda.is_available() else [])]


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


def test_swapping_the_polarity_twice_equals_the_cpu_path_at_the_end_of_int8(tmp_path):
    write_recording(tmp_path, 'hot', [PERIOD], events=Events(np.arange(1, 301), [3] * 300, [4] * 300, [0] * 300))
    swap = dict(type='EventPolarityInversion', prob=1)
    steps = pipeline(swap, representation=dict(type='MixedDensityStack', bins=2), after=[swap])
    on_device, by_workers = (
        dataset(tmp_path, pipeline=steps, render_on_device=on)[0]['inputs'] for on in (True, False)
    )
    assert by_workers.min() == -127
    assert torch.equal(on_device.render(), by_workers)
