"""Tests that need the stand-in. ``test_on_the_stand_in.py`` runs each group in a process that has one."""

import math
import os
import shutil

import numpy as np
import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision

from mmevent import build_loader, build_model, detect
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.engine import run_test, run_training
from mmevent.runtime.onnx_network import OnnxNetwork
from tests.engine.lightning_runs import detector, scores_of, trainer
from tests.fusion_cases import add_pictures, fusion_config
from tests.helpers import untrained_checkpoint
from tests.stand_in_gpu.tensor import WATCHERS, aten
from tests.stand_in_gpu.test_on_the_stand_in import FAMILIES

PRECISIONS = dict(fp32=torch.float32, fp16=torch.float16, bf16=torch.bfloat16)


@pytest.fixture
def operations():
    """Each operation on the device, with its result."""
    seen = []
    WATCHERS.append(lambda operation, args, kwargs, result: seen.append((operation.overloadpacket, kind_of(result))))
    yield seen
    WATCHERS.pop()


def kind_of(result):
    return getattr(result, 'dtype', None)


def loss_scale(name):
    """One at which the first steps do not overflow. From the usual 65,536, all of these few would be skipped."""
    if name == 's5_demo':  # While its biases are 0, its norms multiply the gradient of a blank patch by millions.
        return 2**-10
    return 4


def config(name, root, folder, precision='fp32', **more):
    small = dict(batch_size=2, num_workers=0)
    options = {
        'data_root': str(root),
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'setup.max_iters': 4,
        'setup.clip_length': 2,
        'default_hooks.checkpoint.interval': 2,
        'train_dataloader': small,
        'val_dataloader': small,
        'test_dataloader': small,
    }
    if precision == 'fp16':
        options['optim_wrapper.loss_scale'] = dict(init_scale=loss_scale(name))
    if precision == 'bf16':
        options['optim_wrapper.dtype'] = 'bfloat16'
    return load_config(name, {**options, **more})


def weights(path):
    return read_checkpoint(path)['state_dict']


def test_rules_of_the_device_hold():
    on_device = torch.arange(3.0, device='cuda')
    assert (on_device * torch.tensor(2.0)).tolist() == [0, 2, 4]
    with pytest.raises(RuntimeError, match='same device'):
        on_device + torch.ones(3)
    with pytest.raises(RuntimeError, match='same device'):
        torch.ones(3)[on_device.long()]
    with pytest.raises(TypeError, match='cuda:0'):
        on_device.numpy()


@pytest.mark.parametrize('precision', PRECISIONS)
@pytest.mark.parametrize('name', FAMILIES)
def test_trains_and_resumes(simulated, tmp_path, operations, name, precision):
    is_mixed = precision != 'fp32'
    whole = tmp_path / 'whole'
    runner = run_training(config(name, simulated, whole, precision, val_dataloader=None), amp=is_mixed)
    assert 0 < runner.message_hub.get_scalar('train/loss').current() < math.inf
    assert (aten.convolution, PRECISIONS[precision]) in operations
    if precision == 'fp16':
        assert runner.optim_wrapper.loss_scaler.get_scale() == loss_scale(name)  # No step was skipped.
    halfway = weights(whole / 'iter_2.pth')
    final = weights(whole / 'iter_4.pth')
    assert any(not torch.equal(halfway[key], final[key]) for key, _ in runner.model.named_parameters())

    resuming = dict(resume=True, load_from=str(whole / 'iter_2.pth'), val_dataloader=None)
    run_training(config(name, simulated, tmp_path / 'resumed', precision, **resuming), amp=is_mixed)
    torch.testing.assert_close(weights(tmp_path / 'resumed/iter_4.pth'), final, rtol=0, atol=0)


@pytest.mark.parametrize('name', FAMILIES)
def test_validates_tests_infers_and_exports(simulated, tmp_path, mmevent, operations, name):
    def ran_on_device():
        has_run = (aten.convolution, torch.float32) in operations
        operations.clear()
        return has_run

    runner = run_training(config(name, simulated, tmp_path, **{'setup.max_iters': 2}))
    assert runner.message_hub.get_scalar('val/event/mAP').current() >= 0 and ran_on_device()
    checkpoint = tmp_path / 'iter_2.pth'
    assert run_test(config(name, simulated, tmp_path), checkpoint)['event/mAP'] >= 0 and ran_on_device()

    recording = min((simulated / 'val').glob('*_td.dat'))
    scores = {}
    for device in ('cuda', 'cpu'):
        out = tmp_path / device
        mmevent('infer', checkpoint, recording, '--out', out, '--no-video', '--device', device, '--score-thr', 0)
        assert ran_on_device() == (device == 'cuda')
        (boxes,) = out.glob('*_bbox.npy')
        scores[device] = np.sort(np.load(boxes)['class_confidence'])
    assert len(scores['cpu'])
    np.testing.assert_allclose(scores['cuda'][-20:], scores['cpu'][-20:], atol=1e-4)

    live = detect(runner, recording, score_threshold=0)
    assert ran_on_device()
    np.testing.assert_allclose(np.sort(live.boxes['class_confidence'])[-20:], scores['cuda'][-20:], atol=1e-4)

    check_export(mmevent, checkpoint, tmp_path / 'model.onnx')


@pytest.mark.parametrize('precision', PRECISIONS)
def test_events_and_pictures_train_and_validate(simulated, tmp_path, operations, precision):
    root = shutil.copytree(simulated, tmp_path / 'data')
    add_pictures(root)
    options = {'train_dataloader.dataset.render_on_device': True, 'model.data_preprocessor.std': 2}
    options['model.backbone.carry_pictures'] = True
    cfg = config(fusion_config(absent_prob=0.3), root, tmp_path, precision, **options)
    runner = run_training(cfg, amp=precision != 'fp32')
    assert 0 < runner.message_hub.get_scalar('train/loss').current() < math.inf
    assert runner.message_hub.get_scalar('val/event/mAP').current() >= 0
    assert (aten.convolution, PRECISIONS[precision]) in operations
    halfway, final = (weights(tmp_path / f'iter_{step}.pth')['backbone.picture_branch.0.0.weight'] for step in (2, 4))
    assert not torch.equal(halfway, final)


@pytest.mark.parametrize('name', ['convlstm_demo', 'evrtdetr_demo'])
def test_the_mirrored_pass_runs_on_the_device(simulated, tmp_path, mmevent, operations, name):
    checkpoint = untrained_checkpoint(name, tmp_path / 'model.pth')
    cfg = config(name, simulated, tmp_path, **{'model.tta': True})
    run_test(cfg, checkpoint, tmp_path / 'cuda', score_threshold=0)
    assert cfg.test_dataloader.dataset.render_on_device and (aten.flip, torch.float32) in operations
    for device, out in dict(cuda='stream', cpu='cpu').items():
        flags = ['--no-video', '--device', device, '--score-thr', 0, '--cfg-options', 'model.tta=True']
        mmevent('infer', name, checkpoint, simulated / 'test/simulated_001_td.dat', '--out', tmp_path / out, *flags)
    best = {}
    for route in ('cuda', 'stream', 'cpu'):
        best[route] = np.sort(np.load(tmp_path / route / 'simulated_001_bbox.npy')['class_confidence'])[-20:]
    assert len(best['cpu'])
    np.testing.assert_allclose([best['cuda'], best['stream']], [best['cpu'], best['cpu']], atol=1e-4)


def check_export(mmevent, checkpoint, path):
    mmevent('export', checkpoint, path)
    network = OnnxNetwork(path)
    outputs, _ = network(np.ones(network.frame_shape, np.float32), None)
    assert all(np.isfinite(values).all() for values in outputs)


@pytest.mark.parametrize('precision', PRECISIONS)
def test_lightning(simulated, tmp_path, mmevent, operations, precision):
    def fit(folder, resumed=None):
        settings = dict(precision=dict(fp32='32-true', fp16=None, bf16='bf16-mixed')[precision])
        if precision == 'fp16':
            scaler = torch.amp.GradScaler(init_scale=loss_scale('convlstm_demo'))
            settings['plugins'] = MixedPrecision('16-mixed', 'cuda', scaler)
        saving = dict(every_n_train_steps=2)
        run = trainer(folder, saving, accelerator='cuda', max_epochs=1, limit_train_batches=4, **settings)
        run.fit(detector(simulated, **{'setup.clip_length': 2}), ckpt_path=resumed)
        return run

    whole = fit(tmp_path)
    assert (aten.convolution, PRECISIONS[precision]) in operations and scores_of(whole)['event/mAP'] >= 0
    checkpoint = tmp_path / 'step=4.ckpt'
    halfway = weights(tmp_path / 'step=2.ckpt')
    assert not torch.equal(halfway['backbone.stem.0.weight'], weights(checkpoint)['backbone.stem.0.weight'])
    fit(tmp_path / 'resumed', tmp_path / 'step=2.ckpt')
    torch.testing.assert_close(weights(tmp_path / 'resumed/step=4.ckpt'), weights(checkpoint), rtol=0, atol=0)

    operations.clear()
    (scores,) = whole.test(whole.lightning_module, ckpt_path=checkpoint, verbose=False)
    assert {kind for operation, kind in operations if operation == aten.convolution} == {torch.float32}
    expected = run_test(config('convlstm_demo', simulated, tmp_path), checkpoint)
    assert scores['event/mAP'] == pytest.approx(expected['event/mAP'])
    recording = min((simulated / 'val').glob('*_td.dat'))
    mmevent('infer', checkpoint, recording, '--out', tmp_path / 'found', '--no-video', '--score-thr', 0)
    (boxes,) = tmp_path.glob('found/*_bbox.npy')
    assert len(np.load(boxes))
    check_export(mmevent, checkpoint, tmp_path / 'model.onnx')


def test_check_passes(mmevent):
    checks = ['loss', 'gradients', 'detections', 'lstm', 'rendering', 'fp16', 'bf16', 'resume']
    printed = mmevent('check', '--only', *checks).out
    assert 'the stand-in' in printed and printed.count('pass') >= len(checks)


@pytest.mark.parametrize('name', ['convlstm_demo', 'yolox_with_memory_demo'])
def test_a_model_follows_the_module_that_holds_it(simulated, name):
    """Lightning moves its own module. That calls ``_apply`` on the modules within, and not their ``to``."""
    options = {'data_root': str(simulated), 'train_dataloader.num_workers': 0}
    model = build_model(name, options)
    holder = torch.nn.ModuleList([model])
    for device in ('cuda', 'cpu'):
        holder.to(device)
        batch = next(iter(build_loader(name, 'train', options)))
        losses = model(**model.data_preprocessor(batch, training=True), mode='loss')
        assert model.parse_losses(losses)[0].device.type == device


@pytest.mark.parametrize(('name', 'is_repeatable'), [('convlstm_demo', True), ('evrtdetr_demo', False)])
def test_deterministic_mode(simulated, tmp_path, monkeypatch, capsys, name, is_repeatable):
    monkeypatch.delenv('CUBLAS_WORKSPACE_CONFIG', raising=False)
    options = {'setup.max_iters': 2, 'randomness.deterministic': True, 'val_dataloader': None}
    try:
        run_training(config(name, simulated, tmp_path, **options))
        only_warns = torch.is_deterministic_algorithms_warn_only_enabled()
    finally:
        torch.use_deterministic_algorithms(False)
    assert os.environ['CUBLAS_WORKSPACE_CONFIG'] == ':4096:8'
    assert only_warns == ('differ by rounding' in capsys.readouterr().out) == (not is_repeatable)


def waits_for_device(operation, args, kwargs):
    """Whether Python gets a value from the device here, or a shape that depends on its values."""
    kind = operation.overloadpacket
    if kind == aten._to_copy:
        return args[0].is_cuda and kwargs.get('device') == torch.device('cpu')
    if kind in (aten.index, aten.index_put_, aten.index_put):
        return any(index is not None and index.is_cuda and index.dtype == torch.bool for index in args[1])
    return kind in (aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal, aten._unique2)


def test_evrtdetr_waits_for_the_device_only_to_match(simulated):
    options = {'data_root': str(simulated), 'train_dataloader': dict(num_workers=0, batch_size=2)}
    model = build_model('evrtdetr_demo', options).cuda()
    batch = next(iter(build_loader('evrtdetr_demo', 'train', options)))
    waits = []

    def note_wait(operation, args, kwargs, result):
        if waits_for_device(operation, args, kwargs):
            waits.append(operation)

    WATCHERS.append(note_wait)
    try:
        losses = model(**model.data_preprocessor(batch, training=True), mode='loss')
        sum(losses.values()).backward()
    finally:
        WATCHERS.remove(note_wait)
    assert waits == [aten._to_copy.default]


def test_the_frames_of_a_sample_follow_changes_to_its_boxes_on_the_device(simulated):
    options = {'data_root': str(simulated), 'train_dataloader.num_workers': 0}
    batch = next(iter(build_loader('convlstm_demo', 'train', options)))
    expected = [frame.gt_instances.bboxes.tolist() for frame in batch['data_samples'][0]]
    preprocessor = build_model('convlstm_demo', options).cuda().data_preprocessor
    sample = preprocessor(batch, training=True)['data_samples'][0]
    assert all(expected) and [frame.gt_instances.bboxes.tolist() for frame in sample] == expected
    sample.gt_instances.frame_inds += 1
    assert [frame.gt_instances.bboxes.tolist() for frame in sample] == [[], *expected[:-1]]
    sample.gt_instances = sample.gt_instances[1:]
    assert sample[1].gt_instances.bboxes.tolist() == expected[0][1:]
