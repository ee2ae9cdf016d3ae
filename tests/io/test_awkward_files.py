"""Sound files in awkward places and forms, and calls that cannot mean what they say."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from mmevent import DataWarning, InputError, open_events
from mmevent.io import cache
from mmevent.io import cached_file as decoded
from mmevent.io.formats import raw
from mmevent.utils.outputs.inputs import objection_to_replacing, protecting_inputs
from tests.helpers import assert_same_events, random_events
from tests.io import writers

EVENTS = random_events(5000)


@pytest.fixture
def _every_file_is_large(monkeypatch):
    monkeypatch.setattr(decoded, 'SMALL_BYTES', 0)
    monkeypatch.setattr(raw, 'UNSTORED_BLOCKS', 0)


@pytest.mark.usefixtures('_every_file_is_large')
@pytest.mark.parametrize('name', ['a.txt', 'evt2.raw'])
def test_the_cache_tells_a_new_middle_from_a_new_mode(tmp_path, name):
    path = writers.FORMATS[name](tmp_path / name, EVENTS)
    before = path.stat()
    open_events(path).read()
    (entry,) = cache.list_cache()
    made = entry.path.stat().st_ino
    path.chmod(0o600)
    assert_same_events(open_events(path).read(), EVENTS)
    assert entry.path.stat().st_ino == made and not open_events(path).needs_preparing
    changed = random_events(5000)
    changed.p[2500] ^= 1
    writers.FORMATS[name](path, changed)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert [entry.is_stale for entry in cache.list_cache()] == [True]
    assert_same_events(open_events(path).read(), changed)


@pytest.mark.usefixtures('_every_file_is_large')
def test_a_file_that_is_read_from_the_cache_is_an_input(tmp_path):
    path = writers.text(tmp_path / 'a.txt', EVENTS)
    file = open_events(path)
    file.read()
    with protecting_inputs():
        file.read(0, 1000)
        assert objection_to_replacing(path)


def test_seconds_are_refused_and_fractions_of_microseconds_are_not():
    file = open_events(EVENTS)
    for bounds in [(0.1, 0.2), (0, 0.5), (1.5, None), (1.6e9, 1.6e9 + 0.05)]:
        with pytest.raises(InputError, match='microseconds'):
            file.read(*bounds)
    with pytest.warns(DataWarning, match='look like seconds'):
        file.read(1.0, 2.0)
    assert_same_events(file.read(0.5, 1e6 / 3), file.read(1, 333_334))


def test_nuls_in_a_header_line(tmp_path):
    path = writers.evt21(tmp_path / 'a.raw', EVENTS)
    path.write_bytes(path.read_bytes().replace(b'% end\n', b'% serial_number 00\0\0\n% end\n'))
    assert_same_events(open_events(path).read(), EVENTS)


@pytest.mark.parametrize(
    ('times', 'unit', 'expected'),
    [
        (['900', '1,200'], 'us', [900, 1200]),
        (['1,200', '1,000,200'], None, [1200, 1_000_200]),
        (['1,200', '1,300'], 's', [1_200_000, 1_300_000]),
        (['0,900', '1,200'], None, [900_000, 1_200_000]),
        (['1,000', '1,200'], None, None),
    ],
)
def test_a_comma_in_a_time(tmp_path, times, unit, expected):
    path = tmp_path / 'a.csv'
    path.write_text('t,x,y,p\n' + ''.join(f'"{time}",3,4,1\n' for time in times))
    if expected is None:
        with pytest.raises(InputError, match='thousands separator'):
            open_events(path, time_unit=unit)
    else:
        assert open_events(path, time_unit=unit).read().t.tolist() == expected


def test_a_locked_hdf5_file_is_not_called_damaged(tmp_path):
    path = writers.hdf5(tmp_path / 'a.h5', EVENTS)
    holder = 'import sys, h5py; file = h5py.File(sys.argv[1], "a"); print(flush=True); sys.stdin.read()'
    with subprocess.Popen([sys.executable, '-c', holder, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(InputError, match='is locked'):
            open_events(path)


def test_a_cut_aedat4_file_is_read_up_to_the_cut(shared, tmp_path):
    real = shared / 'samples/aedat4/davis346.aedat4'
    (tmp_path / 'a.aedat4').write_bytes(real.read_bytes()[:200_000])
    with pytest.warns(DataWarning, match='cut off'):
        events = open_events(tmp_path / 'a.aedat4').read()
    assert 0 < len(events) < 6676
    assert_same_events(events, open_events(real).read()[: len(events)])


def test_the_reported_cases(shared, mmevent):
    cases = shared / 'cases/round_trips'
    if not cases.is_dir():
        pytest.skip(f'no cases in {cases}')

    def inspect(name):
        return json.loads(mmevent('inspect', cases / name, '--json').out)

    first = np.load(cases / 'stale_first.npy')[3, 0]
    for name, expected in {'stale_first.npy': first, 'nul_in_header.raw': 190}.items():
        report = inspect(name)
        assert (report['events'], report['t_first'], report['t_last']) == (2000, expected, 999_519)
    assert 'thousands separator' in mmevent('inspect', cases / 'thousands.csv', status=1).err
    report = inspect('fred_download')
    assert (report['layout'], report['splits']['train']['boxes']) == ('fred', 29)
