"""Each frame of a stream gets the right picture, however pictures and packets come."""

import tracemalloc
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, DetectionSettings, InputError
from mmevent.events.windows import Window
from mmevent.runtime import picture_buffer
from mmevent.runtime.clocked_stream import ClockedStream
from mmevent.runtime.picture_buffer import LATE_PICTURE, MAX_WAITING_BYTES, OVERFLOW, PICTURE_TOO_OLD, UNORDERED_PICTURE
from mmevent.runtime.picture_input import PictureInput
from tests.helpers import PERIOD, as_rows, random_events

SIZE = (16, 12)
MAX_AGE = 400_000


class EchoStream(ClockedStream):
    """Each frame is its time, and the grey value and the age of its picture, or None."""

    def __init__(self, size=SIZE, grid=None, max_backlog=None, takes_pictures=True):
        settings = DetectionSettings(('a',), PERIOD, Window(PERIOD, grid=grid))
        if takes_pictures:
            settings = settings.changed(picture_input=PictureInput(max_age=MAX_AGE))
        super().__init__(settings, size, max_backlog)

    def _run_model(self, time, state):
        if self._picture is None:
            return (time, None), None
        return (time, (int(self._picture.pixels.flat[0]), self._picture.age)), None


def flat(grey, size=SIZE):
    return np.full(size[::-1], grey, np.uint8)


def rows(start, duration=1_000_000, count=1000):
    return as_rows(random_events(count, SIZE, start + 1, start + duration))


@contextmanager
def warned():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('ignore')
        warnings.simplefilter('always', DataWarning)
        yield caught


def in_turn(stream, events, pictures, packet=40):
    """Feed each picture, given as (the event that it precedes, grey, time), before the packet with that event."""
    frames = []
    for low in range(0, len(events), packet):
        for place, grey, time in pictures:
            if low <= place < low + packet:
                stream.feed_picture(flat(grey), time)
        frames += stream.feed(events[low : low + packet])
    return frames


def regular(events, every=120_000, first_grey=1):
    times = range(events[0, 0] + 7000, events[-1, 0], every)
    return [(np.searchsorted(events[:, 0], time), grey, int(time)) for grey, time in enumerate(times, first_grey)]


@given(
    st.lists(st.integers(0, 50), unique=True, max_size=12),
    st.sampled_from([0, 1, 15_000, 25_000]),
    st.sampled_from([None, PERIOD]),
    st.sampled_from([None, 2]),
    st.integers(0, 10**6),
)
def test_a_frame_shows_the_latest_complete_picture_of_those_fed(ticks, half_exposure, grid, max_backlog, seed):
    rng = np.random.default_rng(seed)
    packets = np.split(rows(0), np.sort(rng.integers(1000, size=8)))
    before_packet = rng.integers(len(packets), size=len(ticks))
    stream = EchoStream(grid=grid, max_backlog=max_backlog)
    reused = flat(0)
    fed = []
    with warned():
        for number, packet in enumerate(packets):
            for tick in np.array(ticks, int)[before_packet == number]:
                reused[:] = tick
                stream.feed_picture(reused, tick * 25_000, tick * 25_000 + half_exposure)
                reused[:] = 255
                fed.append(tick * 25_000)
            for time, shown in stream.feed(packet):
                last = time - (grid is not None)
                latest = max((each for each in fed if each + half_exposure <= last), default=None)
                if latest is None or last - latest > MAX_AGE:
                    assert shown is None
                else:
                    assert shown == (latest // 25_000, last - latest)


def test_pictures_in_good_time_give_no_warning_and_no_entry():
    stream = EchoStream()
    with warned() as caught:
        frames = in_turn(stream, rows(0), regular(rows(0))) + stream.flush()
    assert [shown[0] for _, shown in frames[:6]] == [1, 1, 2, 2, 3, 3]
    assert not caught and not stream.ledger.summary()


def test_a_late_picture_is_told_and_serves_later_frames():
    stream = EchoStream()
    stream.feed_picture(flat(1), 0)
    stream.advance(0)
    stream.advance(100_000)
    with pytest.warns(DataWarning, match='complete at t=100000, and frames are complete to 100000'):
        stream.feed_picture(flat(2), 90_000, 100_000)
    stream.feed_picture(flat(3), 150_001)
    assert stream.advance(150_000) == [(150_000, (2, 60_000))]
    assert stream.ledger[LATE_PICTURE] == 1


def test_a_picture_out_of_order_is_told_and_replaces_no_newer_one():
    stream = EchoStream()
    stream.advance(0)
    stream.feed_picture(flat(2), 40_000)
    with pytest.warns(DataWarning, match='t=10000, after one with t=40000'):
        stream.feed_picture(flat(1), 10_000)
    assert stream.advance(50_000) == [(50_000, (2, 10_000))]
    stream.feed_picture(flat(1), 5000)
    assert stream.advance(100_000) == [(100_000, (2, 60_000))]
    assert stream.ledger[UNORDERED_PICTURE] == 2


def test_it_goes_on_when_pictures_stop_and_takes_them_when_they_return():
    stream = EchoStream()
    stream.advance(0)
    stream.feed_picture(flat(1), 0)
    with pytest.warns(DataWarning, match='too old.*events alone'):
        frames = stream.advance(600_000)
    assert [shown is None for _, shown in frames] == [False] * 8 + [True] * 4
    stream.feed_picture(flat(2), 610_000)
    assert stream.advance(650_000) == [(650_000, (2, 40_000))]
    assert stream.ledger[PICTURE_TOO_OLD] == 4


def test_it_warns_if_no_picture_ever_comes_unless_that_is_meant():
    with pytest.warns(DataWarning, match='before any picture.*feed_picture'):
        EchoStream().feed(rows(0, 3_000_000))
    stream = EchoStream()
    stream.feed_picture(flat(1), 1_700_000_000 * 10**6)
    stream.feed(rows(0))
    with pytest.warns(DataWarning, match='came last has t=1700000000000000'):
        stream.flush()
    stream = EchoStream()
    stream.expect_no_pictures()
    with warned() as caught:
        stream.feed(rows(0, 3_000_000))
        stream.flush()
    assert not caught and stream.ledger.summary() == ['Frames run: 60 on events alone.']


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        ((flat(1, (12, 16)), 0), '12x16 pixels, but the event sensor has 16x12'),
        ((flat(1) / 255, 0), 'not float64'),
        ((flat(1).astype(np.uint16), 0), 'not uint16'),
        ((np.zeros((3, 12, 16), np.uint8), 0), r'shape \(3, 12, 16\)'),
        ((None, 0), 'not a NoneType'),
        ((0, flat(1)), 'number of microseconds'),
        ((flat(1), 0.04), 'time=0.04 looks like seconds'),
        ((flat(1), float('nan')), 'number of microseconds, not nan'),
        ((flat(1), 50_000, 40_000), 'before its middle'),
    ],
)
def test_a_wrong_picture_is_refused_and_does_no_harm(arguments, message):
    stream = EchoStream()
    stream.advance(0)
    stream.feed_picture(flat(7)[..., None], np.uint32(20_000), 20_999.5)
    with pytest.raises(InputError, match=message):
        stream.feed_picture(*arguments)
    assert stream.advance(50_000) == [(50_000, (7, 30_000))]


def test_a_model_of_events_alone_says_so():
    with pytest.raises(InputError, match='takes events alone'):
        EchoStream(takes_pictures=False).feed_picture(flat(1), 0)


def test_memory_is_bounded_when_no_events_come():
    size = (640, 480)
    stream = EchoStream(size)
    stream.advance(0)
    tracemalloc.start()
    with pytest.warns(DataWarning, match='too far ahead of the events'):
        for number in range(1, 501):
            stream.feed_picture(flat(number % 256, size), number * PERIOD)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    kept = MAX_WAITING_BYTES // (640 * 480)
    assert peak < 1.05 * MAX_WAITING_BYTES and stream.ledger[OVERFLOW] == 500 - kept
    with warned():
        assert stream.advance(500 * PERIOD)[-1][1] == (500 % 256, 0)


def test_a_fast_camera_needs_one_picture_for_each_frame(monkeypatch):
    monkeypatch.setattr(picture_buffer, 'MAX_WAITING', 10)
    stream = EchoStream()
    stream.advance(0)
    for number in range(1, 251):
        stream.feed_picture(flat(number), number * 2000)
    assert [shown for _, shown in stream.advance(500_000)] == [(grey, 0) for grey in range(25, 251, 25)]


def test_reset_forgets_the_pictures():
    stream = EchoStream()
    in_turn(stream, rows(0, 200_000), [(0, 1, 10_000), (0, 2, 300_000)])
    stream.reset()
    assert {shown for _, shown in stream.feed(rows(0))} == {None}


@pytest.mark.parametrize('packet', [7, 130, 1500])
@pytest.mark.parametrize('new_start', [0, 498 * 10**6, 700 * 10**6])
def test_after_a_jump_the_pictures_are_those_of_a_new_stream(packet, new_start):
    before, after = rows(500 * 10**6), rows(new_start, 4_000_000, 4000)
    old_pictures = regular(before)
    new_pictures = regular(after, first_grey=100)
    expected = []
    for events, pictures in ((before, old_pictures), (after, new_pictures)):
        alone = EchoStream()
        expected += in_turn(alone, events, pictures) + alone.flush()
    never_shown = (990, 77, 501_200_000)
    pictures = [*old_pictures, never_shown, *((place + len(before), *rest) for place, *rest in new_pictures)]
    stream = EchoStream()
    with warned():
        assert in_turn(stream, np.concatenate([before, after]), pictures, packet) + stream.flush() == expected
    assert stream.restarts == 1


@pytest.mark.parametrize('lead', [0, 400])
@pytest.mark.parametrize('pictures_wrap', [True, False])
def test_a_wrap_of_the_clock_loses_no_picture(pictures_wrap, lead):
    events = rows(2**32 - 500_000)
    pictures = [(max(place - lead, 0), grey, time) for place, grey, time in regular(events)]
    expected = in_turn(EchoStream(), events, pictures)
    events[:, 0] %= 2**32
    if pictures_wrap:
        pictures = [(place, grey, time % 2**32) for place, grey, time in pictures]
    with warned() as caught:
        assert in_turn(EchoStream(), events, pictures) == expected
    assert len(caught) == 1 and 'wrap' in str(caught[0].message)
