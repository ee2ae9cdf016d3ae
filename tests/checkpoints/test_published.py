"""Published weights by name. Random weights stand in for them, and only servers on loopback are asked."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from mmevent import (
    DataWarning,
    InputError,
    StreamingDetector,
    benchmark_model,
    clear_cache,
    evaluate_model,
    list_cache,
    list_configs,
    load_config,
    resolve_checkpoint,
)
from mmevent.checkpoints.reading import read_checkpoint
from mmevent.converters.published import fetching, places
from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS
from mmevent.io.cache import cache_folder
from mmevent.utils import download
from mmevent.utils.file_locks import waiting_for_lock
from tests.checkpoints.weights_server import (
    lightning_file,
    publish,
    random_weights,
    running_mirror,
    rvt_tiny_file,
    sending,
)
from tests.datasets import trees
from tests.helpers import ROOT, finish, start, write_recording

NAME = 'rvt_tiny_gen1'
ADDRESS = 'https://download.ifi.uzh.ch/rpg/RVT/checkpoints/gen1/rvt-t.ckpt'
WITHOUT_SUM = 's5_small_gen1_published'


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mirror(monkeypatch):
    with running_mirror(monkeypatch) as server:
        yield server


@pytest.fixture(scope='module')
def tiny(shared):
    return rvt_tiny_file(shared)


@pytest.fixture
def served(mirror, tiny, monkeypatch):
    mirror.answer = sending(tiny)
    publish(monkeypatch, NAME, tiny)
    return mirror


def cached_files():
    return [path for path in cache_folder().rglob('*') if path.is_file() and path.suffix != '.lock']


def refusal(name):
    with pytest.raises(InputError) as caught:
        resolve_checkpoint(name)
    return str(caught.value)


def named_place(name):
    """Where the message of a failed download says that the weights belong."""
    return Path(re.search('(?:put it at|unpack it into) (.+)$', refusal(name))[1])


def weights_in(path):
    return read_checkpoint(path)['state_dict']


def test_infer_by_name_downloads_once_runs_no_code_and_equals_convert(served, tiny, mmevent):
    write_recording(Path(), 'street', [100_000], (304, 240))
    Path(NAME).mkdir()  # A folder of earlier results does not hide the name.
    printed = mmevent('infer', NAME, 'street_td.dat', '--out', NAME, '--no-video')
    assert 'downloading http://127.0.0.1' in printed.err and 'the MD5 begins with' in printed.err
    assert printed.out.splitlines() == [f'{NAME}/street_bbox.npy', f'{NAME}/street_bbox.csv']
    Path('rvt-t.ckpt').write_bytes(tiny)
    mmevent('convert', 'rvt', 'rvt-t.ckpt', 'converted.pth')
    mmevent('infer', NAME, 'converted.pth', 'street_td.dat', '--out', 'by_file', '--no-video')
    by_name = np.load(f'{NAME}/street_bbox.npy')
    assert len(np.unique(by_name['class_confidence'])) > 5
    np.testing.assert_array_equal(by_name, np.load('by_file/street_bbox.npy'))
    copy = resolve_checkpoint(f'{NAME}_preprocessed')
    assert copy.read_bytes() == Path('converted.pth').read_bytes()
    assert served.requests == ['/rpg/RVT/checkpoints/gen1/rvt-t.ckpt'] and not Path('ran').exists()


@pytest.mark.slow
def test_test_init_train_export_benchmark_and_streams_take_the_name(served, tiny, mmevent):
    Path('rvt-t.ckpt').write_bytes(tiny)
    mmevent('convert', 'rvt', 'rvt-t.ckpt', 'converted.pth')
    expected = weights_in('converted.pth')
    for split in ('train', 'val', 'test'):
        trees.prophesee(Path('data'), split, (304, 240))
    options = ['--cfg-options', 'data_root=data', 'test_dataloader.num_workers=0', 'setup.clip_length=2']
    for out, words in dict(alone=[NAME], twice=[NAME, NAME], file=[NAME, 'converted.pth']).items():
        mmevent('test', *words, '--out', out, *options)
    assert len(np.load('file/a_bbox.npy'))
    for out in ('alone', 'twice'):
        np.testing.assert_array_equal(np.load(f'{out}/a_bbox.npy'), np.load('file/a_bbox.npy'))

    mmevent('init', 'data', '--from', NAME, '--weights', NAME, '--out', 'tuned.py')
    torch.testing.assert_close(weights_in(load_config('tuned.py').load_from), expected, rtol=0, atol=0)
    mmevent('init', 'data', '--from', NAME, '--out', 'fresh.py')
    assert load_config('fresh.py').load_from is None
    one_still_step = ['train_cfg.max_iters=1', 'optim_wrapper.optimizer.lr=0', 'train_dataloader.batch_size=1']
    mmevent('train', 'fresh.py', *options, f'load_from={NAME}', 'train_dataloader.num_workers=0', *one_still_step)
    key = 'backbone.stages.0.downsample.weight'
    assert weights_in('work_dirs/fresh/iter_1.pth')[key].equal(expected[key])

    from mmevent.engine.lightning import LightningModel

    for holder in (StreamingDetector(NAME), StreamingDetector(NAME, NAME), LightningModel(NAME, dict(load_from=NAME))):
        assert holder.model.state_dict()[key].cpu().equal(expected[key])
    assert benchmark_model(NAME, NAME, frames=1)['weights'] == resolve_checkpoint(NAME).name

    mmevent('export', NAME, 'step.onnx')
    for model, out in (('step.onnx', 'by_onnx'), ('converted.pth', 'by_torch')):
        mmevent('infer', model, 'data/test/a_td.dat', '--out', out, '--no-video', '--stop', 0.1)
    scores = [np.sort(np.load(f'{out}/a_bbox.npy')['class_confidence'])[-10:] for out in ('by_onnx', 'by_torch')]
    np.testing.assert_allclose(*scores, atol=1e-4)
    assert len(served.requests) == 1


def test_a_file_of_the_same_name_wins_and_a_path_is_never_a_name(mirror, mmevent):
    for checkpoint in (Path(NAME), f'./{NAME}', f'{NAME}.pth'):
        assert resolve_checkpoint(checkpoint) == checkpoint
    Path(NAME).write_text('mine')
    assert resolve_checkpoint(NAME) == NAME
    assert 'no file here has it' in mmevent('test', NAME, status=1).err
    assert not mirror.requests


def test_a_forgotten_argument_starts_no_download_and_costs_no_checkpoint(mirror, mmevent):
    Path('model.pth').write_text('mine')
    assert 'does not end in .onnx' in mmevent('export', NAME, 'model.pth', '--overwrite', status=1).err
    assert 'no recording' in mmevent('infer', NAME, 'model.pth', '--out', 'found', status=1).err
    for lone in ('model.pth', 'convlstm_gen1'):
        assert 'a config and then a checkpoint' in mmevent('test', lone, status=1).err
    assert Path('model.pth').read_text() == 'mine' and not mirror.requests


def test_names_without_weights():
    assert 'comes without weights' in refusal('convlstm_gen1')
    assert 'comes without weights' in refusal('evrtdetr_r18_gen1_causal')
    assert 'Did you mean rvt_tiny_gen1?' in refusal('rvt_tiny_gen')
    assert 'does not exist' in refusal('model')


def test_a_test_that_carries_the_state_of_s5_says_so():
    with pytest.warns(DataWarning, match='use s5_small_gen1_published'), pytest.raises(InputError, match='gen1_small'):
        evaluate_model('s5_small_gen1')


def test_offline_the_message_gives_the_address_and_the_place():
    message = refusal(NAME)
    assert 'cannot be downloaded' in message and ADDRESS in message
    assert named_place(NAME) == cache_folder() / 'weights/rvt_tiny_gen1/rvt-t.ckpt'
    assert named_place(NAME).parent.is_dir() and not cached_files()


def test_weights_without_an_address_are_not_asked_for(mirror):
    message = refusal('evrtdetr_r50_1mpx_frames')
    assert 'frame_rtdetr archive for gen4 and presnet50 from https://zenodo.org/records/14548751' in message
    assert not mirror.requests


def silent(handler):
    time.sleep(0.5)


def stalling(handler):
    sending(b'PK', content_length=100)(handler)
    time.sleep(0.5)


def trickling(handler):
    sending(b'PK', content_length=100)(handler)
    for _ in range(98):
        time.sleep(0.02)
        handler.wfile.write(b'.')


def endless(handler):
    sending(b'PK', content_length=None)(handler)
    while True:
        handler.wfile.write(bytes(4096))


BAD_ANSWERS = {
    'error': (sending(b'gone', 404), 'the error 404'),
    'page': (sending(b'<html>Log in</html>'), 'error page or a login page'),
    'empty': (sending(b''), 'gives no checkpoint'),
    'cut': (sending(b'PK12', content_length=900), 'cut off after 4 of 900 bytes'),
    'cut chunk': (sending(b'9\r\nPK', content_length=None, transfer_encoding='chunked'), 'cut off'),
    'cut, of no length': (sending(lightning_file({})[:300], content_length=None), 'MD5|truncated'),
    'other file': (sending(lightning_file({})), 'MD5|not an RVT checkpoint'),
    'stated too large': (sending(b'PK', content_length=10**12), 'too large'),
    'endless': (endless, 'too large'),
    'circle': (sending(b'', 302, location='/again'), 'the error 302'),
    'silent': (silent, 'timed out'),
    'stalling': (stalling, 'timed out'),
    'trickling': (trickling, 'less than 10 kB a second|timed out'),
}


@pytest.mark.parametrize('name', [NAME, WITHOUT_SUM])
@pytest.mark.parametrize('case', BAD_ANSWERS)
def test_a_bad_answer_is_refused_and_not_kept(mirror, monkeypatch, name, case):
    mirror.answer, cause = BAD_ANSWERS[case]
    monkeypatch.setattr(fetching, 'MOST_BYTES', 100_000)
    if case in ('silent', 'stalling', 'trickling'):
        monkeypatch.setattr(download, 'TIMEOUT', 0.2)
    message = refusal(name)
    assert re.search(cause, message) and 'put it at' in message and '.partial' not in message
    assert not cached_files()


def test_good_weights_with_another_sum_are_refused(mirror, tiny):
    mirror.answer = sending(tiny)
    assert "the authors' file begins with a770b9" in refusal(NAME)
    assert not cached_files()


def test_a_mirror_must_be_an_address_and_the_cache_a_folder(monkeypatch):
    monkeypatch.setenv('MMEVENT_WEIGHTS_MIRROR', 'some/folder')
    assert 'MMEVENT_WEIGHTS_MIRROR=some/folder is no address' in refusal(NAME)
    Path('file').touch()
    monkeypatch.setenv('MMEVENT_CACHE', 'file/below')
    assert 'MMEVENT_CACHE' in refusal(NAME)


def test_a_file_put_there_by_hand_is_checked_used_and_never_touched(tiny, monkeypatch, mmevent):
    place = named_place(NAME)
    place.write_bytes(tiny)
    assert 'begins with a770b9. It is left as it is' in refusal(NAME)
    publish(monkeypatch, NAME, tiny)
    torch.manual_seed(1)
    copy = resolve_checkpoint(NAME)
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(1))
    assert f'{place} (weights put there by hand)' in mmevent('cache').out
    assert f'{place} (' in mmevent('cache', 'clear', '--weights').out.partition('Kept:')[2]
    assert not copy.exists() and cached_files() == [place] and place.read_bytes() == tiny


def test_clearing_keeps_downloads_and_says_so(served, mmevent):
    copy = resolve_checkpoint(NAME)
    listed = mmevent('cache').out
    assert f'{copy} (converted weights)\n' in listed and '.ckpt (downloaded weights)\n' in listed
    assert re.search(r'Kept 3\d.\d MB of published weights. With --weights', mmevent('cache', 'clear').out)
    assert not clear_cache(weights=True, stale=True)
    with waiting_for_lock(places.Places(PUBLISHED_WEIGHTS[NAME]).lock):
        assert not clear_cache(weights=True)
    assert len(cached_files()) == 2
    mmevent('cache', 'clear', '--weights')
    assert not cached_files()


@pytest.mark.slow
def test_damaged_and_outdated_files_are_made_again(served, monkeypatch):
    copy = resolve_checkpoint(NAME)
    whole = copy.read_bytes()
    copy.write_bytes(whole[:1000])
    assert resolve_checkpoint(NAME).read_bytes() == whole
    monkeypatch.setattr(places, 'COPY_VERSION', places.COPY_VERSION + 1)
    newer = resolve_checkpoint(NAME)
    assert newer != copy and len(served.requests) == 1
    assert [entry.path for entry in list_cache(stale=True)] == [copy]
    (downloaded,) = copy.parent.glob('*.ckpt')
    downloaded.write_bytes(b'PK damaged')
    assert resolve_checkpoint(NAME) == newer and len(served.requests) == 2


@pytest.mark.slow
def test_without_a_sum_none_is_claimed_and_the_model_must_be_the_named_one(mirror, shared, capsys):
    shapes = json.loads((shared / 'reference/shapes/s5_small_gen1.json').read_text())
    shapes = {f'mdl.{key}': shape for key, shape in shapes.items()}
    mirror.answer = sending(lightning_file(random_weights(shapes)))
    assert 'holds another model: s5_small_gen1_published' in refusal('s5_base_gen1_published')
    assert not cached_files()
    downloaded = resolve_checkpoint(WITHOUT_SUM)
    said = capsys.readouterr().err
    assert 'none was checked' in said and 'MD5' not in said
    assert mirror.requests[-1] == '/rpg/CVPR24_Zubic/gen1_small.ckpt'
    assert StreamingDetector('s5_small_gen1').model.reset_memory == 'clip'

    place = places.Places(PUBLISHED_WEIGHTS[WITHOUT_SUM]).by_hand
    place.parent.mkdir()
    place.write_bytes(lightning_file(random_weights(shapes, seed=1)))
    key = 'backbone.stages.0.downsample.weight'
    assert not weights_in(resolve_checkpoint(WITHOUT_SUM))[key].equal(weights_in(downloaded)[key])
    place.unlink()
    assert resolve_checkpoint(WITHOUT_SUM) == downloaded and len(mirror.requests) == 2


@pytest.mark.slow
def test_an_archive_that_was_unpacked_by_hand(shared, mmevent):
    reference = shared / 'reference/evrtdetr_model'
    folder = named_place('evrtdetr_r18_gen1') / 'video_evrtdetr_presnet18'
    folder.mkdir()
    shutil.copy(reference / 'config.json', folder)
    for name, network in json.loads((reference / 'keys.json').read_text()).items():
        shapes = {key: tensor['shape'] for key, tensor in network['tensors'].items()}
        torch.save(random_weights(shapes), folder / f'net_{name}.pth')
    mmevent('convert', 'evrtdetr', folder, 'converted.pth')
    assert resolve_checkpoint('evrtdetr_r18_gen1').read_bytes() == Path('converted.pth').read_bytes()
    named_place('evrtdetr_r50_gen1').joinpath('unpacked').symlink_to(folder)
    assert 'holds another model: evrtdetr_r18_gen1' in refusal('evrtdetr_r50_gen1')


RANK = """
import dataclasses, pathlib, sys
from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS as table
from mmevent.converters.published.resolving import resolve_checkpoint
table['rvt_tiny_gen1'] = dataclasses.replace(table['rvt_tiny_gen1'], md5_start=sys.argv[1])
print(resolve_checkpoint('rvt_tiny_gen1').stat().st_size)
"""


def wait_until(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_said(process, words):
    return words in Path(f'/proc/self/fd/{process.log.fileno()}').read_text()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='reads the logs of running processes through /proc')
def test_one_rank_downloads_while_others_wait_even_after_a_kill(served, tiny):
    may_finish = []

    def in_two_halves(handler):
        sending(tiny[: 2**22], content_length=len(tiny))(handler)
        wait_until(lambda: may_finish)
        handler.wfile.write(tiny[2**22 :])

    served.answer = in_two_halves
    command = [sys.executable, '-c', RANK, PUBLISHED_WEIGHTS[NAME].md5_start]
    killed = start(command, ROOT)
    wait_until(cached_files)
    ranks = [start(command, ROOT) for _ in range(3)]
    wait_until(lambda: all(has_said(rank, 'waiting') for rank in ranks))
    assert [entry.is_stale for entry in list_cache()] == [True]
    killed.kill()
    finish(killed, succeeds=False)
    may_finish.append(True)
    sizes = {finish(rank).split()[-1] for rank in ranks}
    assert sizes == {str(resolve_checkpoint(NAME).stat().st_size)}
    assert len(served.requests) == 2 and len(cached_files()) == 2


def test_the_manual_gives_every_address_and_sum():
    rows = (ROOT / 'docs/reference/published_weights.md').read_text().splitlines()
    for weights in set(PUBLISHED_WEIGHTS.values()):
        (row,) = [row for row in rows if row.startswith('| ') and f'`{weights.name}`' in row]
        assert weights.address in row and (weights.md5_start or 'None') in row


def test_the_listing_marks_the_names_and_a_script_still_gets_bare_ones(mmevent, monkeypatch):
    assert sorted(list_configs(weights=True)) == sorted(PUBLISHED_WEIGHTS)
    assert mmevent('config').out.split() == list_configs()
    listed = mmevent('config', '--weights').out
    assert re.search(f'^{NAME} +weights to download, 6 digits', listed, re.MULTILINE) and 'convlstm' not in listed
    assert re.search(f'^{WITHOUT_SUM} +weights to download, no sum', listed, re.MULTILINE)
    monkeypatch.setattr(sys.stdout, 'isatty', lambda: True)
    assert re.search(r'convlstm_gen1\n(.|\n)*evrtdetr_r18_gen1 +weights to fetch by hand', mmevent('config').out)
