import multiprocessing
import os
import signal

import pytest

from mmevent import InputError, open_events
from mmevent.events.files import cache
from mmevent.events.files.cache import CachedFile, Decoding
from mmevent.events.files.raw import decode_raw
from tests.events import writers
from tests.helpers import assert_same_events, random_events

EVENTS = random_events(500)
fork = multiprocessing.get_context('fork')


def logged_decoder(path):
    with path.with_name('log').open('a') as log:
        log.write('x')
    return decode_raw(path)


def test_processes_that_start_together_decode_once(tmp_path):
    path = writers.evt2(tmp_path / 'a.raw', EVENTS)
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
    assert sorted(file.name for file in tmp_path.iterdir()) == ['a.raw', 'log']


def test_a_killed_decoder_leaves_nothing_in_the_way(tmp_path):
    path = writers.evt2(tmp_path / 'a.raw', EVENTS)

    def chunks():
        yield EVENTS[:100], 0
        os.kill(os.getpid(), signal.SIGKILL)

    process = fork.Process(target=lambda: CachedFile(path, lambda _: Decoding(None, chunks())))
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert_same_events(open_events(path).read(), EVENTS)
    assert not list(cache.cache_folder().glob('*.partial'))


def test_a_changed_source_is_noticed_even_with_its_size_and_date_kept(tmp_path):
    path = writers.evt2(tmp_path / 'a.raw', EVENTS)
    before = path.stat()
    open_events(path)
    changed = random_events(500)
    changed.p ^= 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        writers.evt2(path, changed)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same_events(open_events(path).read(), changed)


@pytest.mark.parametrize('fault', ['removed', 'cut', 'other version'])
def test_a_bad_cache_is_decoded_again(tmp_path, monkeypatch, fault):
    path = writers.evt2(tmp_path / 'a.raw', EVENTS)
    file = CachedFile(path, logged_decoder)
    if fault == 'removed':
        file.cache_path.unlink()
    elif fault == 'cut':
        file.cache_path.write_bytes(file.cache_path.read_bytes()[:-13])
    else:
        monkeypatch.setattr(cache, 'CACHE_VERSION', cache.CACHE_VERSION + 1)
        file = CachedFile(path, logged_decoder)
    assert_same_events(file.read(), EVENTS)
    assert (tmp_path / 'log').read_text() == 'xx'


def test_an_unusable_cache_folder_names_its_setting(tmp_path, monkeypatch):
    path = writers.evt2(tmp_path / 'a.raw', EVENTS)
    monkeypatch.setenv('MMEVENT_CACHE', str(path / 'below a file'))
    with pytest.raises(InputError, match='MMEVENT_CACHE'):
        open_events(path)
