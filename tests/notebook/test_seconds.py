"""Cutting a recording in seconds from its first event."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from mmevent import Events, InputError, open_events, show_events
from mmevent.io.event_frames import iter_frames
from mmevent.io.repair.repairing_file import RepairingFile
from tests.helpers import assert_same_events, random_events
from tests.io import writers
from tests.test_one_answer import FAULTS, SIZE, spoiled

FIRST = 7_000_123
EVENTS = Events.concatenate([Events([FIRST], [0], [0], [0]), random_events(4000, start=FIRST, stop=FIRST + 4_000_000)])


def between(events, start, stop):
    return events[(events.t >= start) & (events.t < stop)]


@pytest.mark.parametrize('write', [writers.dat, writers.evt3, lambda path, events: events.to_pandas()])
def test_a_file_and_its_events_give_the_same_cut(tmp_path, write):
    path = tmp_path / ('a.dat' if write is writers.dat else 'a.raw')
    file = open_events(write(path, EVENTS))
    events = file.read()
    expected = between(events, FIRST + 1_500_000, FIRST + 3_000_000)
    cut = pickle.loads(pickle.dumps(file.seconds(1.5, 3)))
    assert_same_events(cut.read(), expected)
    assert_same_events(events.seconds(1.5, 3), expected)
    assert (len(cut), cut.first_time, cut.last_time) == (len(expected), expected.t[0], expected.t[-1])
    assert (cut.width, cut.time_shift) == (file.width, file.time_shift)
    assert_same_events(cut.read_packed(0, 10**8).unpack(), expected)
    assert_same_events(Events.concatenate([frame.events for frame in iter_frames(cut)]), expected)
    assert_same_events(file.seconds(1.5).read(), between(events, FIRST + 1_500_000, 10**9))
    assert_same_events(file.seconds(stop=99).read(), events)
    assert_same_events(cut.seconds(0.5, 9).read(), expected.seconds(0.5, 9))
    assert_same_events(expected.seconds(0.5, 9), between(expected, expected.t[0] + 500_000, 10**9))


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@settings(max_examples=15)
@given(st.sets(st.sampled_from(FAULTS)), st.integers(0, 999), st.integers(0, 900_000), st.integers(1, 900_000))
def test_a_cut_of_a_dirty_file_is_a_part_of_the_repaired_whole(faults, seed, start, length):
    file = open_events(spoiled(random_events(8000, SIZE), faults, seed), SIZE)
    whole = RepairingFile(file).read()
    cut = file.seconds(start / 1e6, (start + length) / 1e6)
    assert_same_events(cut.read(), between(whole, file.first_time + start, file.first_time + start + length))


@pytest.mark.parametrize(
    ('span', 'message'),
    [
        ((1_500_000, 3_000_000), r'lasts 4.000 s|lasts 3.99\d s'),
        ((2, 1), 'its end, not its length'),
        ((None, 0), 'is empty'),
        ((-1, 2), 'start=-1 is out of range'),
        ((0, float('nan')), 'out of range'),
        (('1', 2), 'out of range'),
    ],
)
def test_a_cut_that_cannot_be_meant_is_refused(span, message):
    for recording in (EVENTS, open_events(EVENTS)):
        with pytest.raises(InputError, match=message):
            recording.seconds(*span)


def test_silence_and_disorder():
    events = Events([0, 5, 3_000_000], [0] * 3, [0] * 3, [0] * 3)
    cut = open_events(events).seconds(1, 2)
    assert (len(events.seconds(1, 2)), len(cut), len(cut.read()), cut.first_time) == (0, 0, 0, None)
    assert not len(Events.empty().seconds(1, 2))
    with pytest.raises(InputError, match='not in time order'):
        events[::-1].seconds(0, 1)


def test_matplotlib_and_a_saved_file_show_on_events_in_red(tmp_path):
    events = Events([0, 1_000_000, 1_000_001], [0, 1, 2], [0, 0, 0], [1, 1, 0])
    picture = show_events(open_events(events, (40, 30)).seconds(0.5))
    picture.save(tmp_path / 'a.png')
    shown = Figure().add_subplot().imshow(picture).get_array()
    for rgb in (shown, np.asarray(picture), np.asarray(Image.open(tmp_path / 'a.png'))):
        before, on, off = rgb[0, :: picture.scale][:3]
        assert rgb.shape == (30 * picture.scale, 40 * picture.scale, 3)
        assert before.tolist() == [255] * 3 and on.argmax() == 0 and off.argmax() == 2
    with pytest.raises(InputError, match=r'\.png'):
        picture.save(tmp_path / 'a.txt')


def test_an_event_that_steps_back_over_a_cuts_bound_stays_with_its_neighbours():
    times = [0, 10, 1_000_005, 999_990, 999_991, 999_992, 1_000_006, 1_000_007]
    file = open_events(Events(times, range(8), [0] * 8, [0] * 8))
    assert file.seconds(1).read().x.tolist() == [2, 3, 4, 5, 6, 7]
    assert file.seconds(0, 1).read().x.tolist() == [0, 1]
