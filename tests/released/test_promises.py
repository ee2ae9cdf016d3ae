"""Programs keep working, and stored data keeps opening. Each release is taken from git history, and run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from mmengine.config import Config
from mmengine.runner import Runner

from mmevent import open_events, read_boxes
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.config import load_config
from mmevent.labels.empty_frames import read_empty_frames
from mmevent.utils.outputs import OutputGuard
from tests.helpers import ROOT, named_examples, run
from tests.released.produce import BROWSE, MODEL, RECORDING
from tests.released.surface import describe_surface
from tests.test_configs import train_and_test, write_data
from tests.test_docs import run_commands

RELEASES = ('e9fdd6e', 'a61633a')


@pytest.fixture(scope='session', params=RELEASES)
def release(request, tmp_path_factory):
    """A folder with the release's ``source``, and the ``files`` that it wrote."""
    archive = subprocess.run(['git', 'archive', request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f'this is not a clone that has the commit {request.param}')
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if 'PYTEST_XDIST_WORKER' in os.environ else folder) / request.param
    with FileLock(f'{folder}.lock'):
        if not (folder / 'files/converted.pth').exists():
            for name in ('source', 'files'):
                (folder / name).mkdir(parents=True, exist_ok=True)
            subprocess.run(['tar', 'x'], cwd=folder / 'source', input=archive.stdout, check=True)
            command = [sys.executable, Path(__file__).with_name('produce.py'), folder / 'source']
            path = os.pathsep.join([str(folder / 'source'), os.environ.get('PYTHONPATH', '')])
            run(command, folder / 'files', on_cpu=True, PYTHONPATH=path, MMEVENT_CACHE=folder / 'files/cache')
    return folder


@pytest.fixture
def files(release, tmp_path, monkeypatch):
    """A copy of the release's files, as the current folder."""
    copy = shutil.copytree(release / 'files', tmp_path / 'files')
    config = copy / MODEL[0]
    written = config.stat()
    config.write_text(config.read_text().replace(str(release / 'files'), str(copy)))
    os.utime(config, ns=(written.st_atime_ns, written.st_mtime_ns))
    monkeypatch.chdir(copy)
    return copy


def incompatibility(old, new):
    """Old arguments keep their name, place and default. New ones have a default."""
    positional = [[entry for entry in each if entry[1] == 'POSITIONAL_OR_KEYWORD'] for each in (old, new)]
    for before, now in zip(positional[0], [*positional[1], None]):
        if now is None or before[0] != now[0] or before[2] not in (True, now[2]):
            return f'{before} became {now}'
    names = [{entry[0]: entry for entry in each if 'VAR' not in entry[1]} for each in (old, new)]
    required = [name for name, entry in names[1].items() if entry[2] is True and name not in names[0]]
    takes_more = [any(entry[1] == 'VAR_KEYWORD' for entry in each) for each in (old, new)]
    return required or names[0].keys() - names[1].keys() or takes_more == [True, False]


def test_public_names_arguments_flags_and_weights_are_all_still_there(release):
    old, new = json.loads((release / 'files/surface.json').read_text()), describe_surface()
    assert len(old['callables']) > 200
    for part in ('callables', 'registered', 'configs'):
        assert not set(old[part]) - set(new[part])
    # A flag that now takes any value still takes the old choices.
    assert not [flag for flag in old['flags'] if not {flag, f'{flag.rpartition(" ")[0]} '} & set(new['flags'])]
    broken = {name: incompatibility(was, new['callables'][name] or []) for name, was in old['callables'].items() if was}
    assert not {name: fault for name, fault in broken.items() if fault}
    assert old['weights'] == {name: new['weights'][name] for name in old['weights']}


@pytest.mark.slow
@pytest.mark.parametrize('page', ['README.md', 'docs/own_data.md', 'docs/scoring.md', 'docs/inference.md'])
def test_the_released_manuals_commands_and_examples(release, files, capsys, page):
    examples = named_examples(release / 'source' / page)
    for name, source in examples.items():
        Path(name).write_text(source)
    run_commands(release / 'source' / page, capsys)
    programs = [name for name, source in examples.items() if '_base_' not in source]
    if programs:
        run([sys.executable, '-c', f'import runpy; [runpy.run_path(name) for name in {programs}]'])


def test_the_released_manuals_configs_under_a_plain_runner(release, files):
    for name, source in named_examples(release / 'source/docs/existing_project.md').items():
        Path(name).write_text(source)
    for name, start in {'frames.py': None, 'clips.py': 'work_dirs/frames/iter_2.pth'}.items():
        cfg = Config.fromfile(name)
        cfg.merge_from_dict({'train_cfg.max_iters': 2, 'load_from': start, 'log_level': 'WARNING'})
        runner = Runner.from_cfg(cfg)
        runner.train()
        assert runner.message_hub.get_scalar('train/loss').current() > 0


@pytest.mark.parametrize('name', ['rvt/rvt_tiny_gen1_preprocessed', 'recurrent_yolox/recurrent_yolox_vtei_pedro'])
def test_released_config_files_train_and_test(release, tmp_path, name):
    path = release / f'source/configs/{name}.py'
    write_data(tmp_path, load_config(path).test_dataloader.dataset)
    train_and_test(path, tmp_path, tmp_path / 'work')


def test_its_checkpoint_and_its_saved_detections_score_the_same(mmevent, files):
    expected = json.loads(Path('scores.json').read_text())
    assert expected['event/mAP'] > 0.02
    for labels in ('work_dirs/demo/data/test', 'tested/labels'):
        rescored = json.loads(mmevent('score', labels, 'tested', '--protocol', 'coco', '--json').out)
        assert {f'event/{key}': value for key, value in rescored.items()} == pytest.approx(expected, abs=1e-12)
    for config, checkpoint in (MODEL, ('convlstm_demo', 'work_dirs/demo/logs/iter_60.pth')):
        assert not mmevent('test', config, checkpoint, '--metrics', 'now.json').err
        scores = json.loads(Path('now.json').read_text())
        expected.pop('event/checkpoint', None)
        assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-3)


def test_its_half_finished_run_resumes_to_the_same_weights(mmevent, files):
    logs = files / 'work_dirs/demo/logs'
    expected, halfway = (read_checkpoint(logs / f'iter_{step}.pth') for step in (60, 58))
    assert halfway['mmevent_resume']['lanes']
    (logs / 'iter_60.pth').unlink()
    (logs / 'last_checkpoint').write_text('/where/it/was/iter_58.pth')
    assert 'No saved state' not in mmevent('train', MODEL[0], '--resume').out
    resumed = read_checkpoint(logs / 'iter_60.pth')['state_dict']
    key = 'backbone.stem.0.weight'
    step, miss = ((weights[key] - expected['state_dict'][key]).norm() for weights in (halfway['state_dict'], resumed))
    assert miss < 0.01 * step
    torch.testing.assert_close(resumed, expected['state_dict'], rtol=1e-3, atol=1e-3)


def test_its_other_files_open_and_its_results_are_replaced_by_a_second_run(mmevent, files, release, monkeypatch):
    monkeypatch.setenv('MMEVENT_CACHE', str(release / 'files/cache'))
    assert open_events(release / 'files/events.txt').read().t.tolist() == list(range(1000, 99_000, 1000))
    assert read_checkpoint('converted.pth')['state_dict']['backbone.stages.0.downsample.weight'].all()
    expected = read_boxes('inferred/simulated_000_bbox.npy')
    mmevent('infer', *MODEL, RECORDING, '--out', 'inferred')
    found = read_boxes('inferred/simulated_000_bbox.npy')
    best = [np.sort(boxes['class_confidence'])[-50:] for boxes in (found, expected)]
    np.testing.assert_allclose(*best, atol=1e-3)
    mmevent('test', *MODEL, '--out', 'tested', '--metrics', 'scores.json')
    mmevent('convert', 'rvt', 'rvt.ckpt', 'converted.pth')
    mmevent(*BROWSE)
    OutputGuard('export').check(Path('released.onnx'))
    OutputGuard('demo').check(*(release / 'files' / name for name in [*MODEL, RECORDING]))


@pytest.mark.parametrize('release', RELEASES[1:], indirect=True)
def test_its_described_checkpoint_onnx_file_and_table_of_frames(mmevent, files):
    expected = np.sort(read_boxes('inferred/simulated_000_bbox.npy')['class_confidence'])[-50:]
    for model in (MODEL[1], 'released.onnx'):
        mmevent('infer', model, RECORDING, '--out', 'now', '--no-video')
        found = np.sort(read_boxes('now/simulated_000_bbox.npy')['class_confidence'])[-50:]
        np.testing.assert_allclose(found, expected, atol=1e-3)
    assert not mmevent('test', MODEL[0], 'released.onnx', '--metrics', 'now.json').err
    before, now = (json.loads(Path(name).read_text())['event/mAP'] for name in ('scores.json', 'now.json'))
    assert now == pytest.approx(before, abs=1e-3)
    mmevent('labels', 'import', 'labels.xml', '--frames', 'frames', '--out', 'again/a_bbox.npy')
    boxes = [np.sort(read_boxes(f'{folder}/a_bbox.npy'), order=['t', 'x']) for folder in ('imported', 'again')]
    np.testing.assert_array_equal(*(each[['t', 'x', 'y', 'w', 'h', 'class_id']] for each in boxes))
    empty = [read_empty_frames(Path(folder, 'a_empty.json')).times.tolist() for folder in ('imported', 'again')]
    assert empty[0] and empty[0] == empty[1]
