"""No command writes over an input, or over a file that mmevent did not write."""

import json
import os
import resource
import shutil
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch

from mmevent import Events, InputError, open_events, read_boxes, write_boxes, write_dat
from mmevent.utils.outputs import OutputGuard, atomic_path, write_text
from tests.helpers import assert_same_events, random_events, run

NAME = 'simulated_000'


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob('*') if path.is_file()}


@pytest.fixture
def model(trained):
    return trained / 'config.py', trained / 'model.pth'


@pytest.fixture
def data(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / 'data')


def options(data):
    return ['--work-dir', data.parent / 'work', '--cfg-options', f'data_root={data}']


def test_testing_leaves_its_config_alone(mmevent, model, data, tmp_path):
    (tmp_path / 'work').mkdir()
    config = shutil.copy(model[0], tmp_path / 'work/mine.py')
    before = config.read_bytes()
    mmevent('test', config, model[1], *options(data), 'model.reset_memory=frame')
    mmevent('train', config, *options(data), 'train_cfg.max_iters=1')
    assert config.read_bytes() == before


def test_training_saves_its_config_unless_the_name_is_taken(mmevent, model, data, tmp_path):
    for iterations in (1, 2):
        mmevent('train', model[0], *options(data), f'train_cfg.max_iters={iterations}')
        assert f'max_iters={iterations}' in (tmp_path / 'work/config.py').read_text()
    (tmp_path / 'work/config.py').write_text('mine = 1')
    mmevent('train', model[0], *options(data), 'train_cfg.max_iters=1')
    assert (tmp_path / 'work/config.py').read_text() == 'mine = 1'


@pytest.mark.parametrize('name', [f'{NAME}_bbox.npy', f'{NAME}_bbox.csv', f'{NAME}.webm'])
def test_infer_replaces_only_its_own_results(mmevent, model, data, tmp_path, name):
    out, infer = tmp_path / 'out', ['infer', *model, data / f'test/{NAME}_td.dat', '--stop', 0.2, '--out']
    out.mkdir()
    shutil.copy(data / f'test/{NAME}_bbox.npy', out / name)
    before = contents(out)
    assert f'{name} was not written by mmevent' in mmevent(*infer, out, status=1).err
    assert contents(out) == before
    mmevent(*infer, out, '--overwrite')
    mmevent(*infer, moved := out.rename(tmp_path / 'moved'), '--score-thr', 0.2)
    with (moved / name).open('ab') as file:
        file.write(b'corrected')
    assert 'has been changed since' in mmevent(*infer, moved, status=1).err


@pytest.mark.parametrize('link', [os.symlink, os.link])
def test_labels_that_a_dataset_links_to_are_inputs_even_with_overwrite(mmevent, model, data, tmp_path, link):
    (store := tmp_path / 'store').mkdir()
    for path in data.glob('test/*_bbox.npy'):
        link(path.rename(store / path.name), path)
    before = contents(store)
    for flags in (['--out', store], ['--metrics', store / f'{NAME}_bbox.npy'], ['--metrics', model[1]]):
        assert 'overwrite the input' in mmevent('test', *model, *flags, '--overwrite', *options(data), status=1).err
    assert contents(store) == before


def test_every_command_refuses_a_foreign_file_and_replaces_its_own(mmevent, model, data, tmp_path):
    weights = {
        'mdl.backbone.stages.0.downsample_cf2cl.conv.weight': torch.rand(48, 20, 7, 7),
        'mdl.yolox_head.cls_preds.0.weight': torch.rand(3, 96, 1, 1),
    }
    torch.save(weights, tmp_path / 'a.ckpt')
    (out := tmp_path / 'out').mkdir()
    browse = ['browse', model[0], '--split', 'test', '--num-clips', 1, '--out', out, *options(data)[2:]]
    for name, command in {
        'scores.json': ['test', *model, '--metrics', out / 'scores.json', *options(data)],
        'run.json': ['test', *model, '--out', out, *options(data)],
        f'{NAME}_000000.png': ['test', *model, '--show-dir', out, *options(data)],
        'a.pth': ['convert', 'rvt', tmp_path / 'a.ckpt', out / 'a.pth'],
        'a.onnx': ['export', *model, out / 'a.onnx'],
        f'000_{NAME}.png': browse,
    }.items():
        (out / name).write_text('{"mine": 1}')
        assert name in mmevent(*command, status=1).err and (out / name).read_text() == '{"mine": 1}'
        (out / name).unlink()
        for _ in range(2):
            mmevent(*command)
    (out / 'config.py').write_text('mine = 1')
    assert 'config.py was not written' in mmevent('demo', '--work-dir', out, status=1).err


def test_checking_a_folder_lists_it_once(tmp_path):
    paths, listings = [tmp_path / f'{number}_bbox.npy' for number in range(300)], []
    with OutputGuard('infer').writing(*paths):
        for path in paths:
            path.write_text('result')
    sys.addaudithook(lambda event, args: event == 'os.scandir' and str(args[0]) == str(tmp_path) and listings.append(1))
    OutputGuard('infer').check(*paths)
    assert len(listings) == 1


def test_partial_files_of_a_killed_run_are_removed_and_those_of_a_live_one_kept(tmp_path):
    killed = 'import os, sys, mmevent.utils.outputs as o\nwith o.atomic_path(sys.argv[1]): os.kill(os.getpid(), 9)'
    run([sys.executable, '-c', killed, tmp_path / 'killed.npy'], succeeds=False)
    assert len(list(tmp_path.iterdir())) == 1
    with atomic_path(tmp_path / 'live.npy') as partial:
        OutputGuard('infer').check(tmp_path / 'other.npy')
        assert list(tmp_path.iterdir()) == [partial]


@contextmanager
def file_size_limit(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_whole_files_or_none_and_is_named(mmevent, model, data, tmp_path):
    infer = ['infer', *model, model[0].parent / f'data/test/{NAME}_td.dat', '--out']
    mmevent(*infer, tmp_path / 'whole')
    sizes = {path.suffix: path.stat().st_size for path in (tmp_path / 'whole').glob(f'{NAME}*')}
    cases = [('.webm', sizes['.webm'] - 1, ['--score-thr', 0.3]), ('.webm', sizes['.webm'] // 2, ['--score-thr', 0.3])]
    for suffix, limit, flags in [*cases, ('.csv', sizes['.csv'] - 1, ['--no-video'])]:
        with file_size_limit(limit):
            error = mmevent(*infer, tmp_path / 'cut', *flags, status=1).err
        assert f'Cannot write {tmp_path}/cut/{NAME}' in error and suffix in error
        assert not list((tmp_path / 'cut').glob(f'*{suffix}'))
    boxes = read_boxes(data / f'test/{NAME}_bbox.npy')
    for write in (
        lambda path: write_boxes(path, boxes),
        lambda path: write_dat(path, random_events(40), (40, 30)),
        lambda path: write_text(path, 'x' * 400),
    ):
        with file_size_limit(200), pytest.raises(InputError, match=r'Cannot write .*small'):
            write(tmp_path / 'small')
        assert not list(tmp_path.glob('*small*'))


@pytest.mark.parametrize('minutes', [30, 40, 72, 200])
@pytest.mark.parametrize('start', [0, 2**32 - 10**6])
def test_write_dat_keeps_a_pause_or_refuses_it(tmp_path, start, minutes):
    parts = [random_events(600, start=first, stop=first + 900_000) for first in (start, start + minutes * 60_000_000)]
    events = Events.concatenate(parts)
    if minutes > 71 or (start and minutes > 35):
        with pytest.raises(InputError, match=r'a\.dat.*cannot hold the long pause'):
            write_dat(tmp_path / 'a.dat', events, (40, 30))
    else:
        write_dat(tmp_path / 'a.dat', events, (40, 30))
        assert_same_events(open_events(tmp_path / 'a.dat').read(int(parts[1].t[0])), parts[1])


def test_saved_scores_say_what_was_tested(mmevent, model, data, tmp_path):
    flags = ['--out', tmp_path / 'out', '--metrics', tmp_path / 'm.json', *options(data)]
    mmevent('test', *model, *flags, 'model.test_cfg.score_thr=0.2', 'test_dataloader.dataset.split=val')
    expected = dict(split='val', score_thr=0.2, checkpoint='model.pth', frames='causal')
    assert {key: json.loads((tmp_path / 'm.json').read_text())[f'event/{key}'] for key in expected} == expected
    assert json.loads((tmp_path / 'out/run.json').read_text())['provenance'] == expected
    assert 'checkpoint model.pth' in mmevent('score', data / 'val', tmp_path / 'out', '--protocol', 'coco').out
    assert np.load(tmp_path / f'out/{NAME}_bbox.npy')['class_confidence'].min() >= 0.2
    aloud = ['log_level=INFO', 'experiment_name=aloud']  # Two runs of one name and second would share a logger.
    assert 'Tested 18 of 18 frames' in mmevent('test', *model, *options(data), *aloud).out


def test_a_result_is_replaced_only_by_the_command_that_wrote_it(mmevent, model, trained, data, tmp_path):
    demo = shutil.copytree(trained, tmp_path / 'demo')
    before = contents(demo)
    for command in (
        ['infer', *model, data / 'test', '--out', demo / 'data/test'],
        ['export', *model, demo / 'model.pth'],
        ['test', *model, '--metrics', next(demo.glob('logs/iter_*.pth')), *options(data)],
    ):
        assert '--overwrite' in mmevent(*command, status=1).err
    assert contents(demo) == before
    twice = ['--out', tmp_path / 'out', '--metrics', tmp_path / 'out/run.json']
    assert 'both be written' in mmevent('test', *model, *twice, *options(data), status=1).err


def test_base_configs_and_pretrained_weights_are_inputs(mmevent, model, data, tmp_path):
    train = [*options(data), 'train_cfg.max_iters=1']
    mmevent('train', model[0], *train)
    before = (tmp_path / 'work/config.py').read_bytes()
    (tmp_path / 'config.py').write_text("_base_ = ['work/config.py']")
    mmevent('train', tmp_path / 'config.py', *train, 'model.reset_memory=frame')
    assert (tmp_path / 'work/config.py').read_bytes() == before
    start = ['model.init_cfg.type=Pretrained', f'model.init_cfg.checkpoint={tmp_path}/work/iter_1.pth']
    assert 'overwrite the input' in mmevent('train', model[0], *train, *start, status=1).err
    (tmp_path / 'work/last_checkpoint').unlink()
    assert 'Name one: --resume' in mmevent('train', model[0], '--resume', *train, status=1).err


def test_scoring_other_labels_than_the_runs_is_reported(mmevent, model, data, tmp_path):
    mmevent('test', *model, '--out', tmp_path / 'out', *options(data))
    score = ['score', data / 'test', tmp_path / 'out']
    assert not mmevent(*score).err
    boxes = read_boxes(path := data / f'test/{NAME}_bbox.npy')
    boxes['t'] += 1
    write_boxes(path, boxes)
    assert 'is not the file that the run was tested with' in mmevent(*score).err


def test_a_file_that_cannot_be_read_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match='absent'), atomic_path(tmp_path / 'a.txt'):
        (tmp_path / 'absent.npy').read_bytes()
