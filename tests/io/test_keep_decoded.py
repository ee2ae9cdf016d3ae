"""With ``keep_decoded``, a file gives just what it gives without, whatever becomes of the cache."""

import multiprocessing
import os
import pickle
import resource
import shutil
import signal
import tracemalloc
import warnings

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from mmevent import DataWarning, Events, InputError, open_events
from mmevent.io import cache, decoded_file, decoded_records
from mmevent.io.formats import raw
from mmevent.io.formats.hdf5 import Hdf5File
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import make_boxes, write_boxes
from tests.datasets import trees
from tests.helpers import as_rows, assert_same_events, dataset, random_events
from tests.io import writers

EVENTS = random_events(3000)
fork = multiprocessing.get_context('fork')


@pytest.fixture(autouse=True)
def _small_blocks_on_any_disk(monkeypatch):
    monkeypatch.setattr(decoded_records, 'BLOCK', 256)
    monkeypatch.setattr(decoded_file, 'MOST_SPARE_BYTES', 0)
    monkeypatch.setattr(raw, 'UNSTORED_BLOCKS', 0)


@pytest.fixture
def path(tmp_path):
    return writers.dsec(tmp_path / 'events.h5', EVENTS)


def copies():
    return [entry for entry in cache.list_cache() if entry.path.suffix in ('.decoded', '.partial')]


def gzip_seconds(path, events):
    with h5py.File(path, 'w') as file:
        for name, values in dict(t=events.t / 1e6, x=events.x, y=events.y, p=events.p).items():
            file.create_dataset(f'events/{name}', data=values, chunks=(500,), compression='gzip')
    return path


def spoiled(fault):
    events = random_events(3000)
    if fault == 'small steps':
        events.t[100::3] -= np.random.default_rng(0).integers(15_000, size=967)
        events.x[::50] = 40 + np.arange(60)
    elif fault == 'outside':
        events.x[::50] = 40 + np.arange(60)
    elif fault == 'far behind':
        events.t[1500:1520] -= 300_000
    elif fault == 'far ahead':
        events.t[700:705] += 3_000_000_000
    elif fault == 'zeros':
        for column in (events.t, events.x, events.y, events.p):
            column[:1] = column[1000:1700] = 0
    return events


def outcomes(file):
    """All that some reads give: events or errors, the ledger, and the warnings."""
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        warnings.simplefilter('ignore', ResourceWarning)  # Other tests' files may be collected meanwhile.
        for start in range(-30_000, 1_100_000, 47_001):
            for method, count in (('read_packed', ()), ('read', ()), ('read_last', (70,))):
                try:
                    events = getattr(file, method)(*count, start, start + 30_000)
                except InputError as error:
                    found.append(str(error))
                    continue
                if not isinstance(events, Events):
                    events = events.unpack()
                found.append((as_rows(events).tolist(), file.dropped, dict(file.ledger.entries)))
    return found, [str(warning.message) for warning in caught]


FAULTS = ['none', 'small steps', 'outside', 'far behind', 'far ahead', 'zeros']


@pytest.mark.parametrize('wrap', [lambda file: file, RepairingFile], ids=['plain', 'repaired'])
@pytest.mark.parametrize(
    ('name', 'write', 'fault'),
    [
        *[('a.h5', writers.dsec, fault) for fault in FAULTS],
        *[('a.raw', writers.evt2, fault) for fault in FAULTS[:4]],
        ('a.hdf5', writers.ecf, 'outside'),
        ('a.h5', gzip_seconds, 'small steps'),
    ],
)
def test_events_ledger_and_warnings_are_those_of_the_file(tmp_path, name, write, fault, wrap):
    path = write(tmp_path / name, spoiled(fault))
    expected = outcomes(wrap(open_events(path, (40, 30))))
    assert not copies()
    for _ in ('filling', 'filled'):
        file = pickle.loads(pickle.dumps(open_events(path, (40, 30), keep_decoded=True)))
        assert outcomes(wrap(file)) == expected
        (copy,) = copies()
        assert copy.size > 8 * 3000


@pytest.mark.parametrize('start', [-500_000, 2**32 - 500_000, trees.UNIX])
def test_a_later_run_does_not_decode_the_file(tmp_path, monkeypatch, start):
    events = random_events(3000, start=start, stop=start + 1_000_000)
    path = writers.dsec(tmp_path / 'a.h5', events)
    open_events(path, keep_decoded=True).read(0, 1)
    path.chmod(0o400)
    file = open_events(path, keep_decoded=True)
    monkeypatch.setattr(Hdf5File, '_open', None)
    assert_same_events(file.read(), events)
    assert_same_events(file.read_last(100, events.t[1000], events.t[2000]).unpack(), events[900:2000])


def test_an_empty_file_and_a_dat_file_get_no_copy(tmp_path):
    assert not len(open_events(writers.dsec(tmp_path / 'a.h5', Events.empty()), keep_decoded=True).read())
    assert_same_events(open_events(writers.dat(tmp_path / 'a.dat', EVENTS), keep_decoded=True).read(), EVENTS)
    assert not copies()


@pytest.mark.parametrize(('column', 'value'), [('x', 60_000), ('t', 2**40), ('p', 7)])
def test_what_the_copy_cannot_hold_is_read_from_the_file(tmp_path, column, value):
    path = writers.hdf5(tmp_path / 'a.h5', EVENTS)
    with h5py.File(path, 'r+') as file:
        file['events'][column][2001] = value
    expected, expected_warnings = outcomes(open_events(path))
    found, (first, *others) = outcomes(open_events(path, keep_decoded=True))
    assert (found, others) == (expected, expected_warnings)
    assert 'a.h5 is not kept decoded' in first
    assert sum(copy.size for copy in copies()) < 1000


def run_together(*targets):
    processes = [fork.Process(target=target) for target in targets]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_processes_that_start_together_decode_once(tmp_path, path, monkeypatch):
    def logged(*arguments):
        with (tmp_path / 'log').open('a') as log:
            log.write('x')
        return decoded_records.write_copy(*arguments)

    def read():
        file = open_events(path, keep_decoded=True)
        barrier.wait()
        assert_same_events(file.read(), EVENTS)

    monkeypatch.setattr(decoded_file, 'write_copy', logged)
    barrier = fork.Barrier(4)
    assert run_together(*[read] * 4) == [0] * 4
    assert (tmp_path / 'log').read_text() == 'x'


def test_a_killed_writer_leaves_nothing_in_the_way(path):
    def die_while_writing():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        open_events(path, keep_decoded=True).read()

    outcomes(open_events(writers.dsec(path.with_name('warm.h5'), EVENTS), keep_decoded=True))  # Numba writes files too.
    cache.remove_from_cache(copies()[0].path)
    assert run_together(die_while_writing) == [-signal.SIGXFSZ]
    assert [(copy.path.suffix, copy.is_stale) for copy in copies()] == [('.partial', True)]
    assert_same_events(open_events(path, keep_decoded=True).read(), EVENTS)
    assert [(copy.path.suffix, copy.is_stale) for copy in copies()] == [('.decoded', False)]


def test_a_changed_source_is_noticed_by_new_and_by_open_files(tmp_path):
    path = writers.hdf5(tmp_path / 'a.h5', EVENTS)
    before = path.stat()
    opened = open_events(path, keep_decoded=True)
    opened.read()
    changed = random_events(3000)
    changed.x[1000] ^= 1
    writers.hdf5(path, changed)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.warns(DataWarning, match='changed or moved after it was opened'):
        assert_same_events(opened.read(), changed)
    assert_same_events(open_events(path, keep_decoded=True).read(), changed)
    assert [copy.is_stale for copy in copies()] == [False]


def limit_disk(monkeypatch, room):
    """Give the cache a disk on which copies may take ``room(bytes in the cache)`` more bytes."""
    real = shutil.disk_usage('.')
    spare = 10**9
    monkeypatch.setattr(decoded_file, 'MOST_SPARE_BYTES', spare)

    def disk_usage(folder):
        used = sum(path.stat().st_size for path in folder.iterdir())
        return real._replace(total=100 * spare, free=cache.SPARE_BYTES + spare + room(used))

    monkeypatch.setattr(shutil, 'disk_usage', disk_usage)


@pytest.mark.parametrize('fault', ['no room', 'others take the room', 'cannot be written'])
def test_without_a_usable_cache_it_warns_once_and_goes_on(tmp_path, path, monkeypatch, fault):
    if fault == 'no room':
        limit_disk(monkeypatch, lambda used: 20_000 - used)
    elif fault == 'others take the room':
        limit_disk(monkeypatch, lambda used: 25_000 - 3 * used)
    else:
        monkeypatch.setenv('MMEVENT_CACHE', str(path / 'below a file'))
    with pytest.warns(DataWarning, match='keep_decoded.*MMEVENT_CACHE') as caught:
        for each in (path, shutil.copy(path, tmp_path / 'b.h5')):
            file = open_events(each, keep_decoded=True)
            assert_same_events(file.read(), EVENTS)
            assert_same_events(file.read(), EVENTS)
    assert len(caught) == 1
    assert not copies()


def test_memory_stays_flat_while_it_decodes(tmp_path, path, monkeypatch):
    monkeypatch.setattr(decoded_records, 'BLOCK', 2**13)
    open_events(path, keep_decoded=True).read(0, 1)
    file = open_events(writers.dsec(tmp_path / 'long.h5', random_events(500_000)), keep_decoded=True)
    tracemalloc.start()
    file.read(0, 1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < max(copy.size for copy in copies()) / 4


def test_the_command_lists_and_clears_copies_and_a_run_makes_them_again(path, mmevent):
    file = open_events(path, keep_decoded=True)
    file.read()
    assert f'{path} (kept decoded)\n' in mmevent('cache').out
    mmevent('cache', 'clear')
    assert not list(cache.cache_folder().glob('*.decoded'))
    assert_same_events(file.read(), EVENTS)
    assert len(copies()) == 1


def frames_from_workers(data):
    return torch.cat([item['inputs'] for item in DataLoader(data, batch_size=None, num_workers=2, collate_fn=dict)])


def test_a_dataset_keeps_the_files_that_fit_and_warns_as_it_opens(tmp_path, monkeypatch):
    for name in 'abcd':
        trees.dsec(tmp_path / 'test', name)
    expected = frames_from_workers(dataset(tmp_path, 'test', layout='dsec', clip_length=1))
    limit_disk(monkeypatch, lambda used: 40_000 - used)
    with pytest.warns(DataWarning, match='keep_decoded') as caught:
        data = dataset(tmp_path, 'test', layout=dict(type='dsec', keep_decoded=True), clip_length=1)
    assert len(caught) == 1
    assert not copies()
    for _ in ('filling', 'filled'):
        assert torch.equal(frames_from_workers(data), expected)
        assert sorted(copy.source.parents[2].name for copy in copies()) == ['a', 'b']


def test_opening_a_dataset_neither_indexes_nor_decodes_raw(tmp_path):
    writers.evt3(tmp_path / 'a.raw', EVENTS)
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes([200_000, 400_000], [(5, 6, 25, 20)] * 2, 0))
    data = dataset(tmp_path, layout=dict(type='prophesee', keep_decoded=True))
    assert not list(cache.list_cache())
    assert torch.equal(data[0]['inputs'], dataset(tmp_path)[0]['inputs'])
    assert len(copies()) == 1
