"""Models of events and pictures, through configs, the Runner and the commands."""

import shutil
import warnings

import pytest
import torch
from mmdet.registry import TRANSFORMS

from mmevent import ClipTransform, DataWarning, InputError, init_config
from mmevent.checkpoints.frame_record import compare_with_checkpoint
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.config.source_text import config_text
from mmevent.datasets.frame_record import record_of_dataset
from mmevent.engine import build_loader, build_model, run_test, run_training
from mmevent.simulation.demo_scenes import write_split
from tests.fusion_cases import add_pictures, fusion_config
from tests.helpers import named_examples, untrained_checkpoint

FAULTS = dict(delay_prob=0.3, absent_prob=0.2, outage_prob=0.2, outage_duration=300_000)


@pytest.fixture(scope='module')
def data(simulated, tmp_path_factory):
    root = shutil.copytree(simulated, tmp_path_factory.mktemp('fusion') / 'data')
    add_pictures(root)
    return root


def short(data, folder, steps=2, **more):
    options = {
        'work_dir': str(folder),
        'log_level': 'WARNING',
        'setup.max_iters': steps,
        'default_hooks.checkpoint.interval': 1,
        'train_dataloader.batch_size': 2,
    }
    return load_config(fusion_config(data, **FAULTS), {**options, **more})


@pytest.fixture(scope='module')
def checkpoint(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp('fused')
    run_training(short(data, folder))
    return folder / 'iter_2.pth'


def test_a_run_resumes_with_workers_and_rendering_on_the_device_to_the_same_weights(data, checkpoint, tmp_path):
    loader = dict(num_workers=1, dataset=dict(render_on_device=True))
    cfg = load_config(short(data, tmp_path), dict(train_dataloader=loader))
    run_training(load_config(cfg, dict(resume=True, load_from=str(checkpoint.with_name('iter_1.pth')))))
    torch.testing.assert_close(*(read_checkpoint(path)['state_dict'] for path in (tmp_path / 'iter_2.pth', checkpoint)))


def test_training_warns_of_windows_that_a_picture_cannot_be_carried_by(data, tmp_path):
    options = {'model.backbone.carry_pictures': True, 'setup.layout.window': 150_000, 'train_cfg.val_interval': 9}
    with pytest.warns(DataWarning, match='carry_pictures needs .*a window of 150,000 us'):
        run_training(short(data, tmp_path, 1, **options))


@pytest.mark.slow
def test_the_manual_starts_from_a_model_of_each_sensor(data, checkpoint, tmp_path, monkeypatch, mmevent):
    monkeypatch.chdir(tmp_path)
    shutil.copy(checkpoint, 'pictures.pth')
    untrained_checkpoint('convlstm_demo', tmp_path / 'events.pth')
    (tmp_path / 'fused.py').write_text(config_text(short(data, tmp_path, 1, **{'optim_wrapper.optimizer.lr': 0.0})))
    (tmp_path / 'joined.py').write_text(named_examples('docs/reference/fusion.md')['joined.py'])
    joined = run_training(load_config('joined.py')).model
    events = read_checkpoint('events.pth')['state_dict']
    pictures = read_checkpoint('pictures.pth')['state_dict']
    for name, weights in joined.named_parameters():
        source = pictures if name.startswith(('backbone.picture_branch', 'backbone.gate')) else events
        assert torch.equal(weights, source[name]), name
    for name in ('events.pth', 'pictures.pth'):
        (tmp_path / name).unlink()
    mmevent('test', 'joined.py', 'iter_1.pth')


def test_the_checkpoint_records_how_pictures_became_channels(data, checkpoint):
    stored = read_checkpoint(checkpoint)
    record = stored['meta']['mmevent_frames']
    assert (record['version'], record['picture_inputs']) == (3, [dict(colour=False, max_age=1_000_000)])

    def compare(cfg):
        compare_with_checkpoint(record_of_dataset(build_loader(cfg, 'test').dataset), stored, 'fused.pth')

    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        compare(fusion_config(data))
    with pytest.warns(DataWarning, match=r'max_age=1000000\), not LoadPictures\(colour=False, max_age=500000'):
        compare(load_config(fusion_config(data), {'test_dataloader.dataset.pipeline.1.max_age': 500_000}))
    with pytest.warns(DataWarning, match='pictures beside the events, not events alone'):
        compare(load_config('convlstm_demo', dict(data_root=str(data))))
    del record['picture_inputs']
    with pytest.warns(DataWarning, match='events alone, not pictures beside them'):
        compare(fusion_config(data))


@pytest.mark.parametrize(('name', 'channels'), [('fusion_davis', 7), ('fusion_dsec_det', 9)])
def test_another_representation_keeps_room_for_the_pictures(name, channels):
    assert load_config(name, {'setup.representation': 'VTEI'}).model.backbone.in_channels == channels


def test_another_representation_keeps_room_for_the_layers_of_an_own_step(monkeypatch):
    class AddDepth(ClipTransform):
        appended_channels = 3

        def transform(self, clip):
            return clip

    monkeypatch.setitem(TRANSFORMS.module_dict, 'AddDepth', AddDepth)
    cfg = fusion_config()
    cfg.train_dataloader.dataset.pipeline.insert(1, dict(type='AddDepth'))
    assert load_config(cfg, {'setup.representation': 'VTEI'}).model.backbone.in_channels == 5 + 3 + 2


@pytest.mark.parametrize(
    ('step', 'message'),
    [
        (dict(type='ClipRandomFlip'), 'Add the step LoadPictures'),
        (dict(type='LoadPictures', colour=True), 'Make that 4'),
    ],
)
def test_channels_that_are_no_picture_are_not_taken_for_one(data, step, message):
    cfg = fusion_config(data)
    cfg.test_dataloader.dataset.pipeline[1] = step
    cfg = load_config(cfg, {'setup.representation': 'VTEI'})
    with pytest.raises(InputError, match=message):
        build_model(cfg).test_step(next(iter(build_loader(cfg, 'test'))))


@pytest.mark.parametrize('from_checkpoint', [False, pytest.param(True, marks=pytest.mark.slow)])
def test_init_keeps_the_pictures_and_asks_for_them(data, simulated, checkpoint, tmp_path, from_checkpoint):
    base = checkpoint if from_checkpoint else 'fusion_davis'
    with pytest.raises(InputError, match='has no pictures'):
        init_config(simulated, base, tmp_path / 'mine.py', classes=['box', 'ball'])
    written = init_config(data, base, tmp_path / 'mine.py', classes=['box', 'ball'], iters=1)
    loader = dict(batch_size=1, num_workers=0, persistent_workers=False)
    options = dict(work_dir=str(tmp_path), log_level='WARNING', train_dataloader=loader, val_dataloader=loader)
    runner = run_training(load_config(written.path, options))
    assert runner.val_dataloader.dataset[0]['inputs'][:, -1].any()


def test_browse_draws_a_config_with_pictures(data, tmp_path, mmevent):
    (tmp_path / 'fused.py').write_text(config_text(fusion_config(data)))
    mmevent('browse', tmp_path / 'fused.py', '--out', tmp_path / 'sheets', '--num-clips', 1)
    assert len(list(tmp_path.glob('sheets/*.png'))) == 1


@pytest.mark.slow
def test_it_learns_from_pictures_and_goes_on_without_them(tmp_path):
    root = tmp_path / 'data'
    for split, count in dict(train=24, val=1, test=6).items():
        write_split(root, split, [32] * count)
    add_pictures(root, every=1)
    cfg = short(root, tmp_path, 200, **{'default_hooks.checkpoint.interval': 200, 'train_dataloader.batch_size': 4})
    run_training(load_config(cfg))

    def score(options):
        return run_test(load_config(cfg, options), tmp_path / 'iter_200.pth')['event/mAP_50']

    cut_off = score({'model.backbone.use_pictures': False})
    assert cut_off == pytest.approx(score({'test_dataloader.dataset.pipeline.1.absent_prob': 1}), abs=1e-3)
    assert score({}) > cut_off + 0.1 > 0.2


@pytest.mark.slow
def test_compiled_parts_give_the_same_loss_and_gradients(data):
    cfg = load_config(fusion_config(data), {'train_dataloader.batch_size': 2})
    batch = next(iter(build_loader(cfg, 'train')))
    gradients = []
    for is_compiled in (False, True):
        torch.manual_seed(0)
        model = build_model(cfg).train()
        if is_compiled:
            model.compile_parts(backend='aot_eager', fullgraph=True)
        loss, _ = model.parse_losses(model(**model.data_preprocessor(batch, True), mode='loss'))
        loss.backward()
        gradients.append(model.backbone.picture_branch[0][0].weight.grad)
    assert gradients[0].any()
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
