"""What a sweep makes of its arguments, and which settings share a training."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mmengine.hooks import EMAHook

from mmevent import DataWarning, InputError, load_config, run_sweep
from mmevent.cli import build_parser
from mmevent.workflows.sweep.plan import name_tests
from mmevent.workflows.sweep.settings import combinations, resolve_settings

LR = 'optim_wrapper.optimizer.lr'
DATA = dict(train='a', val='b', test='c')
PARSER = build_parser(only=['sweep'])


def parse(*words):
    return PARSER.parse_args(['sweep', 'a.py', '--seeds', '0', '--out', 'out', *words])


@pytest.fixture(scope='module')
def config():
    return load_config('convlstm_demo', {'custom_hooks': [dict(type='EMAHook'), dict(type='NumClassCheckHook')]})


def settings_of(config, vary, options=None):
    return resolve_settings(config, combinations(vary, False, 1), options or {})


def count_trainings_and_tests(settings, data=None):
    tests = [row[0] for row in name_tests(settings, data or [DATA] * len(settings), [0], False)]
    return len({test.rpartition('/')[0] for test in tests}), len(set(tests))


@pytest.mark.parametrize(
    ('text', 'values'),
    [
        ('k=-1,1e-3,True,None,big car', [-1, 0.001, True, None, 'big car']),
        ('k=[1,2],(3,4),[[5],[a b]],[]', [[1, 2], (3, 4), [[5], ['a b']], []]),
        ("k='a, b',\"c (\",it's,=1+1", ['a, b', 'c (', "it's", '=1+1']),
        ("k=1, 2 ,''", [1, 2, '']),
        ("data_root=2024,'my data, old',[a,b]", ['2024', 'my data, old', ['a', 'b']]),
    ],
)
def test_values(text, values):
    assert repr(list(parse('--vary', text).vary.values())) == repr([values])


WORDS = st.sampled_from(['1', '-2.5', '1e-3', 'true', 'None', 'a', 'big car', '$x', "'7'"])
VALUES = st.recursive(WORDS, lambda inner: st.lists(inner, max_size=3).map(lambda items: f'[{",".join(items)}]'))


@settings(max_examples=25)
@given(st.lists(VALUES, min_size=1, max_size=3))
def test_each_value_is_read_as_cfg_options_reads_it(texts):
    expected = [parse('--cfg-options', f'k={text}').cfg_options['k'] for text in texts]
    assert repr(parse('--vary', f'k={",".join(texts)}').vary['k']) == repr(expected)


@pytest.mark.parametrize('words', [['k'], ['=1'], ['k='], ['k=1,,2'], ['k=1,'], ['k=[1,2'], ['k=1', '--vary', 'k=2']])
def test_a_malformed_option_is_a_usage_error(words, capsys):
    with pytest.raises(SystemExit, match='2'):
        parse('--vary', *words)
    assert 'mmevent sweep: error' in capsys.readouterr().err


def test_the_grid_and_the_ablation():
    vary = dict(a=[1, 2], b=['x', 'y', 'z'])
    grid, ablation = ([''.join(map(str, row.values())) for row in combinations(vary, one, 1)] for one in (False, True))
    assert grid == ['1x', '1y', '1z', '2x', '2y', '2z']
    assert ablation == ['1x', '2x', '1y', '1z']
    assert combinations({}, False, 1) == combinations({}, True, 1) == [{}]


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(vary={'lr': [1, 2]}), f'no effect. The nearest real key is {LR}'),
        (dict(vary={'setup.clip_lenght': [1, 2]}), 'real key is clip_length'),
        (dict(vary={'model.test_cfg.threshold': [0.1, 0.2]}), 'no effect'),
        (dict(cfg_options={'log_levl': 'INFO'}), 'log_level'),
        (dict(vary={'optim_wrapper.clip_grad.max_nrom': [1, 2]}), 'misspelling of optim_wrapper.clip_grad.max_norm'),
        (dict(vary={'val_dataloader.batch_size': [1, 2]}), 'Vary test_dataloader.batch_size'),
        (dict(vary={'EMAHook': [False, True], 'EmaHook.momentum': [0.1]}), 'Did you mean EMAHook'),
        (dict(vary={'ClipMixUp': [False, True]}), r"Add dict\(type='ClipMixUp'"),
        (dict(vary={'EMAHook': [0.1, 0.2]}), 'must be False or True'),
        (dict(vary={'EMAHook.momentum': [0.1, 0.2]}, cfg_options={'EMAHook': False}), 'give the same config'),
        (dict(vary={LR: [1e-3, 0.001]}), 'a value twice'),
        (dict(vary={LR: 0.1}), 'needs a list'),
        (dict(vary={LR: [1, 2]}, cfg_options={LR: 3}), 'in both'),
        (dict(vary={'randomness.seed': [1, 2]}), '--seeds'),
        (dict(vary={f'k{number}': [1, 2] for number in range(60)}), 'the limit is 10,000'),
        (dict(cfg_options={'test_dataloader': None}), 'has no test_dataloader'),
        (dict(cfg_options={'custom_hooks': [dict(type='EarlyStoppingHook')]}), 'last step'),
        (dict(cfg_options={'custom_hooks': [object()]}), 'custom_hooks.0 is <object'),
        (dict(seeds=[1, 1]), 'only once'),
        (dict(seeds=[-1]), 'out of range'),
        (dict(seeds=3), 'must be a list'),
        (dict(jobs=0), '--jobs'),
    ],
)
def test_what_is_refused_before_anything_is_written(config, tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run_sweep(config, **{'seeds': [0], 'out': tmp_path / 'out', **arguments})
    assert not (tmp_path / 'out').exists()


def test_a_class_name_switches_and_sets_every_part_of_that_class(config):
    vary = {'EMAHook': [False, True], 'ClipRandomFlip': [False, True]}
    neither, flips, _, both = (each.cfg for each in settings_of(config, vary, {'ClipRandomFlip.prob': 0.25}))
    assert [hook.type for hook in neither.custom_hooks] == ['NumClassCheckHook']
    assert [hook.type for hook in both.custom_hooks] == ['EMAHook', 'NumClassCheckHook']
    steps = [step.type for step in neither.train_dataloader.dataset.pipeline]
    assert steps == ['LoadEventClip', 'RenderClip', 'PackClipInputs']
    assert [step.get('prob') for step in flips.train_dataloader.dataset.pipeline] == [None, 0.25, 0.25, None, None]
    (without,) = settings_of(config, {'DivergenceHook': [False]})
    assert without.cfg.default_hooks.divergence is None


@pytest.mark.parametrize(
    ('key', 'values', 'trainings'),
    [
        ('model.tta', [False, True], 1),
        ('model.reset_memory', ['video', 'frame'], 1),
        ('model.test_cfg.score_thr', [0.1, 0.2], 1),
        ('test_dataloader.dataset.split', ['val', 'test'], 1),
        ('test_evaluator.protocol', ['coco', 'gen1'], 1),
        ('setup.protocol', ['coco', 'gen1'], 1),
        (LR, [0.1, 0.2], 2),
        ('EMAHook', [False, True], 2),
        ('setup.clip_length', [2, 3], 2),
        ('model.backbone.depth', [1, 2], 2),
    ],
)
def test_only_a_setting_that_changes_the_weights_trains_again(config, key, values, trainings):
    assert count_trainings_and_tests(settings_of(config, {key: values})) == (trainings, 2)


@pytest.mark.parametrize(
    'key',
    [
        'train_dataloader.num_workers',
        'test_dataloader.num_workers',
        'default_hooks.logger.interval',
        'default_hooks.checkpoint.interval',
    ],
)
def test_a_setting_that_changes_no_result_repeats_nothing(config, key):
    assert count_trainings_and_tests(settings_of(config, {key: [1, 2]})) == (1, 1)


def test_a_test_setting_trains_again_where_training_reads_it(config):
    plateau = {'param_scheduler': [dict(type='ReduceOnPlateauLR', monitor='event/mAP')]}
    assert count_trainings_and_tests(settings_of(config, {'model.test_cfg.score_thr': [0.1, 0.2]}, plateau)) == (2, 2)
    two_stages = {'model.bbox_head.type': 'RPNHead'}
    assert count_trainings_and_tests(settings_of(config, {'model.test_cfg.rpn.nms_pre': [1, 2]}, two_stages)) == (2, 2)


def test_the_data_the_weights_and_amp_count_too(config, tmp_path):
    weights = tmp_path / 'start.pth'
    settings = settings_of(config, {}, {'load_from': str(weights)})
    for stage, expected in dict(train=(2, 2), val=(1, 1), test=(1, 2)).items():
        assert count_trainings_and_tests(settings * 2, [DATA, {**DATA, stage: 'other'}]) == expected
    names = set()
    for content, amp in [(b'1', False), (b'2', False), (b'2', True)]:
        weights.write_bytes(content)
        names.add(name_tests(settings, [DATA], [0], amp)[0][0].rpartition('/')[0])
    assert len(names) == 3


def test_classes_in_a_config_become_names(config):
    (setting,) = settings_of(config, {'EMAHook.momentum': [0.5]}, {'custom_hooks': [dict(type=EMAHook)]})
    assert setting.cfg.custom_hooks == [dict(type='mmengine.hooks.ema_hook.EMAHook', momentum=0.5)]


def test_each_run_saves_its_last_step_in_its_own_folder(config):
    hook = dict(type='CheckpointHook', out_dir='shared', save_last=False, save_optimizer=False)
    with pytest.warns(DataWarning, match='out_dir is not used'):
        (setting,) = settings_of(config, {}, {'default_hooks.checkpoint': hook})
    saving = setting.cfg.default_hooks.checkpoint
    assert saving.save_last and saving.save_optimizer and 'out_dir' not in saving
