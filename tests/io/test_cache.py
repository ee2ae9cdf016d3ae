import multiprocessing
import os
import shutil
import signal

import pytest

from mmevent import DataWarning, InputError, open_events
from mmevent.io import cache
from mmevent.io import cached_file as decoded
from mmevent.io.cached_file import CachedFile, Decoding
from mmevent.io.formats import raw
from mmevent.io.formats.text import decode_text
from tests.helpers import assert_same_events, random_events
from tests.io import writers

EVENTS = random_events(500)
fork = multiprocessing.get_context('fork')


@pytest.fixture(autouse=True)
def _every_file_is_large(monkeypatch):
    monkeypatch.setattr(decoded, 'SMALL_BYTES', 0)
    monkeypatch.setattr(raw, 'UNSTORED_BLOCKS', 0)


@pytest.fixture
def path(tmp_path):
    return writers.text(tmp_path / 'a.txt', EVENTS)


def logged_decoder(path):
    def chunks():
        with path.with_name('log').open('a') as log:
            log.write('x')
        yield from decode_text(path).chunks

    return Decoding(None, chunks())


def test_processes_that_start_together_decode_once(tmp_path, path):
    barrier = fork.Barrier(4)

    def read():
        barrier.wait()
        assert_same_events(CachedFile(path, logged_decoder).read(), EVENTS)

    processes = [fork.Process(target=read) for _ in range(4)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * 4
    assert (tmp_path / 'log').read_text() == 'x'
    assert sorted(file.name for file in tmp_path.iterdir()) == ['a.txt', 'log']


def test_a_killed_decoder_leaves_nothing_in_the_way(path):
    def chunks():
        yield EVENTS[:100], 0
        os.kill(os.getpid(), signal.SIGKILL)

    process = fork.Process(target=lambda: CachedFile(path, lambda _: Decoding(None, chunks())).read())
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert_same_events(open_events(path).read(), EVENTS)
    assert not list(cache.cache_folder().glob('*.partial'))


@pytest.mark.parametrize('name', ['a.txt', 'evt2.raw'])
def test_a_changed_source_is_noticed_even_with_its_size_and_date_kept(tmp_path, name):
    path = writers.FORMATS[name](tmp_path / name, EVENTS)
    before = path.stat()
    open_events(path).read()
    changed = random_events(500)
    changed.p ^= 1
    writers.FORMATS[name](path, changed)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [entry.is_stale for entry in cache.list_cache()] == [True]
    assert_same_events(open_events(path).read(), changed)


@pytest.mark.parametrize('fault', ['removed', 'cut', 'other version'])
def test_a_bad_cache_is_decoded_again(tmp_path, path, monkeypatch, fault):
    file = CachedFile(path, logged_decoder)
    file.read()
    (entry,) = cache.list_cache()
    if fault == 'removed':
        entry.path.unlink()
    elif fault == 'cut':
        entry.path.write_bytes(entry.path.read_bytes()[:-13])
    else:
        monkeypatch.setattr(cache, 'CACHE_VERSION', cache.CACHE_VERSION + 1)
    assert_same_events(file.read(), EVENTS)
    assert (tmp_path / 'log').read_text() == 'xx'


def test_it_is_filled_by_the_first_read_and_a_new_mode_does_not_spoil_it(path):
    file = open_events(path)
    assert file.first_time == EVENTS.t[0] and not list(cache.list_cache())
    file.read()
    path.chmod(0o400)
    assert [(entry.source, entry.is_stale) for entry in cache.list_cache()] == [(path, False)]


def test_too_little_space_is_found_before_the_disk_is_full(path, monkeypatch):
    cache.cache_folder().mkdir(exist_ok=True)
    monkeypatch.setattr(cache, 'SPARE_BYTES', shutil.disk_usage(cache.cache_folder()).total)
    with pytest.raises(InputError, match=r'a.txt needs about.*MMEVENT_CACHE.*convert events'):
        open_events(path).read()
    assert not list(cache.list_cache())


def test_an_unusable_folder_names_its_setting_and_raw_does_without(tmp_path, path, monkeypatch):
    monkeypatch.setenv('MMEVENT_CACHE', str(path / 'below a file'))
    with pytest.raises(InputError, match='MMEVENT_CACHE'):
        open_events(path).read()
    with pytest.warns(DataWarning, match='MMEVENT_CACHE'):
        assert_same_events(open_events(writers.evt2(tmp_path / 'a.raw', EVENTS)).read(), EVENTS)


def test_the_command_lists_and_clears_only_our_files(tmp_path, path, mmevent):
    gone = writers.evt3(tmp_path / 'gone.raw', EVENTS)
    for each in (path, gone):
        open_events(each).read()
    gone.unlink()
    (foreign := cache.cache_folder() / 'thesis.events').write_text('mine')
    listed = mmevent('cache').out
    assert f'{path}\n' in listed and f'{gone} (stale)' in listed
    mmevent('cache', 'clear', '--stale')
    assert [entry.source for entry in cache.list_cache()] == [path]
    mmevent('cache', 'clear')
    assert not list(cache.list_cache()) and foreign.read_text() == 'mine'
