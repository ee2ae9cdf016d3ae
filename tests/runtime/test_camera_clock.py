"""A live stream goes on through whatever its camera's clock does, and says what happened."""

import sys
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, DetectionSettings, Events, FrameDetections, InputError, open_events
from mmevent.events.windows import Window
from mmevent.runtime import FrameStream
from tests.helpers import PERIOD, as_rows, random_events, run

SIZE = (304, 240)
MINUTE = 60_000_000


class EchoStream(FrameStream):
    """A stream whose model shows what it was given: a frame's events, and how many frames it remembers."""

    def __init__(self, size=SIZE, tracker=None, max_backlog=None):
        super().__init__(DetectionSettings(('a',), PERIOD, Window(PERIOD)), size, tracker, max_backlog)
        self.seen = []

    def _detect(self, time, state):
        events = self._buffer.load(0, np.array([time]), None).of_frame(0)
        self.seen.append((time, state or 0, as_rows(events).tolist()))
        one = np.ones(1)
        return FrameDetections(time, np.array([[5.0, 5, 30, 30]]), one, np.zeros(1, int), one), (state or 0) + 1


def rows(start, duration=1_000_000, count=2000, seed=0):
    return as_rows(random_events(count, SIZE, start + 1, start + duration, seed))


def streamed(events, packet=100, **options):
    """The stream after all events, and its warnings."""
    stream = EchoStream(**options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        warnings.simplefilter('ignore', ResourceWarning)  # Other tests' files may be collected at any time.
        stream.frames = []
        for low in range(0, len(events), packet):
            reused = events[low : low + packet].copy()
            stream.frames += stream.feed(reused)
            reused[:] = 0
        stream.frames += stream.flush()
    return stream, ' '.join(str(each.message) for each in caught)


PACKETS = st.sampled_from([1, 7, 100, 1500, 10**6])


@given(
    PACKETS, st.sampled_from([0, 400 * 10**6, 5 * 10**8 + 90 * MINUTE, 1_700_000_000 * 10**6, 5 * 10**8 + 2 * MINUTE])
)
def test_after_a_jump_it_is_as_a_new_stream(packet, new_start):
    before, after = rows(5 * 10**8, count=300), rows(new_start, count=400, seed=1)
    stream, warned = streamed(np.concatenate([before, after]), packet)
    assert stream.seen == streamed(before)[0].seen + streamed(after)[0].seen
    assert stream.restarts == 1 and f'from t={before[-1, 0]} to {after[0, 0]} us' in warned


def test_each_restart_is_told_within_two_frames_and_no_track_id_comes_twice():
    stream, ids = EchoStream(tracker=True), []
    stream.feed(rows(0))
    for _ in range(2):
        with pytest.warns(DataWarning, match='fresh memory'):
            frames = stream.feed(rows(0, 2 * PERIOD))
        assert frames[-1].time == PERIOD
        ids.append(stream.feed(rows(2 * PERIOD))[-1].track_ids.tolist())
    assert ids == [[2], [3]]


@given(PACKETS, st.sampled_from(['u4', 'i4']))
def test_a_wrap_of_32_bits_loses_nothing(packet, kind):
    clean = rows(int(np.iinfo(kind).max) - 400_000, count=500)
    wrapped = clean.copy()
    wrapped[:, 0] = clean[:, 0].astype(kind)
    stream, warned = streamed(wrapped, packet)
    assert stream.seen == streamed(clean)[0].seen and 'fell by 4294967296 us' in warned
    assert len(stream.advance(int(wrapped[-1, 0]) + 2 * PERIOD)) == 1


@given(PACKETS, st.integers(1, 60), st.integers(0, 499), st.sampled_from([400_000, 30 * MINUTE, 10**15, -5 * 10**8]))
def test_stray_times_anywhere_cost_no_frame(packet, count, place, error):
    clean = rows(6 * 10**8, count=500)
    strays = np.tile(clean[place] + [error, 0, 0, 0], (count, 1))
    stream, warned = streamed(np.insert(clean, place, strays, axis=0), packet)
    assert stream.seen == streamed(clean)[0].seen
    assert stream.stray_events + stream.late_events == count and 'dropped' in warned


@given(PACKETS, st.sampled_from([300_000, 20_000_000]))
def test_a_pause_gets_all_its_frames_and_no_warning(packet, pause):
    events = np.concatenate([rows(0, count=200), rows(1_000_000 + pause, count=200)])
    stream, warned = streamed(events, packet)
    assert [time for time, *_ in stream.seen] == list(range(PERIOD, 2_000_001 + pause, PERIOD))
    assert [remembered for _, remembered, _ in stream.seen] == list(range(len(stream.seen))) and not warned


@given(PACKETS)
def test_small_steps_back_are_read_as_in_a_file(packet):
    events = rows(0, count=600)
    events[5::9, 0] -= 4000
    assert (
        streamed(events, packet)[0].seen == streamed(as_rows(open_events(events, SIZE, time_unit='us').read()))[0].seen
    )


def test_a_packet_in_the_order_of_its_pixels_is_sorted():
    events = rows(0)
    events = events[np.unique(events[:, 0], return_index=True)[1]]
    shuffled = np.concatenate([part[part[:, 1].argsort()] for part in np.split(events, range(100, len(events), 100))])
    assert streamed(shuffled)[0].seen == streamed(events)[0].seen


def test_advancing_to_a_stray_time_runs_no_half_hour_of_frames():
    stream, events = EchoStream(), rows(0)
    events[999, 0] += 30 * MINUTE
    with pytest.warns(DataWarning, match="camera's clock"):
        for packet in np.split(events, 20):
            stream.feed(packet)
            stream.advance(packet[-1, 0])
    assert len(stream.seen) < 25 and stream.seen[-1][0] == 950_000


@pytest.mark.parametrize(
    ('size', 'columns', 'hint'),
    [
        ((240, 304), [0, 1, 2, 3], 'would fit 304x240'),
        (SIZE, [0, 2, 1, 3], 'x and y are swapped'),
        (SIZE, [1, 2, 0, 3], 'x, y, t, p'),
        ((128, 96), [0, 1, 2, 3], 'reach x=303 and y=239'),
    ],
)
def test_events_outside_the_sensor_are_explained(size, columns, hint):
    stream, warned = streamed(rows(0)[:, columns], 2000, size=size)
    assert hint in warned and f'{stream.outside_events:,} of 2,000 events outside the sensor' in warned


def test_metavisions_order_without_names_is_refused():
    with pytest.raises(InputError, match='t, x, y and p, in that order'):
        EchoStream().feed(rows(0)[:, [1, 2, 3, 0]])


def test_frames_that_a_backlog_costs_are_told():
    stream, warned = streamed(rows(0), 500, max_backlog=1)
    assert stream.skipped_frames > 10 and 'slower than the camera' in warned


@pytest.mark.parametrize('name', ['dat/gen1_street_td.dat', 'raw/gen41_evt3.raw', 'aedat4/davis346.aedat4'])
def test_real_cameras_get_no_warning(shared, name):
    file = open_events(shared / 'samples' / name)
    events = as_rows(Events.concatenate([chunk for chunk, _ in file.stored_chunks()]))[:200_000]
    stream, warned = streamed(events, 5000, size=file.size)
    assert stream.seen and not warned


@pytest.mark.slow
def test_the_reported_script_gets_its_frames(shared, trained):
    printed = run([sys.executable, shared / 'cases/round_trips/live_clock.py', trained / 'model.pth'])
    assert '39 frames; 0 late events' in printed and "camera's clock" in printed


@given(st.sampled_from([100, 1500, 10**6]), st.sampled_from([30_000, 100_000, 200_000]), st.sampled_from([50, 700]))
def test_strays_a_few_frames_ahead_cost_no_event(packet, error, every):
    events = rows(0)
    is_stray = np.arange(len(events)) % every == 5
    events[is_stray, 0] += error
    stream, _ = streamed(events, packet)
    assert stream.seen == streamed(events[~is_stray])[0].seen and stream.stray_events == is_stray.sum()


@given(PACKETS, st.sampled_from([100_000, 200_000, 10**7, -(10**7), 10**9]), st.sampled_from([10, 100, 300]))
def test_the_clock_of_most_events_wins_even_if_a_stray_came_first(packet, error, every):
    events = rows(10**8, 2_000_000, 4000)
    events[::every, 0] += error
    stream, _ = streamed(events, packet)
    clean = np.delete(events, slice(None, None, every), axis=0)
    assert [frame[::2] for frame in stream.seen[-30:]] == [frame[::2] for frame in streamed(clean)[0].seen[-30:]]


def test_a_lone_event_after_a_short_pause_completes_frames_at_once():
    stream = EchoStream()
    stream.feed(rows(0, 40_000))
    assert [frame.time for frame in stream.feed(np.array([[170_000, 1, 1, 1]]))] == [50_000, 100_000, 150_000]
