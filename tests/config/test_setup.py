"""One place for each shared setting, named bases, and MMEngine's new style."""

import re
import sys

import pytest
import torch
from mmengine.config import Config
from mmengine.runner import Runner

from mmevent import DataWarning, InputError, build_loader, build_model, load_config
from mmevent.config import CONFIG_FOLDER, LOADERS
from mmevent.engine import adapt_config as fitting
from tests.helpers import run, write_recording

VOXELS = dict(type='VoxelGrid', bins=3)


@pytest.mark.parametrize(
    'base', ['convlstm_demo', 'yolox_lstm_demo', 'retinanet_lstm_demo', 'yolox_with_memory_demo', 'rvt_tiny_demo']
)
def test_the_data_and_the_model_follow_the_setup(tmp_path, base):
    root = tmp_path / 'my data, 2'
    write_recording(root / 'train', 'a', range(100_000, 900_000, 100_000), size=(150, 90), class_id=2)
    setup = dict(representation=VOXELS, clip_length=2, frame_period=100_000, sensor_size=(150, 90), classes=list('abc'))
    options = {'setup': dict(setup, data_root=str(root)), 'train_dataloader.batch_size': 2}
    loader, model = build_loader(base, options=options), build_model(base, options)
    batch = next(iter(loader))
    assert batch['inputs'][0].shape == (2, 3, 90, 150)
    assert set(loader.dataset.recordings[0].frame_times % 100_000) == {0}
    assert torch.isfinite(model.parse_losses(model(**model.data_preprocessor(batch, True), mode='loss'))[0])
    assert {module.num_classes for module in model.modules() if hasattr(module, 'num_classes')} == {3}


def test_the_command_line_wins_over_the_file_and_a_single_key_over_both(tmp_path, mmevent):
    setup = 'setup = dict(clip_length=7, sensor_size=(640, 480), representation=dict(bins=4))'
    (tmp_path / 'mine.py').write_text(f"_base_ = ['mmevent::rvt/rvt_tiny_gen1.py']\n{setup}")
    options = ['setup.clip_length=3', 'val_dataloader.dataset.clip_length=9', 'setup.classes=[big car,bus]']
    printed = mmevent('config', tmp_path / 'mine.py', '--cfg-options', *options)
    assert not printed.err
    cfg = Config.fromstring(printed.out, '.py')
    assert [cfg[loader].dataset.clip_length for loader in LOADERS] == [3, 9, 3]
    assert cfg.model.backbone.in_channels == 8 and cfg.test_dataloader.dataset.metainfo.classes == ('big car', 'bus')
    limits = cfg.train_dataloader.dataset.label_filter
    assert (limits.clip_to, limits.max_width) == ((639, 479), 576)


def test_the_schedule_follows_its_length_or_is_questioned():
    cfg = load_config('rvt_tiny_gen1', {'setup.max_iters': 4000})
    assert [(part.begin, part.end) for part in cfg.param_scheduler] == [(0, 20), (20, 4000)]
    assert cfg.train_cfg.val_interval == 4000 and fitting.describe_unfitting_schedule(cfg) is None
    cut_short = load_config('convlstm_demo', {'train_cfg.max_iters': 90})
    assert re.search('is 90.*ends at 600.*setup.max_iters=90', fitting.describe_unfitting_schedule(cut_short))
    assert load_config('convlstm_gen1', {'setup.max_epochs': 2}).train_cfg.max_epochs == 2
    with pytest.raises(InputError, match=r'Set setup\.max_epochs'):
        load_config('convlstm_gen1', {'setup.max_iters': 2})


def test_a_setup_never_goes_unused_in_silence(tmp_path, simulated):
    with pytest.warns(DataWarning, match='setup.clip_lenght has no effect.*clip_length'):
        load_config('convlstm_demo', {'setup.clip_lenght': 3})
    (tmp_path / 'mine.py').write_text(
        "_base_ = ['mmevent::rvt/rvt_tiny_gen1.py']\ntrain_dataloder = dict(batch_size=1)"
    )
    with pytest.warns(DataWarning, match='train_dataloder has no effect.*train_dataloader'):
        load_config(tmp_path / 'mine.py')
    cfg = load_config('convlstm_demo', dict(data_root=str(simulated), work_dir=str(tmp_path), log_level='WARNING'))
    cfg.setup = dict(clip_length=2)  # As Config.fromfile leaves it.
    with pytest.raises(InputError, match='load_config'):
        Runner.from_cfg(cfg).train()


@pytest.mark.parametrize('imports', ['import mmevent, mmengine', 'import mmengine, mmevent'])
def test_bases_by_name_in_any_script(tmp_path, imports):
    (tmp_path / 'ours.py').write_text("_base_ = ['mmevent::rvt/rvt_tiny_gen1.py']")
    (tmp_path / 'theirs.py').write_text("_base_ = ['mmdet::yolox/yolox_s_8xb8-300e_coco.py']")
    program = f"""{imports}
print([mmengine.Config.fromfile(name).model.backbone.type for name in ('ours.py', 'theirs.py')])"""
    assert "['RVTBackbone', 'CSPDarknet']" in run([sys.executable, '-c', program], cwd=tmp_path)


def test_a_misspelt_base_gets_the_nearest_name():
    with pytest.raises(InputError, match=r'Did you mean mmevent::rvt/rvt_tiny_gen1\.py'):
        load_config('mmevent::rvt_tiny_gen1.py')


def test_no_shipped_config_copies_one_loader_into_another():
    paths = list(CONFIG_FOLDER.rglob('*.py'))
    copying = re.compile(r'^\w+_(dataloader|evaluator) = (dict\()?\w+_(dataloader|evaluator)', re.MULTILINE)
    assert len(paths) > 40 and not [path.name for path in paths if copying.search(path.read_text())]


@pytest.fixture
def new_style(tmp_path, simulated):
    """The demo's config with classes for types, and MMEngine's own loop and checkpoint hook."""
    options = {'data_root': str(simulated), 'setup.max_iters': 2, 'train_dataloader.num_workers': 4096}
    text = load_config('convlstm_demo', {**options, 'val_dataloader': None, 'default_scope': None}).pretty_text
    text = text.replace('ResumableIterLoop', 'IterBasedTrainLoop').replace('ResumableCheckpointHook', 'CheckpointHook')
    modules = {
        'mmengine.runner': 'IterBasedTrainLoop',
        'mmengine.hooks': 'CheckpointHook',
        'mmengine.optim': 'OptimWrapper',
        'mmevent': 'RecurrentDetector, EventVideoDataset, ClipSampler, RenderClip, StackedHistogram',
    }
    names = ', '.join(modules.values()).replace(', ', '|')
    text = re.sub(f"type='({names})'", r'type=\1', text).replace("type='prophesee'", 'type=PropheseeLayout')
    imports = ''.join(f'from {module} import {name}\n' for module, name in modules.items())
    path = tmp_path / 'new_style.py'
    path.write_text(f'{imports}from mmevent import PropheseeLayout\n{text}\nsetup = dict(representation=dict(bins=3))')
    return path


def test_the_new_style_resumes_exactly_and_each_change_is_logged(new_style, tmp_path, mmevent, monkeypatch):
    monkeypatch.setattr('os.sched_getaffinity', lambda _: {0, 1}, raising=False)
    printed = mmevent('train', new_style, '--work-dir', tmp_path / 'work').out
    checkpoint = torch.load(tmp_path / 'work/iter_2.pth', map_location='cpu')
    assert 'mmevent_resume' in checkpoint and next(iter(checkpoint['state_dict'].values())).shape[1] == 6
    for change in (
        "train_cfg.type='ResumableIterLoop'",
        'ResumableCheckpointHook',
        'workers=2 in place of 4096',
    ):
        assert re.search(f'mmevent sets .*{change}', printed)


def test_the_new_style_gets_mixed_precision_on_a_gpu(new_style, monkeypatch):
    monkeypatch.setattr(fitting, 'get_device', lambda: 'cuda')
    cfg = load_config(new_style)
    fitting.use_amp(cfg)
    assert cfg.optim_wrapper.type == 'AmpOptimWrapper'


def test_a_gpu_renders_where_the_frames_stay_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, 'get_device', lambda: 'cuda')

    def renders_on_device(name, **options):
        fitting.prepare(cfg := load_config(name, dict(options, work_dir=str(tmp_path))))
        return cfg.train_dataloader.dataset.get('render_on_device', False)

    assert renders_on_device('rvt_tiny_gen1')
    assert renders_on_device('recurrent_yolox_vtei_gen1')
    assert renders_on_device('evrtdetr_r18_gen1') and renders_on_device('evrtdetr_r18_gen1_frames')
    assert not renders_on_device('evrtdetr_r18_1mpx')  # Its smooth resize needs frames.
    assert not renders_on_device('rvt_tiny_gen1', custom_hooks=[dict(type='OwnHook')])
    assert not renders_on_device('rvt_tiny_gen1', **{'train_dataloader.dataset.render_on_device': False})
