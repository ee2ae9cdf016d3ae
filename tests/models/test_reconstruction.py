"""The reconstruction's network, its training on generated scenes, and its weights."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from mmevent import (
    ConvMuon,
    EventVideoDataset,
    InputError,
    ReconstructionMetric,
    Reconstructor,
    StackedHistogram,
    StreamingModel,
    load_config,
)
from mmevent.engine import run_test
from mmevent.models.reconstruction.losses import picture_losses
from mmevent.models.reconstruction.slopes import REACH, integrate, slopes_of
from mmevent.models.reconstruction.weights import SHIPPED_WEIGHTS, load_reconstructor, save_reconstructor
from mmevent.structures import ClipIndex
from tests.helpers import dataset, pipeline, random_events, write_recording

SMALL = {
    'test_dataloader.dataset.layout': dict(scenes=3, frames=6, sensor_size=(44, 36)),
    'log_level': 'WARNING',
}


def random_pictures(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_integrating_gives_the_picture_that_fits_the_slopes_best():
    slopes = random_pictures(1, 2, 9, 14)
    picture = integrate(slopes).requires_grad_()
    ((slopes_of(picture) - slopes).square().sum() + (picture / REACH).square().sum()).backward()
    assert picture.std() > 0.3 and picture.grad.abs().max() < 1e-3


def test_the_losses_ignore_the_overall_brightness_and_nothing_else():
    wanted = random_pictures(2, 1, 32, 32)
    wanted -= wanted.mean((2, 3), keepdim=True)
    assert max(picture_losses(wanted, wanted + 3).values()) < 1e-2
    for wrong in (-wanted, 0 * wanted, wanted.roll(1, -1)):
        assert min(picture_losses(wrong, wanted).values()) > 0.2


def test_muon_steps_equally_far_in_strong_and_weak_directions():
    weight = torch.nn.Parameter(torch.zeros(2, 2, 1, 1))
    weight.grad = torch.tensor([[1.0, 0], [0, -0.02]]).view(2, 2, 1, 1)
    ConvMuon([weight], lr=1).step()
    assert weight.flatten().tolist() == pytest.approx([-0.28, 0, 0, 0.28], abs=0.08)


def test_a_state_of_zeros_is_fresh_and_a_clip_may_be_cut_anywhere():
    model = load_reconstructor()
    clip = random_pictures(1, 3, 8, 13, 21).round().clamp(min=0)
    with torch.no_grad():
        (whole,), state = model.extract_feat(clip)
        (first,), state = model.extract_feat(clip[:, :1], tuple(map(torch.zeros_like, state)))
        (rest,), _ = model.extract_feat(clip[:, 1:], state)
    assert whole.shape == (1, 3, 1, 13, 21)
    torch.testing.assert_close(torch.cat([first, rest], 1), whole)


def test_generated_events_are_the_change_of_their_target_pictures(tmp_path):
    layout = dict(type='generated_scenes', scenes=2, frames=6, sensor=dict(thresholds=(0.2, 0.2), log_offset=5))
    steps = pipeline(dict(type='LoadTargetPictures'), representation=dict(type='StackedHistogram', bins=1))
    scenes = EventVideoDataset(tmp_path, layout=layout, clip_length=6, pipeline=steps)
    clip, again, other = (scenes[ClipIndex(0, 0, 6, True, seed)] for seed in (1, 1, 2))
    assert torch.equal(clip['inputs'], again['inputs']) and not torch.equal(clip['inputs'], other['inputs'])
    change = (clip['data_samples'].layers['grey'] + 5.0).log().diff(dim=0)
    signed = clip['inputs'][:, 1].float() - clip['inputs'][:, 0]
    in_step, a_frame_off = (np.corrcoef(change.ravel(), part.ravel())[0, 1] for part in (signed[1:], signed[:-1]))
    assert in_step > max(0.75, a_frame_off)


def test_the_shipped_weights_reconstruct_unseen_scenes_and_need_their_memory(tmp_path):
    assert SHIPPED_WEIGHTS.stat().st_size < 2_000_000
    torch.save(dict(state_dict=load_file(SHIPPED_WEIGHTS)), tmp_path / 'shipped.pth')
    scores = {}
    for memory in ('video', 'frame'):
        cfg = load_config('reconstruction', {**SMALL, 'work_dir': str(tmp_path), 'model.reset_memory': memory})
        scores[memory] = run_test(cfg, tmp_path / 'shipped.pth')
    assert scores['video']['event/correlation'] > max(0.6, scores['frame']['event/correlation'] + 0.03)
    assert scores['video']['event/first_correlation'] == pytest.approx(scores['frame']['event/first_correlation'], 1e-2)


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore:.*trained with 32x32')
def test_the_shipped_config_learns(tmp_path, mmevent):
    options = ['setup.max_iters=60', 'train_dataloader.dataset.layout.sensor_size=(32,32)']
    options += ['val_cfg=None', 'val_dataloader=None', 'val_evaluator=None']
    mmevent('train', 'reconstruction', '--work-dir', tmp_path, '--cfg-options', *options)
    cfg = load_config('reconstruction', {**SMALL, 'work_dir': str(tmp_path)})
    torch.save(dict(state_dict=Reconstructor().state_dict()), tmp_path / 'untrained.pth')
    before, after = (run_test(cfg, tmp_path / name)['event/correlation'] for name in ('untrained.pth', 'iter_60.pth'))
    assert after > before + 0.03


def test_weights_of_any_width_survive_both_formats(tmp_path):
    model = Reconstructor(bins=3, widths=(4, 6, 8))
    torch.save(dict(state_dict=model.state_dict()), tmp_path / 'own.pth')
    save_reconstructor(tmp_path / 'own.pth', tmp_path / 'own.safetensors', 'a test')
    seed = torch.get_rng_state()
    loaded = load_reconstructor(tmp_path / 'own.safetensors')
    assert loaded.bins == 3 and torch.equal(seed, torch.get_rng_state())
    torch.testing.assert_close(loaded.state_dict(), model.state_dict())


def test_wrong_weights_are_named(tmp_path):
    weights = load_file(SHIPPED_WEIGHTS)
    save_file(weights, tmp_path / 'newer.safetensors', dict(mmevent_reconstruction=json.dumps(dict(version=2))))
    save_file(dict(other=torch.ones(1)), tmp_path / 'other.safetensors')
    (tmp_path / 'cut.safetensors').write_bytes(SHIPPED_WEIGHTS.read_bytes()[:5000])
    torch.save(dict(state_dict=dict(other=torch.ones(1))), tmp_path / 'detector.pth')
    torch.save(dict(state_dict={name: values * torch.nan for name, values in weights.items()}), tmp_path / 'nan.pth')
    messages = {
        'newer.safetensors': 'Upgrade',
        'other.safetensors': 'does not hold',
        'cut.safetensors': 'truncated',
        'absent.safetensors': 'not exist',
        'detector.pth': 'does not hold',
        'nan.pth': 'diverged',
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=f'{name}.*{message}'):
            load_reconstructor(tmp_path / name)


def test_a_pipeline_that_does_not_fit_is_explained(tmp_path):
    with pytest.raises(InputError, match=r'StackedHistogram\(bins=4\), but the frames have 20'):
        Reconstructor()(torch.zeros(1, 1, 20, 8, 8))
    with pytest.raises(InputError, match='LoadTargetPictures'):
        ReconstructionMetric().clip_result({})
    write_recording(tmp_path, 'bare', [50_000])
    with pytest.raises(InputError, match='bare has none at t=50000'):
        dataset(tmp_path, pipeline=pipeline(dict(type='LoadTargetPictures')))[0]


@pytest.mark.slow
def test_it_streams_as_any_second_task(tmp_path):
    model = load_reconstructor()
    torch.save(dict(state_dict=model.state_dict()), tmp_path / 'model.pth')
    steps = pipeline(representation=dict(type='StackedHistogram', bins=4))
    cfg = load_config('reconstruction', {**SMALL, 'test_dataloader.dataset.pipeline': steps})
    events = random_events(4000, (44, 36), start=1, stop=49_000)
    stream = StreamingModel(cfg, tmp_path / 'model.pth', device='cpu').stream()
    stream.feed(events)
    ((time, outputs),) = stream.feed(random_events(1, (44, 36), start=90_000, stop=90_001))
    frame = torch.from_numpy(StackedHistogram(4)(events, (44, 36))).float()
    expected = model(frame[None, None])['log_brightness'][0].detach()
    assert time == 50_000
    np.testing.assert_allclose(outputs['log_brightness'], expected, atol=1e-4)
