"""Settings without an effect, of the wrong type, or other than the checkpoint's."""

import resource
import shutil
import warnings

import pytest

from mmevent import DataWarning, StackedHistogram
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.cli import build_parser
from mmevent.config import find_config, load_config, shipped_configs

DATASET = 'test_dataloader.dataset'


@pytest.mark.parametrize(
    ('option', 'real_key'),
    [
        ('dataroot', 'data_root'),
        ('frame_period', 'setup.frame_period'),
        ('window', 'train_dataloader.dataset.layout.window'),
        ('batch_size', 'train_dataloader.batch_size'),
        ('render.representation.cutoff', 'train_dataloader.dataset.pipeline.3.representation.cutoff'),
        ('test_pipeline.1.representation.bins', 'val_dataloader.dataset.pipeline.1.representation.bins'),
        ('modle.reset_memory', 'model.reset_memory'),
        ('model.test_cfg.score_threshold', 'model.test_cfg.score_thr'),
        ('model.test_cfg.max_per_img', 'one of score_thr, nms'),
        ('env_cfg.cudnn_benchmarks', 'env_cfg.cudnn_benchmark'),
    ],
)
def test_an_option_without_an_effect_is_reported_with_the_nearest_real_key(mmevent, option, real_key):
    (line,) = mmevent('config', 'convlstm_demo', '--cfg-options', f'{option}=1').err.splitlines()
    assert f'{option} has no effect. The nearest real key is {real_key}' in line


def test_a_variable_that_a_child_config_sets_in_vain_is_reported(tmp_path):
    path = tmp_path / 'mine.py'
    path.write_text(f"_base_ = [{str(find_config('convlstm_demo'))!r}]\ndata_root = 'mine'\nfor_my_hook = 'x'")
    with pytest.warns(DataWarning, match='top-level data_root has no effect') as caught:
        load_config(path)
    assert [warning.category for warning in caught].count(DataWarning) == 1


def test_shipped_and_printed_configs_stay_quiet(mmevent, tmp_path):
    (tmp_path / 'own.py').write_text(mmevent('config', 'convlstm_demo').out)
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        for config in (*shipped_configs(), tmp_path / 'own.py'):
            load_config(config, {'data_root': 'x', 'model.test_cfg.score_thr': 0.5, 'compile': False})


@pytest.mark.parametrize(
    'option',
    [
        'train_dataloader.dataset.clip_length=2.5',
        'train_dataloader.dataset.clip_length=None',
        'train_dataloader.batch_size=2.5',
        'train_dataloader.num_workers=-1',
        'train_dataloader.num_worker=1',
        'train_dataloader.dataset.pipeline.3.representation.bins=2.5',
        'train_dataloader.dataset.pipeline.1.prob=half',
        'train_dataloader.dataset.label_filter.clip_to=100',
        'train_dataloader.dataset.label_filter.min_side=ten',
        'train_dataloader.dataset.label_filter.class_map=[0,car]',
        'train_dataloader.dataset.layout.frame_period=fast',
        'train_dataloader.dataset.layout=3',
        'train_dataloader.dataset.indices=1.5',
        'train_cfg.val_interval=0',
        'randomness.seed=-1',
        'optim_wrapper.optimizer.type=adamw',
        'optim_wrapper.optimizer.lr=fast',
        'val_evaluator.protocol.skip=1',
        'model.test_cfg.score_thr=high',
        'model.backbone.depth=deep',
        'model.test_cfg.nms=0.5',
        'model.test_cfg.nms.iou_thr=0.5',
    ],
)
def test_a_value_of_the_wrong_type_gets_one_line_that_names_it(mmevent, simulated, tmp_path, option):
    options = ['--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}', option]
    (line,) = mmevent('train', 'convlstm_demo', *options, status=1).err.splitlines()
    assert option.partition('=')[0].rpartition('.')[2] in line


def test_a_protocol_that_is_a_dict_and_a_whole_number_with_a_point(mmevent, simulated, tmp_path):
    assert StackedHistogram(bins=2.0).channels == 4
    (tmp_path / 'mine.py').write_text(
        f'_base_ = [{str(find_config("convlstm_demo"))!r}]\ntrain_cfg = dict(max_iters=1e0)\n'
        'test_evaluator = dict(protocol=dict(_delete_=True, no_such=1))'
    )
    options = ['--work-dir', tmp_path, '--cfg-options', f'data_root={simulated}']
    mmevent('train', tmp_path / 'mine.py', *options)
    (line,) = mmevent('test', tmp_path / 'mine.py', tmp_path / 'iter_1.pth', *options, status=1).err.splitlines()
    assert 'protocol' in line


@pytest.mark.parametrize('name', ['2024', 'My Data', 'a, b', '[new] (2', "it's"])
def test_a_path_stays_as_it_is_typed(mmevent, simulated, tmp_path, monkeypatch, name):
    shutil.copytree(simulated / 'train', tmp_path / name / 'train')
    monkeypatch.chdir(tmp_path)
    mmevent('browse', 'convlstm_demo', '--out', 'out', '--num-clips', 1, '--cfg-options', f'data_root={name}')


def test_lists_and_names_with_spaces(tmp_path):
    def parsed(option):
        return build_parser().parse_args(['config', '--cfg-options', option]).cfg_options[option.partition('=')[0]]

    assert parsed('classes=[traffic light, car]') == ['traffic light', 'car']
    assert parsed('size=(3, 4)') == (3, 4)
    assert parsed('data_root=[my a, b]') == ['my a', 'b']
    assert parsed(f'data_root=a,{tmp_path}') == ['a', str(tmp_path)]
    assert parsed('work_dir=new runs, 2') == 'new runs, 2'


def test_too_little_shared_memory_names_the_remedy(mmevent, simulated, tmp_path):
    """A limit on the size of files makes the workers' shared memory fail, as a small /dev/shm does."""
    options = [f'data_root={simulated}', 'train_dataloader.num_workers=1', 'train_dataloader.dataset.clip_length=200']
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, limits[1]))
    try:
        error = mmevent('train', 'convlstm_demo', '--work-dir', tmp_path, '--cfg-options', *options, status=1).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(error.splitlines()) == 1 and '--shm-size' in error


def test_a_checkpoint_records_its_frames(trained):
    for path in (trained / 'model.pth', *trained.glob('logs/iter_*.pth')):
        assert read_checkpoint(path)['meta']['mmevent_frames'] == dict(
            version=1,
            representations=[dict(type='StackedHistogram', bins=2, cutoff=10, overflow='saturate', channels=4)],
            frame_period=50_000,
            window=50_000,
            frames='causal',
            window_events=None,
            sensor_sizes=[(128, 96)],
            classes=['box', 'ball'],
        )


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ([], None),
        (
            [f'{DATASET}.pipeline.1.representation.{key}' for key in ('type=MixedDensityStack', 'bins=4')],
            "trained with StackedHistogram(bins=2, cutoff=10, overflow='saturate'), not MixedDensityStack(bins=4",
        ),
        ([f'{DATASET}.metainfo.classes=[ball,box]'], "('box', 'ball'), not ('ball', 'box') (in another order"),
        ([f'{DATASET}.layout.frame_period=25000'], 'frame_period=50000, not 25000'),
        ([f'{DATASET}.layout.window_events=2000'], 'window_events=None, not 2000'),
        (['val_dataloader.dataset.split=val'], f'nearest real key is {DATASET}.split'),
    ],
)
def test_a_run_that_differs_from_its_checkpoint_is_told_and_still_runs(
    mmevent, trained, simulated, tmp_path, options, message
):
    model, options = (
        [trained / 'config.py', trained / 'model.pth'],
        ['--cfg-options', f'data_root={simulated}', *options],
    )
    for command in (
        ['test', *model, '--work-dir', tmp_path],
        ['infer', *model, simulated / 'test', '--no-video', '--out', tmp_path],
    ):
        warned = mmevent(*command, *options).err
        assert warned.count(message) == 1 if message else 'warning' not in warned
