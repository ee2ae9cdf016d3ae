"""Each render step gets the window of events that it needs."""

import numpy as np
import pytest
import torch
from mmdet.registry import TRANSFORMS

from mmevent import ClipIndex, InputError
from tests.datasets.transform_cases import FLIPS, ON_EVENTS, load
from tests.helpers import dataset, pipeline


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
