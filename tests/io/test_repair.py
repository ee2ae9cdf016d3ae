import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mmevent import ClipIndex, DataWarning, Events, open_events, write_dat
from mmevent.io.repair import repairing_file as repair
from mmevent.io.repair import survey
from mmevent.io.repair.repairing_file import RepairingFile
from tests import oracle
from tests.helpers import PERIOD, assert_same_events, dataset, random_events, write_recording
from tests.io import writers

SIZE = (40, 30)


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy'])
def test_any_window_of_a_repaired_file_has_rvts_times(tmp_path, monkeypatch, name):
    monkeypatch.setattr(repair, 'BLOCK', 64)

    @settings(max_examples=15)
    @given(st.integers(300, 1900), st.integers(20, 900), st.integers(0, 10**6), st.integers(0, 10**6))
    def check(first, length, start, duration):
        events = random_events(2000, start=300_000, stop=1_300_000)
        events.t[first : first + length] -= 250_000
        file = RepairingFile(open_events(writers.FORMATS[name](tmp_path / name, events), SIZE))
        file.repair()
        expected = events.monotonic()
        window = expected[(expected.t >= start) & (expected.t < start + duration)]
        assert_same_events(file.read(start, start + duration), window)
        assert_same_events(file.read_packed(start, start + duration).unpack(), window)
        assert file.last_time == expected.t[-1]

    check()


def test_one_event_far_ahead_drags_no_others_along(tmp_path):
    events = random_events(3000)
    expected = events[np.arange(3000)]
    events.t[1500], expected.t[1500] = 20_000_000, events.t[1499]
    with pytest.warns(DataWarning, match='1 of its 3,000 events'):
        assert_same_events(RepairingFile(open_events(writers.dat(tmp_path / 'a.dat', events))).read(), expected)


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5'])
@pytest.mark.parametrize('length', [20, 1500])
def test_a_dataset_repairs_a_step_back_and_says_so(tmp_path, name, length):
    events = write_recording(tmp_path, 'a', PERIOD * np.arange(1, 21))
    (tmp_path / 'a_td.dat').unlink()
    events.t[1400 : 1400 + length] -= 100_000
    writers.FORMATS[name](tmp_path / name, events)
    with pytest.warns(DataWarning, match=f'{name}: Time steps back by 98620'):
        data = dataset(tmp_path)
        frames = np.concatenate([data[ClipIndex(0, start, start + 4)]['inputs'] for start in range(0, 20, 4)])
    repaired = Events(np.maximum.accumulate(events.t), events.x, events.y, events.p)
    for frame, end in zip(frames, PERIOD * np.arange(1, 21)):
        shown = repaired[(repaired.t >= end - PERIOD) & (repaired.t <= end)]
        np.testing.assert_array_equal(frame, oracle.histogram(shown, SIZE, 2, 10))


@pytest.mark.parametrize('name', ['a_td.dat', 'plain.npy'])
@pytest.mark.parametrize('error', [20_000_000, -2_000_000])
@pytest.mark.parametrize('position', [1001, 2002, 3003])
def test_a_wrong_time_just_where_the_search_looks_hides_nothing(tmp_path, name, position, error):
    events = random_events(4004, start=3_000_000, stop=4_000_000)
    events.t[position] += error
    file = RepairingFile(open_events(writers.FORMATS[name](tmp_path / name, events), SIZE))
    with pytest.warns(DataWarning, match='1 of its 4,004'):
        assert sum(len(file.read(start, start + PERIOD)) for start in range(3_000_000, 4_000_000, PERIOD)) == 4004


def test_a_stored_survey_that_states_no_size_opens_and_is_not_tidy():
    facts = survey.Survey(64, survey.Findings(), size_needed=SIZE).write(io.BytesIO())
    no_tables = np.zeros(0, np.uint8)
    assert survey.Survey.read(no_tables, facts).is_tidy(SIZE)
    del facts['size_needed']
    assert not survey.Survey.read(no_tables, facts).is_tidy(SIZE)


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@pytest.mark.parametrize('fault', [None, 'x', 'y', 't'])
@pytest.mark.parametrize('first', [0, 2**32 - 500_000])
def test_only_a_tidy_file_is_read_without_checks_and_gives_the_same_events(tmp_path, monkeypatch, fault, first):
    monkeypatch.setattr(repair, 'BLOCK', 64)
    monkeypatch.setattr(survey, 'UNSTORED_EVENTS', 0)
    events = random_events(2000, start=first, stop=first + 1_000_000)
    events.t[:] = events.t // 700 * 700  # Some events share a time.
    if fault == 't':
        events.t[700] -= 5000
    elif fault:
        getattr(events, fault)[700] = SIZE['xy'.index(fault)]
    path = tmp_path / 'a_td.dat'
    write_dat(path, events, SIZE)
    RepairingFile(open_events(path)).repair()
    file = RepairingFile(open_events(path))  # This one takes the survey from the cache.
    assert file.survey.is_tidy(SIZE) == (fault is None)
    expected = events.monotonic().inside(SIZE)

    @settings(max_examples=25)
    @given(st.integers(-100, 1500), st.integers(0, 1500), st.integers(0, 1))
    def check(start, duration, offset):
        start = (first // 700 + start) * 700 + offset
        stop = start + duration * 700
        window = expected[(expected.t >= start) & (expected.t < stop)]
        assert_same_events(file.read_packed(start, stop).unpack(), window)

    check()
