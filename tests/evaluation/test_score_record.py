"""Each score file has a record of its seed, config and versions, and stays a flat mapping itself."""

import hashlib
import json
from pathlib import Path

import torch

import mmevent as package
from mmevent.checkpoints.reading import read_checkpoint


def read(path):
    return json.loads(Path(path).read_text())


def test_the_records_of_test_and_of_score(mmevent, trained, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = read_checkpoint(trained / 'model.pth')['state_dict']
    torch.save(dict(state_dict=weights, meta=dict(seed=7, cfg='lr = 1')), 'seven.pth')
    options = [f'data_root={simulated}', 'randomness.seed=3', 'test_dataloader.dataset.indices=-2']
    mmevent('test', 'convlstm_demo', 'seven.pth', '--metrics', 'a.json', '--out', 'found', '--cfg-options', *options)
    scores, record = read('a.json'), read('a_record.json')
    assert all(key.startswith('event/') and isinstance(value, int | float | str) for key, value in scores.items())
    assert record['scores'] == scores and record == read('found/run_record.json')
    assert (record['version'], record['seed'], record['test_seed'], record['training_config']) == (1, 7, 3, 'lr = 1')
    assert record['config']['test_dataloader']['dataset']['data_root'] == str(simulated)
    assert record['checkpoint_sha256'] == hashlib.sha256(Path('seven.pth').read_bytes()).hexdigest()
    assert (record['versions']['mmevent'], record['versions']['torch']) == (package.__version__, torch.__version__)

    printed = mmevent('score', 'found/labels', 'found', '--protocol', 'gen1', '--json', '--metrics', 'b.json').out
    rescored = read('b_record.json')
    assert json.loads(printed) == read('b.json') == rescored['scores']
    assert (rescored['seed'], rescored['config']['protocol'], rescored['test']) == (7, 'gen1', record)
    mmevent('score', simulated / 'test', simulated / 'test', '--protocol', 'coco', '--metrics', 'b.json')
    assert read('b_record.json')['seed'] is None and read('b_record.json')['versions'] == record['versions']
    assert (
        'is a result of mmevent test' in mmevent('score', 'found/labels', 'found', '--metrics', 'a.json', status=1).err
    )
