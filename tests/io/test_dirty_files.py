"""Dirty recordings give one answer by every route, and their sound events keep their times."""

import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import DataWarning, Events, InputError, open_events
from mmevent.io import cache
from mmevent.io import cached_file as decoded
from mmevent.io.formats import raw
from mmevent.io.repair import repairing_file as repair
from mmevent.io.repair import survey
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.workflows.event_scan import scan_events
from tests.helpers import as_rows, assert_same_events, random_events
from tests.io import writers

SIZE = (40, 30)
START, COUNT = 3_000_000, 3000
MINUTE = 60_000_000
pytestmark = pytest.mark.filterwarnings('ignore::mmevent.DataWarning')


def recording(count=COUNT, start=START, duration=1_000_000):
    return random_events(count, start=start, stop=start + duration)


def opened(path):
    return RepairingFile(open_events(path, SIZE))


def written(tmp_path, name, events):
    return opened(writers.FORMATS[name](tmp_path / name, events))


def zero_out(events, part):
    for name in 'txyp':
        getattr(events, name)[part] = 0


faults = st.tuples(
    st.sampled_from(['shift', 'shift', 'restart', 'zeros', 'outside']),
    st.sampled_from([0, 1, COUNT - 3]) | st.integers(0, COUNT - 1),
    st.sampled_from([1, 3, 20, 200, 1500]),
    st.sampled_from([-2_000_000, -400_000, -30_000, -5000, 5000, 30_000, 400_000, 500_000_000, 3_000_000_000]),
)
reads = st.tuples(
    st.sampled_from(['read', 'read_packed', 'read_last']),
    st.sampled_from(['fresh', 'used', 'pickled']),
    st.integers(0, COUNT),
    st.integers(1, 300_000),
)


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'events.h5', 'structured.npy', 'evt2.raw', 'a.aedat', 'a.npz'])
def test_every_read_of_a_dirty_file_is_a_part_of_the_whole(tmp_path_factory, monkeypatch, name):
    monkeypatch.setattr(repair, 'BLOCK', 256)
    monkeypatch.setattr(raw, 'BLOCK_BYTES', 1024)

    @settings(max_examples=15)
    @given(st.lists(faults, min_size=1, max_size=4), st.lists(reads, min_size=3, max_size=5), st.booleans())
    def check(chosen_faults, chosen_reads, is_cached):
        monkeypatch.setattr(survey, 'UNSTORED_EVENTS', 0 if is_cached else COUNT)
        monkeypatch.setattr(decoded, 'SMALL_BYTES', 0 if is_cached else 2**20)
        events = recording()
        for kind, low, length, shift in chosen_faults:
            part = slice(low, low + length)
            if kind == 'shift':
                events.t[part] = np.maximum(events.t[part] + shift, 0)
            elif kind == 'restart':
                events.t[low:] = np.abs(events.t[low:] - events.t[low])
            elif kind == 'zeros':
                zero_out(events, part)
            elif name != 'a.aedat':
                events.x[low + 1 : min(low + length, COUNT - 20) : 7] = 45
        path = writers.FORMATS[name](tmp_path_factory.mktemp('dirty') / name, events)
        first_time = opened(path).first_time
        unbounded = RepairingFile(open_events(path, SIZE))
        unbounded.width = unbounded.stored.width = 64
        times = unbounded.read().t
        assert (first_time, opened(path).first_time, opened(path).last_time) == (times[0], times[0], times[-1])
        whole, used = opened(path).read(), opened(path)
        assert whole.is_sorted()
        for method, state, place, duration in chosen_reads:
            file = dict(fresh=opened(path), used=used, pickled=pickle.loads(pickle.dumps(used)))[state]
            start = int(times[place % len(times)]) - duration // 2
            low, high = np.searchsorted(whole.t, [start, start + duration])
            if method == 'read':
                found = file.read(start, start + duration)
            elif method == 'read_packed':
                found = file.read_packed(start, start + duration).unpack()
            elif times[-1] - times[0] < 30 * MINUTE:
                found = file.read_last(50, start, start + duration).unpack()
                assert len(found) >= high - max(low - 50, 0)
                low = high - len(found)
            else:
                continue
            assert_same_events(found, whole[low:high])
        assert (used.first_time, used.last_time) == (times[0], times[-1])

    check()


@pytest.mark.parametrize('name', ['a_td.dat', 'plain.npy', 'evt2.raw'])
def test_a_burst_ahead_goes_back_and_all_other_events_keep_their_times(tmp_path, name):
    @settings(max_examples=25)
    @given(st.integers(1, 900), st.sampled_from([1, 9, 100, 2000]), st.sampled_from([90_000, 400_000, 40 * MINUTE]))
    def check(low, length, lead):
        events, true_times = recording(), recording().t
        events.t[low : low + length] += lead
        file = written(tmp_path, name, events)
        errors = file.read().t - true_times
        assert not np.delete(errors, slice(low, low + length)).any()
        assert np.abs(errors).max() < 5000
        assert file.ledger.summary() == [f'Events moved: {length:,} stamped far ahead.']

    check()


def test_several_faults_leave_the_sound_events_alone(tmp_path):
    events, is_sound = recording(), np.ones(COUNT, bool)
    bursts = [(200, 90, 400_000), (320, 90, 400_000), (900, 50, -300_000), (1400, 50, -300_000), (2000, 1, 10**9)]
    for low, length, shift in bursts:
        events.t[low : low + length] += shift
        is_sound[low : low + length] = False
    assert_same_events(written(tmp_path, 'a_td.dat', events).read()[is_sound], recording()[is_sound])


@pytest.mark.parametrize('name', ['a_td.dat', 'plain.npy'])
def test_random_times_drag_no_others_along(tmp_path, name):
    @settings(max_examples=40)
    @given(st.integers(0, 2500), st.integers(1, 11), st.integers(0, 1000), st.sampled_from([10**7, 2**31]))
    def check(low, length, seed, limit):
        events = recording()
        wrong = np.random.default_rng(seed).integers(0, limit, length)
        events.t[low : low + length] = wrong + 2_000_000 * (wrong > START - 500_000)
        assert_same_events(written(tmp_path, name, events).read()[low + length :], events[low + length :])

    check()


def test_a_pause_is_no_burst(tmp_path):
    events = recording()
    events.t[1000:] += 400_000
    events.t[2500:2520] -= 400_000
    assert_same_events(written(tmp_path, 'a_td.dat', events).read(), events.monotonic())


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy', 'ecf.hdf5'])
@pytest.mark.parametrize('second', [3000, 40])
def test_the_first_read_finds_a_clock_that_restarts(tmp_path, name, second):
    events = Events.concatenate([recording(3060), recording()[:second]])
    file, expected = written(tmp_path, name, events), events.monotonic()
    with pytest.warns(DataWarning, match='If its clock restarts'):
        assert_same_events(file.read(START, START + 5000), expected[expected.t < START + 5000])
    assert opened(tmp_path / name).last_time == opened(tmp_path / name).probed_last_time == expected.t[-1]


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy', 'evt2.raw', 'a.txt'])
@pytest.mark.parametrize(
    'stale', [[500_000_000], [9 * 10**8, 5 * 10**8, 7 * 10**8], [3_500_000] * 12, [60 * MINUTE] * 2], ids=str
)
def test_stale_first_events_do_not_set_the_clock(tmp_path, monkeypatch, name, stale):
    monkeypatch.setattr(decoded, 'SMALL_BYTES', 0)
    events = recording()
    events.t[: len(stale)] = stale
    file, sound = written(tmp_path, name, events), events[len(stale) :]
    assert file.first_time == file.stored.first_time == sound.t[0]
    assert_same_events(file.read()[len(stale) :], sound)
    report = scan_events(opened(tmp_path / name))
    assert (report['t_first'], report['t_last']) == (sound.t[0], sound.t[-1])
    assert report['events_moved'] == file.ledger.counts('events', 'moved') == {'stamped far ahead': len(stale)}


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'structured.npy', 'a.npz', 'a.aedat'])
@pytest.mark.parametrize('start', [0, 45 * MINUTE])
@pytest.mark.parametrize('low', [0, 30, 1500, COUNT - 512])
def test_a_stretch_of_zeros_is_dropped_and_moves_nothing(tmp_path, name, start, low):
    events = recording(start=start - 2**32 * (name == 'a.aedat' and start > 0))
    sound = events[np.delete(np.arange(COUNT), slice(low, low + 512))]
    zero_out(events, slice(low, low + 512))
    if name == 'a.aedat':  # It stores x and y mirrored, and our writer adds a word of the IMU to each event.
        content = writers.aedat2(tmp_path / name, events).read_bytes()
        rows = np.frombuffer(content[-16 * COUNT :], '>u4').reshape(-1, 4).copy()[:, :2]
        rows[low : low + 512] = 0
        (tmp_path / name).write_bytes(content[: -16 * COUNT] + rows.tobytes())
    else:
        writers.FORMATS[name](tmp_path / name, events)
    with pytest.warns(DataWarning, match='dropped 512 .*zeros'):
        file = opened(tmp_path / name)
        assert_same_events(file.read(), sound)
    assert (file.first_time, file.last_time, file.probed_last_time) == (sound.t[0], sound.t[-1], sound.t[-1])


@pytest.mark.parametrize('offset', range(8))
def test_zeros_that_cut_through_dat_records_pass_for_no_wrap(tmp_path, offset):
    events = recording(start=45 * MINUTE)
    path = writers.dat(tmp_path / 'a.dat', events)
    content = bytearray(path.read_bytes())
    low = len(content) - 8 * (COUNT - 1100) + offset
    content[low : low + 4096] = bytes(4096)
    path.write_bytes(content)
    assert_same_events(opened(path).read()[-1000:], events[-1000:])
    with pytest.raises(InputError, match='steps back'):
        open_events(path).read()


@pytest.mark.parametrize('name', ['evt2.raw', 'evt21.raw', 'legacy.raw', 'evt3.raw'])
@pytest.mark.parametrize('low', [-4096, 43, 9001])
def test_zeros_in_a_raw_file_make_up_no_event(tmp_path, monkeypatch, name, low):
    monkeypatch.setattr(raw, 'BLOCK_BYTES', 1024)
    events = recording(duration=100_000)
    path = writers.FORMATS[name](tmp_path / name, events)
    header, end, content = path.read_bytes().partition(b'% end\n')
    low %= len(content)
    path.write_bytes(header + end + content[:low] + bytes(4096) + content[low + 4096 :])
    file = open_events(path)
    with pytest.warns(DataWarning, match='zeros'):
        found = file.read()
    assert set(map(tuple, as_rows(found))) <= set(map(tuple, as_rows(events))) and len(found) > COUNT - 1100
    assert (open_events(path).first_time, file.last_time) == (found.t[0], found.t[-1])


def test_a_large_file_is_surveyed_once_and_not_when_it_is_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, 'UNSTORED_EVENTS', 0)
    events = recording()
    file = written(tmp_path, 'a_td.dat', events)
    assert (file.first_time, file.likely_last_time, file.probed_last_time) == (events.t[0], events.t[-1], events.t[-1])
    assert len(file.glance(START, START + 50_000)) and not list(cache.list_cache())
    file.read(START, START + 1)
    (entry,) = cache.list_cache()
    made = entry.path.stat().st_ino, entry.path.stat().st_mtime_ns
    opened(tmp_path / 'a_td.dat').read(START, START + 1)
    assert (entry.path.stat().st_ino, entry.path.stat().st_mtime_ns) == made


@pytest.mark.parametrize('name', ['a_td.dat', 'plain.npy', 'evt2.raw'])
def test_the_ledger_counts_each_event_once(tmp_path, name):
    events = recording()
    events.x[5::100] = 41
    events.t[50::100] = events.t[49::100] - 7
    for file in (written(tmp_path, name, events), written(tmp_path, name, events).stored):
        for start in np.random.default_rng(0).permutation(np.arange(START - 50_000, START + 1_000_000, 50_000)):
            file.read_packed(start, start + 120_000)
            file.read(start, start + 70_000)
        assert sorted(file.ledger.summary()) == [
            'Events dropped: 30 outside the sensor.',
            'Events moved: 30 stamped up to 20 ms behind.',
        ]


def test_real_samples_are_sound(shared):
    for name in ('dat/gen1_street_td.dat', 'raw/gen3_evt2.raw', 'raw/gen41_evt3.raw', 'ecf/davis_ecf.hdf5'):
        file = RepairingFile(open_events(shared / 'samples' / name))
        file.read()
        assert file.survey.is_sound and not file.ledger.summary(), name


def test_small_steps_back_warn_only_where_they_are_many(tmp_path):
    events = recording()
    events.t[50::100] -= 3000
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        written(tmp_path, 'a_td.dat', events).read()
    events.t[1::2] -= 3000
    with pytest.warns(DataWarning, match='of 3,000 events stamped up to 20 ms behind'):
        written(tmp_path, 'a_td.dat', events).read()


@pytest.mark.parametrize('route', [lambda file: file.read(), lambda file: file.read_packed(0, 10**7), scan_events])
def test_a_swapped_size_is_named(tmp_path, route):
    with pytest.warns(DataWarning, match='outside the sensor. They would fit 40x30'):
        route(open_events(writers.plain_npy(tmp_path / 'a.npy', recording()), (30, 40)))
