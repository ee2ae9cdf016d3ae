import math

import pytest
import torch

from mmevent.models.backbones.picture_carrier import PictureCarrier


def carry(on_counts, greys, freshness, state=None):
    """Carry one pixel, whose frames have only ON events."""
    events = torch.zeros(1, len(greys), 2, 1, 1)
    events[0, :, 1, 0, 0] = torch.tensor(on_counts)
    pictures, fresh = (torch.tensor(values).float().view(1, -1, 1, 1, 1) for values in (greys, freshness))
    carried, state = PictureCarrier(2, 'blocks')(events, pictures, fresh, state)
    return carried.flatten().tolist(), state


def brighter(grey, count):
    return (grey + 5) * math.exp(0.2 * count) - 5


@pytest.mark.parametrize(
    'greys, freshness, counts',
    [
        pytest.param([20, 20, 20, 20], [255, 200, 145, 90], [0, 2, 5, 9], id='one picture'),
        pytest.param([20, 20, 20, 20], [255, 200, 240, 185], [0, 2, 0, 4], id='a new one with the same value'),
        pytest.param([40, 41, 42, 43], [250, 249, 248, 247], [0, 0, 0, 0], id='ever older new ones'),
        pytest.param([20, 20, 20, 20], [255, 255, 255, 255], [0, 0, 0, 0], id='one at the end of each frame'),
        pytest.param([20, 20, 20, 20], [254, 254, 254, 253], [0, 2, 5, 9], id='very short frames'),
        pytest.param([9, 0, 0, 0], [255, 0, 200, 145], [0, 0, 0, 4], id='after an outage'),
    ],
)
def test_a_picture_gets_the_events_of_the_frames_after_its_arrival(greys, freshness, counts):
    carried, _ = carry([1, 2, 3, 4], greys, freshness)
    assert carried == pytest.approx([brighter(*pair) for pair in zip(greys, counts)], rel=1e-5)


def test_a_state_of_zeros_is_a_fresh_start_and_holds_only_one_frame():
    fresh, state = carry([1, 2], [0, 0], [200, 145])
    assert carry([1, 2], [0, 0], [200, 145], [torch.zeros_like(part) for part in state])[0] == fresh
    assert [part.untyped_storage().nbytes() for part in state] == [4, 4, 4]


def test_a_hot_pixel_turns_white_and_not_infinite():
    carrier = PictureCarrier(1, 'signed')
    freshness = torch.tensor([255.0, 200]).view(1, 2, 1, 1, 1)
    carried, _ = carrier(torch.full_like(freshness, 1e4), torch.zeros_like(freshness), freshness, None)
    carried.sum().backward()
    assert carried.flatten().tolist() == [0, 255]
    assert carrier.steps.grad.isfinite().all()


@pytest.mark.parametrize(
    'layout, signs',
    [('blocks', '--++'), ('on_first', '++--'), ('alternating', '-+-+'), ('signed', '++++')],
)
def test_off_events_darken_in_every_layout(layout, signs):
    assert ''.join('+' if step > 0 else '-' for step in PictureCarrier(4, layout).steps) == signs
