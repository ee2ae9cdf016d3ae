"""A file's own keys against the setup that it inherits, the schedule, S5's step, and text that stays text."""

import json
import warnings

import pytest
import torch
from mmengine.config import Config
from mmengine.optim import LinearLR

from mmevent import DataWarning, InputError, build_loader, load_config
from mmevent.checkpoints.model_description import DESCRIPTION_KEY, describe_model, described_config
from mmevent.config import LOADERS
from mmevent.config.source_text import config_text
from mmevent.config.tree import effective_settings
from mmevent.engine import run_training
from tests.helpers import pipeline, write_recording

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
SETUP = dict(
    data_root='base',
    clip_length=7,
    splits='',
    held_out=['a'],
    layout=dict(type='prophesee', camera='left'),
    label_filter=None,
    protocol='coco',
    frame_period=25_000,
    sensor_size=(640, 480),
    classes=['a', 'b', 'c'],
    representation=dict(bins=3),
    resize=(320, 256),
    max_iters=4000,
)


@pytest.fixture
def inherit(tmp_path):
    """Writes a chain of files, each on top of the one before, and gives the last."""

    def write(shipped, *texts):
        base = f'mmevent::{shipped}'
        for number, text in enumerate(texts):
            path = tmp_path / f'level{number}.py'
            path.write_text(f'_base_ = [{base!r}]\n{text}\n')
            base = path.name
        return path

    return write


def assignment(path, value):
    name, *keys = path.split('.')
    for key in reversed(keys):
        value = {key: value}
    return f'{name} = {value!r}'


def in_all_datasets(key, value):
    return '\n'.join(assignment(f'{loader}.dataset.{key}', value) for loader in LOADERS)


@pytest.mark.parametrize(
    ('path', 'value'),
    [
        ('train_dataloader.dataset.data_root', 'child'),
        ('test_dataloader.dataset.clip_length', 21),  # As in the shipped config, below the setup.
        ('train_dataloader.dataset.exclude', ['b']),
        ('test_dataloader.dataset.layout.camera', 'right'),
        ('test_dataloader.dataset.layout.frame_period', 10_000),
        ('test_dataloader.dataset.layout.sensor_size', (304, 240)),
        ('test_dataloader.dataset.label_filter', dict(min_side=3)),
        ('test_dataloader.dataset.metainfo.classes', ('x', 'y', 'z')),
        ('test_evaluator.protocol', 'gen1'),
        ('model.bbox_head.num_classes', 9),
        ('model.backbone.partition_size', (4, 5)),
        ('model.backbone.memory.step_scale', 3.0),
        ('train_cfg.val_interval', 5000),
        ('param_scheduler', [dict(type='LinearLR', by_epoch=False, end=500)]),
    ],
)
def test_a_key_of_the_child_is_as_if_it_were_set_last(inherit, path, value):
    child = inherit('s5/s5_base_gen1.py', f'setup = {SETUP}', assignment(path, value))
    expected = load_config(child.with_name('level0.py'))
    expected.merge_from_dict({path: {**value, '_delete_': True} if isinstance(value, dict) else value})
    assert effective_settings(load_config(child)) == effective_settings(expected)


@pytest.mark.parametrize(
    'text',
    [assignment('test_dataloader.dataset.data_root', 'child'), "_base_.test_dataloader.dataset.data_root='child'"],
)
def test_the_child_is_scored_on_its_own_data_by_every_route(inherit, text):
    path = inherit('rvt/rvt_tiny_gen1.py', f'setup = {SETUP}', text, 'setup = dict(clip_length=2)')
    for cfg in (load_config(path), load_config(Config.fromfile(path))):
        datasets = [cfg[loader].dataset for loader in LOADERS]
        assert [(each.data_root, each.get('only')) for each in datasets] == [
            ('base', None),
            ('base', ['a']),
            ('child', None),
        ]
    assert load_config(path, {'data_root': 'option'}).test_dataloader.dataset.data_root == 'option'


def test_the_child_wins_in_the_new_style(tmp_path):
    flat = config_text(load_config('convlstm_demo'))
    reading = 'from mmengine.config import read_base\nwith read_base():\n    from .{} import *\n'
    (tmp_path / 'flat.py').write_text(flat)
    (tmp_path / 'base.py').write_text(reading.format('flat') + "setup = dict(data_root='base')")
    (tmp_path / 'child.py').write_text(reading.format('base') + "test_dataloader['dataset'].update(data_root='child')")
    cfg = load_config(tmp_path / 'child.py')
    assert [cfg[loader].dataset.data_root for loader in LOADERS] == ['base', 'base', 'child']


def test_a_setup_in_a_base_of_its_own_reaches_the_other_bases(tmp_path):
    (tmp_path / 'mine.py').write_text("setup = dict(data_root='mine')")
    (tmp_path / 'both.py').write_text("_base_ = ['mine.py', 'mmevent::convlstm/convlstm_demo.py']")
    assert load_config(tmp_path / 'both.py').test_dataloader.dataset.data_root == 'mine'


def test_both_roots_are_read_and_what_the_child_only_copies_follows_the_setup(inherit, tmp_path):
    roots = [str(tmp_path / name) for name in 'ab']
    for name in 'ab':
        write_recording(tmp_path / name / 'train', name, [50_000], size=(128, 96))
    setup = "setup = dict(data_root='base', clip_length=2, representation=dict(bins=3))"
    child = f"""train_dataloader = dict(
    sampler=dict(_delete_=True, type='DefaultSampler'), batch_sampler=None,
    dataset=dict(_delete_=True, type='ConcatDataset',
                 datasets=[dict(_base_.train_dataloader.dataset, data_root=root) for root in {roots}]))"""
    datasets = build_loader(inherit('convlstm/convlstm_demo.py', setup, child)).dataset.datasets
    assert [each.recordings[0].name for each in datasets] == ['a', 'b']
    assert datasets[1][0]['inputs'].shape[:2] == (2, 6)
    with pytest.warns(
        DataWarning, match=r'setup.data_root\) replaces .*datasets.0.data_root, .*datasets.1.data_root\.'
    ):
        load_config(inherit('convlstm/convlstm_demo.py', f'{setup}\n{child}'))


def test_derived_values_follow_the_child(inherit):
    def load(text, **setup):
        return load_config(inherit('s5/s5_base_gen1.py', f'setup = {setup}', text))

    assert load(in_all_datasets('metainfo.classes', ('x',)), classes=list('abc')).model.bbox_head.num_classes == 1
    for text in (in_all_datasets('layout.frame_period', 10_000), 'setup = dict(layout=dict(frame_period=10_000))'):
        assert load(text, frame_period=25_000).model.backbone.memory.step_scale == pytest.approx(0.2)
    cfg = load(in_all_datasets('layout.sensor_size', (96, 64)), sensor_size=(640, 480))
    assert (cfg.model.backbone.partition_size, cfg.test_dataloader.dataset.label_filter.clip_to) == ((2, 3), (95, 63))
    steps = pipeline(dict(type='ClipResize', scale=(96, 64)))
    cfg = load(in_all_datasets('pipeline', steps), representation=dict(bins=7), resize=(320, 256))
    assert cfg.test_dataloader.dataset.pipeline == steps
    assert (cfg.model.backbone.in_channels, cfg.model.backbone.partition_size) == (4, (2, 3))
    with pytest.warns(DataWarning, match='make different frames'):
        load(assignment('train_dataloader.dataset.pipeline', steps), representation=dict(bins=7))
    cfg = load('train_cfg = dict(max_iters=2000)', max_iters=4000)
    assert (cfg.train_cfg.max_iters, cfg.param_scheduler[-1].end) == (2000, 2000)
    assert load('train_cfg = dict(_delete_=True, by_epoch=True, max_epochs=3)', max_iters=9).train_cfg.max_epochs == 3


def test_a_flattened_config_takes_a_setup_with_one_warning(tmp_path, mmevent):
    path = tmp_path / 'flat.py'
    path.write_text(mmevent('config', 'rvt_tiny_gen1').out + f'setup = {SETUP}')
    with pytest.warns(DataWarning, match='replaces what the same file sets') as caught:
        cfg = load_config(path)
    assert len(caught) == 1
    assert effective_settings(cfg) == effective_settings(load_config('rvt_tiny_gen1', dict(setup=SETUP)))


def spans(cfg):
    return [(each.get('begin', 0), each.get('end')) for each in cfg.param_scheduler]


def test_a_warm_up_of_one_epoch_stays():
    yolox = load_config('mmdet::yolox/yolox_s_8xb8-300e_coco.py')
    assert spans(load_config(yolox, {'setup.max_epochs': 50})) == [(0, 1), (1, 48), (48, 50)]
    assert spans(load_config(yolox, {'setup.max_epochs': 10}))[0] == (0, 1)
    for within_epochs in (True, False):
        warm_up = dict(type='LinearLR', begin=0, end=1, convert_to_iter_based=within_epochs)
        cfg = Config(dict(train_cfg=dict(max_epochs=12), param_scheduler=[warm_up]))
        for epochs in (12, 13):
            assert load_config(cfg, {'setup.max_epochs': epochs}).param_scheduler == [warm_up]


@pytest.mark.parametrize(('steps', 'expected'), [(20, [(1, 20)]), (40, [(0, 2), (2, 40)])])
def test_a_shrunken_warm_up_stays_only_if_it_reaches_the_full_rate(steps, expected):
    assert spans(load_config('convlstm_demo', {'setup.max_iters': steps})) == expected
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    warm_up = LinearLR(optimizer, start_factor=0.5, end=steps // 20, by_epoch=False)
    for _ in range(3):
        optimizer.step()
        warm_up.step()
    assert (optimizer.param_groups[0]['lr'] == 1) == (len(expected) == 2)


@pytest.mark.parametrize('memory', ['S5', dict(type='S5')])
@pytest.mark.parametrize('setup', [dict(frame_period=25_000), dict(layout=dict(frame_period=25_000)), 'both'])
def test_the_step_of_s5_is_scaled_once(inherit, memory, setup):
    if setup == 'both':
        setup = dict(frame_period=25_000, layout=dict(type='prophesee', frame_period=25_000))
    path = inherit('rvt/rvt_tiny_gen1.py', f'{assignment("model.backbone.memory", memory)}\nsetup = {setup}')
    by_options = load_config('rvt_tiny_gen1', {'model.backbone.memory': memory, 'setup': setup})
    for cfg in (load_config(path), load_config(path, dict(setup=setup)), by_options, load_config(by_options)):
        assert cfg.model.backbone.memory == dict(type='S5', step_scale=0.5)


def test_without_a_sensor_size_two_sensors_train_together(tmp_path):
    for name, size in dict(a=(64, 48), b=(640, 480)).items():
        write_recording(tmp_path / name / 'train', name, [250_000], size, box=(size[0] - 50, 5, size[0] - 10, 45))
    options = {'data_root': [str(tmp_path / 'a'), str(tmp_path / 'b')], 'setup.sensor_size': None}
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', DataWarning)
        recordings = build_loader('rvt_tiny_gen1', options=options).dataset.recordings
    assert [(each.size, len(each.boxes)) for each in recordings] == [((64, 48), 1), ((640, 480), 1)]


def test_a_description_keeps_the_arguments_of_a_transform_or_model():
    arguments = dict(only=[1], exclude=('a',), indices=3, data_root='masks', table={0: 1}, pretrained=False)
    cfg = load_config('convlstm_demo', {'setup.splits': '', 'setup.held_out': ['secret']})
    cfg.model.backbone.update(arguments)
    cfg.model.neck.update(pretrained='secret.pth', init_cfg=dict(type='Pretrained', checkpoint='secret.pth'))
    cfg.test_dataloader.dataset.pipeline[0].update(arguments)
    cfg.train_dataloader.dataset = dict(type='ConcatDataset', datasets=(cfg.train_dataloader.dataset,))
    meta = describe_model(cfg)
    stored = meta[DESCRIPTION_KEY]
    assert stored['version'] == 2 and 'secret' not in stored['config'] and 'work_dirs' not in stored['config']
    described = described_config(dict(meta=meta), 'a.pth')
    assert described.model.backbone == cfg.model.backbone
    assert described.test_dataloader.dataset.pipeline == cfg.test_dataloader.dataset.pipeline
    for planted in (
        dict(model=dict(pretrained='a.pth')),
        dict(model={'{}': [[0, 0], ['type', 'os.mkdir']]}),
        dict(test_dataloader=dict(dataset=dict(data_root='/'))),
    ):
        stored['config'] = json.dumps(planted)
        with pytest.raises(InputError, match='may not import'):
            described_config(dict(meta=meta), 'a.pth')


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_text_stays_text_in_every_written_config(simulated, tmp_path, mmevent):
    names = ('{{fileDirname}}', "{{{$HOME:x}}} it's {{_base_.model}}")
    options = {'setup.classes': names, 'setup.max_iters': 1, 'val_dataloader': None, 'log_level': 'WARNING'}
    cfg = load_config('convlstm_demo', dict(options, data_root=str(simulated), work_dir=str(tmp_path)))
    for suffix in ('.py', '.json', '.yaml'):
        (tmp_path / f'written{suffix}').write_text(config_text(cfg, suffix))
    (tmp_path / 'printed.py').write_text(mmevent('config', tmp_path / 'written.py').out)
    run_training(cfg)
    paths = [*tmp_path.rglob('*.py'), tmp_path / 'written.json', tmp_path / 'written.yaml']
    assert len(paths) == 6
    for path in paths:
        assert tuple(load_config(path).train_dataloader.dataset.metainfo.classes) == names, path
