"""Each output of each command is aimed at each of its inputs: the input lies where the output would go."""

import os
import re
import shlex
import shutil
from pathlib import Path

import h5py
import pytest
import torch

from mmevent import InputError, load_config, open_events
from mmevent.cli import COMMANDS, build_parser, main
from mmevent.engine import run_test
from mmevent.simulation import SensorSettings
from mmevent.simulation.demo_scenes import write_split
from mmevent.utils.outputs import OutputGuard, protecting_inputs, write_text

EVENTS, LABELS = 'data/test/simulated_000_td.dat', 'data/test/simulated_000_bbox.npy'
CONFIG = ['mine.py', 'base.py']
TRAINING = [*CONFIG, 'model.pth', 'data/train/simulated_000_td.dat', 'data/train/simulated_000_bbox.npy']
FOUND = ['found/simulated_000_bbox.npy', 'found/run.json', 'found/labels/simulated_000_gt.npy']
FRAMES = '--frames frames/frames.json --classes box ball'
EXPORT = f'labels export {LABELS} {FRAMES}'
# Each line writes below out/. Beside it are the files that it reads.
QUICK = {
    f'frames {EVENTS} --out out --stop 0.04': [EVENTS],
    'frames events.h5 --out out --video webm': ['events.h5'],
    f'labels import drawn.xml {FRAMES} --out out/a_bbox.npy': ['drawn.xml', 'frames/frames.json'],
    f'labels import drawn {FRAMES} --out out/a_bbox.csv': ['drawn/gt/gt.txt', 'drawn/gt/labels.txt'],
    f'{EXPORT} --format yolo --out out': [LABELS, 'frames/frames.json'],
    f'{EXPORT} --format coco --out out/a.zip': [LABELS, 'frames/frames.json'],
    'simulate frames --fps 20 --labels drawn --classes box ball --sensor sensor.json --keep-pictures 1 --out out': [
        'frames/simulated_000_000001.png',
        'drawn/gt/gt.txt',
        'sensor.json',
    ],
    'browse data --split test --out out': [EVENTS, LABELS],
    'convert events data/test out': [EVENTS],
    'score data/test found --metrics out/m.json': [LABELS, *FOUND[:2], 'found/run_record.json'],
    'track found --out out': FOUND,
    'report found --data data --labels data/test --out out/a.html': [LABELS, EVENTS, *FOUND[:2]],
    'infer model.pth events.h5 --out out': ['model.pth', 'events.h5'],
    'init data --from mine.py --weights model.pth --out out/a.py': TRAINING,
}
SLOW = {
    'labels auto events.h5 --teacher motion --classes box --out out': ['events.h5'],
    'browse mine.py --num-clips 1 --out out': [*CONFIG, *TRAINING[3:]],
    'init data --from model.pth --out out/a.py': TRAINING[2:],
    'convert rvt rvt.ckpt out/a.pth': ['rvt.ckpt'],
    'train mine.py --work-dir out --cfg-options load_from=model.pth': TRAINING,
    'test mine.py model.pth --out out --metrics out/m.json --show-dir {here}/out': [
        *CONFIG,
        'model.pth',
        EVENTS,
        LABELS,
    ],
    'self-train mine.py --rounds 0 --work-dir out --cfg-options load_from=model.pth': TRAINING[2:4],
    'sweep mine.py --seeds 0 --out out': CONFIG,
    'test mine.py model.onnx --metrics out/m.json': ['model.onnx'],
    'infer mine.py model.pth data/test --out out': [*CONFIG, 'model.pth', EVENTS],
    'infer model.onnx events.h5 --out out': ['model.onnx', 'events.h5'],
    'export mine.py model.pth out/a.onnx --int8 events.h5': [*CONFIG, 'model.pth', 'events.h5'],
    'demo --config mine.py --iters 1 --work-dir out': CONFIG,
}


@pytest.fixture(scope='module')
def inputs(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp('inputs')
    for split in ('train', 'val', 'test'):
        write_split(folder / 'data', split, [2])
    shutil.copy(trained / 'model.pth', folder)
    (folder / 'base.py').write_text("_base_ = ['mmevent::convlstm/convlstm_demo.py']\nlog_level = 'WARNING'\n")
    (folder / 'mine.py').write_text("_base_ = ['base.py']\nsetup = dict(data_root='data', max_iters=1)\n")
    SensorSettings().save(folder / 'sensor.json')
    events = open_events(folder / EVENTS).read()
    with h5py.File(folder / 'events.h5', 'w') as file:
        file.attrs.update(width=128, height=96)
        file.update({name: getattr(events, name) for name in 'txyp'})
    stem = {'mdl.backbone.stages.0.downsample_cf2cl.conv.weight': torch.ones(32, 20, 7, 7)}
    torch.save({**stem, 'mdl.yolox_head.cls_preds.0.weight': torch.ones(2, 64, 1, 1)}, folder / 'rvt.ckpt')
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for line in (
            f'frames {EVENTS} --out frames',
            f'{EXPORT} --format cvat --out drawn.xml',
            f'{EXPORT} --format mot --out drawn',
            'test mine.py model.pth --out found',
        ):
            assert main(line.split()) == 0
    return folder


def results(folder):
    """One of each kind. Logs are in a new folder for each run, and the demo's are those of ``train``."""
    paths = [path for path in sorted(folder.rglob('[!.]*')) if path.is_file()]
    paths = [path for path in paths if not re.search(r'\d{8}_\d{6}|logs/', str(path))]
    return list({re.sub(r'\d|train|val|test', '', str(path)): path for path in paths}.values())


@pytest.mark.parametrize('line', [*QUICK, *(pytest.param(line, marks=pytest.mark.slow) for line in SLOW)])
def test_each_output_aimed_at_each_input(inputs, tmp_path, monkeypatch, capsys, line):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / 'here'))
    words, out = shlex.split(line.format(here=Path.cwd())), Path('out')
    if 'model.onnx' in words:
        assert main(['export', 'model.pth', 'model.onnx']) == 0
    assert main(words) == 0
    outputs = results(out)
    assert outputs
    for output in outputs:
        for source in map(Path, (QUICK | SLOW)[line]):
            content = source.read_bytes()
            for flags in ([], ['--overwrite']):
                shutil.rmtree(out)
                output.parent.mkdir(parents=True)
                source.unlink()
                output.write_bytes(content)
                link = os.link if source.suffix == '.py' else os.symlink  # A config finds its bases beside itself.
                link(output.absolute(), source)
                capsys.readouterr()
                status = main([*words, *flags])
                assert output.read_bytes() == source.read_bytes() == content, (output, source, flags)
                if status and flags:  # It was the guard that stopped it, and no other fault.
                    assert 'overwrite the input' in capsys.readouterr().err, (output, source)
            source.unlink()
            source.write_bytes(content)


def test_every_command_that_writes_is_tried():
    parsers = build_parser()._subparsers._group_actions[0].choices
    writing = {name for name in COMMANDS if '--overwrite' in parsers[name].format_help() or name == 'labels'}
    assert writing == {line.split()[0] for line in QUICK | SLOW}


def test_new_code_inherits_the_guard(tmp_path):
    source = tmp_path / 'a.txt'
    source.write_text('mine')
    os.link(source, tmp_path / 'b.txt')
    with protecting_inputs():
        write_text(tmp_path / 'c.txt', source.read_text())
        write_text(tmp_path / 'c.txt', (tmp_path / 'c.txt').read_text() * 2)
        for name in ('a.txt', 'b.txt'):
            with pytest.raises(InputError, match=r'overwrite the input .*a\.txt'):
                write_text(tmp_path / name, 'lost')
    write_text(source, 'The command is over.')


def test_a_script_has_the_guard_too(inputs, monkeypatch):
    monkeypatch.chdir(inputs)
    for path in (LABELS, 'base.py'):
        with pytest.raises(InputError, match='overwrite the input'):
            run_test(load_config('mine.py'), 'model.pth', metrics_file=path, overwrite=True)


def test_the_longest_name_can_be_written(tmp_path):
    for name in ('a' * 251 + '.txt', '\N{SNOWMAN}' * 83 + '.txt'):
        write_text(tmp_path / name, 'whole')
        assert (tmp_path / name).read_text() == 'whole'


def test_a_cut_checkpoint_is_still_ours(trained, tmp_path):
    whole = next(trained.glob('logs/iter_*.pth')).read_bytes()
    (tmp_path / 'iter_1.pth').write_bytes(whole[: len(whole) // 2])
    assert OutputGuard('train').objection(tmp_path / 'iter_1.pth') is None
