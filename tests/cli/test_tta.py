"""Each route either applies ``model.tta`` or says that it does not."""

import json
import warnings

import numpy as np
import pytest
import torch

from mmevent import InputError, StreamingDetector, auto_label, detect, evaluate_model, read_boxes, train_model
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.utils.errors import DataWarning
from tests.engine.test_distributed import ROUNDING, detections, loader_options, run_jobs
from tests.models.stock import stock_detector
from tests.test_one_answer import assert_same_boxes

NAME = 'simulated_000'
TTA = {'model.tta': True}


@pytest.fixture
def options(simulated, tmp_path):
    return dict(data_root=str(simulated), work_dir=str(tmp_path / 'work'), log_level='WARNING')


def as_flags(options):
    return ['--cfg-options', *(f'{key}={value}' for key, value in options.items())]


@pytest.mark.parametrize('threshold', [0.01, 0.1])
def test_test_and_infer_give_the_same_boxes(mmevent, trained, simulated, options, tmp_path, threshold):
    model = trained / 'model.pth'
    for name, flags in dict(plain=[], merged=['--tta', '--track']).items():
        flags += ['--out', tmp_path / name, '--score-thr', threshold, *as_flags(options)]
        assert 'model' not in mmevent('test', 'convlstm_demo', model, *flags).err
    flags = ['--out', tmp_path / 'infer', '--no-video', '--score-thr', threshold, *as_flags(TTA)]
    assert 'warning' not in mmevent('infer', model, simulated / f'test/{NAME}_td.dat', *flags).err.lower()
    plain, merged, inferred = (
        read_boxes(tmp_path / name / f'{NAME}_bbox.npy') for name in ('plain', 'merged', 'infer')
    )
    assert_same_boxes(merged, inferred, threshold, 'test')
    assert not np.isin(merged['x'], plain['x']).all()
    runs = [json.loads((tmp_path / name / 'run.json').read_text()) for name in ('plain', 'merged')]
    assert [run['provenance'].get('tta') for run in runs] == [None, 'mirror']


@pytest.mark.slow
def test_the_result_depends_on_neither_ranks_nor_lanes(trained, options, tmp_path):
    scores = evaluate_model('convlstm_demo', trained / 'model.pth', cfg_options=options, tta=True, out=tmp_path / 'one')
    assert scores['event/mAP'] > 0.02
    jobs = []
    for number, case in enumerate([(1, 5, 1), (2, 1, 0)]):
        job = dict(config='convlstm_demo', checkpoint=trained / 'model.pth', out=tmp_path / str(number))
        jobs.append(dict(job, options=options | TTA | loader_options(*case)))
    run_jobs(2, tmp_path, jobs)
    for job in jobs:
        assert json.loads((tmp_path / f'{job["out"]}_1.json').read_text()) == pytest.approx(scores, abs=ROUNDING)
        for name, expected in detections(tmp_path / 'one').items():
            np.testing.assert_allclose(detections(job['out'])[name], expected, rtol=0, atol=2e-3)


@pytest.mark.slow
def test_training_and_resuming_are_unchanged_and_the_checkpoint_keeps_the_setting(trained, options, tmp_path):
    options |= {'setup.max_iters': 2, 'default_hooks.checkpoint.interval': 1, 'load_from': str(trained / 'model.pth')}
    options |= {'train_cfg.val_interval': 2, 'train_dataloader.batch_size': 2}
    runs = dict(plain={}, merged=dict(cfg_options=options | TTA))
    runs['resumed'] = dict(runs['merged'], resume=tmp_path / 'plain/iter_1.pth')
    scores = set()
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        for name, settings in runs.items():
            runner = train_model('convlstm_demo', **{'cfg_options': options, **settings}, work_dir=tmp_path / name)
            scores.add(runner.message_hub.get_scalar('val/event/mAP').current())
        assert StreamingDetector(tmp_path / 'merged/iter_2.pth').stream().tta
        assert not StreamingDetector('convlstm_demo', tmp_path / 'merged/iter_2.pth').stream().tta
    assert len(scores) == 1 and scores.pop() > 0
    plain, merged, resumed = (read_checkpoint(tmp_path / name / 'iter_2.pth')['state_dict'] for name in runs)
    torch.testing.assert_close([merged, resumed], [plain, plain], rtol=0, atol=0)


@pytest.mark.slow
def test_an_onnx_file_and_the_benchmark_say_that_they_have_one_pass(mmevent, trained, options, tmp_path):
    file = tmp_path / 'model.onnx'
    assert 'no mirrored pass' in mmevent('export', trained / 'model.pth', file, *as_flags(TTA)).err
    assert 'give its checkpoint' in mmevent('test', 'convlstm_demo', file, '--tta', *as_flags(options), status=1).err
    assert 'without the mirrored pass' in mmevent('test', 'convlstm_demo', file, *as_flags(options | TTA)).err
    assert 'one pass' in mmevent('benchmark', 'convlstm_demo', '--frames', 1, *as_flags(TTA)).err


def test_detect_follows_the_setting_of_a_live_model(trained, simulated):
    recording = simulated / f'test/{NAME}_td.dat'
    detector = StreamingDetector(trained / 'model.pth')
    plain = detect(detector, recording).to_pandas()
    detector.model.tta = True
    merged = detect(detector, recording).to_pandas()
    assert len(merged) and not merged.equals(plain)
    assert merged.equals(detect(trained / 'model.pth', recording, cfg_options=TTA).to_pandas())


def test_a_teacher_does_not_mirror_twice(trained, simulated, tmp_path):
    found = []
    for tta in (False, True):
        settings = dict(teacher=str(trained / 'model.pth'), cfg_options={'model.tta': tta})
        settings['cleaning'] = dict(drop_below=0.05, ignore_below=0.05)
        auto_label(simulated / f'test/{NAME}_td.dat', tmp_path / str(tta), **settings)
        found.append(read_boxes(tmp_path / f'{tta}/{NAME}_bbox.npy'))
    assert len(found[0])
    np.testing.assert_array_equal(*found)


def test_a_detector_of_single_frames_is_refused_with_advice(trained, options):
    cfg = load_config('convlstm_demo', options)
    cfg.model = stock_detector('FCOS')
    with pytest.raises(InputError, match=r'FCOS takes single frames.*DetectorWithMemory'):
        evaluate_model(cfg, trained / 'model.pth', tta=True)
    with pytest.raises(InputError, match='FCOS takes single frames'):
        StreamingDetector(cfg, trained / 'model.pth', options=TTA)
    with pytest.raises(InputError, match='does not fit'):  # It has got as far as the weights.
        StreamingDetector(cfg, trained / 'model.pth', options={'model.tta': False})


def test_mmdetections_own_settings_get_a_warning(trained, options):
    cfg = load_config('convlstm_demo', options)
    cfg.tta_model = dict(type='DetTTAModel')
    with pytest.warns(DataWarning, match="does not use the config's tta_model"):
        evaluate_model(cfg, trained / 'model.pth')
