"""The two ways to count a clip's events give the same frames, wherever the output lies in memory."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mmevent import Events, StackedHistogram
from mmevent.events.packed import PackedEvents
from mmevent.representations import Geometry, OnFirstHistogram, histograms
from tests import oracle
from tests.helpers import random_events

SIZE = (48, 20)
REPRESENTATIONS = {
    'wrapping': StackedHistogram(3, 10, 'wrap'),
    'saturating': StackedHistogram(3, 10),
    'without a cutoff': StackedHistogram(3),
    'on first': OnFirstHistogram(3),
}
sizes = st.tuples(st.sampled_from([16, 37, 48, 64, 96]), st.integers(10, 40))
chains = st.lists(
    st.tuples(st.just('flip'), st.booleans(), st.booleans())
    | st.tuples(st.just('resize'), sizes)
    | st.tuples(st.just('window'), st.integers(-4, 9), st.integers(-2, 5), sizes),
    max_size=3,
)


def with_hot_pixels(seed):
    """In one bin, a pixel fires just over 256 times, and another more often than int16 can count."""
    times = np.full(33_258, 20_000)
    hot = Events(times, np.repeat([20, 30], [258, 33_000]), np.full(len(times), 9), np.ones(len(times), int))
    return Events.concatenate([random_events(5000, SIZE, 0, 50_000, seed), hot]).sorted()


@pytest.mark.parametrize('name', REPRESENTATIONS)
def test_counting_on_the_sensor_equals_drawing_and_then_moving(name, monkeypatch):
    monkeypatch.setattr(histograms, '_MIN_STREAMED_BYTES', 0)
    representation = REPRESENTATIONS[name]

    @settings(max_examples=25)
    @given(chains, st.sampled_from([0, 0, 2]), st.integers(0, 9))
    @example([('window', 5, 3, (37, 15)), ('resize', SIZE)], 0, 0)
    @example([('window', 5, -2, SIZE)], 0, 0)
    def check(chain, misalignment, seed):
        words = PackedEvents.pack(with_hot_pixels(seed)).words
        bounds = np.array([[0, len(words)], [7, 7], [100, 900]])
        identity = Geometry.identity(SIZE)
        expected = np.empty((3, 6, *SIZE[::-1]), representation.dtype)
        places = np.full((2, 2**14), -(2**30), np.int32)
        places[0, : SIZE[0]] = np.arange(SIZE[0])
        places[1, : SIZE[1]] = np.arange(SIZE[1]) * SIZE[0]
        for (low, high), frame in zip(bounds, expected):
            representation.draw(words[low:high], 50_000, places, frame.reshape(6, -1))
        geometry = identity
        for step, *arguments in chain:
            geometry = getattr(geometry, step)(*arguments)
            expected = np.stack([getattr(oracle, step)(frame, *arguments) for frame in expected])

        memory = np.full(expected.nbytes + 128, 77, np.uint8)
        first = -memory.ctypes.data % 16 + 32 + misalignment
        frames = memory[first : first + expected.nbytes].view(expected.dtype).reshape(expected.shape)
        representation.render(words, bounds, np.full(3, 50_000), geometry, frames)
        np.testing.assert_array_equal(frames, expected)
        assert (memory[:first] == 77).all()
        assert (memory[first + expected.nbytes :] == 77).all()

    check()


@pytest.mark.parametrize('count', [40, 40_000])
@pytest.mark.parametrize('overflow', ['wrap', 'saturate'])
def test_sparse_and_dense_frames_equal_the_oracle(count, overflow):
    size = (640, 48)
    hot = Events(np.full(259, 9), np.full(259, 3), np.full(259, 4), np.zeros(259, int))
    events = Events.concatenate([random_events(count, size), hot]).sorted()
    expected = oracle.histogram(events, size, 3, 10, wrap=overflow == 'wrap')
    np.testing.assert_array_equal(StackedHistogram(3, 10, overflow)(events, size), expected)


def test_a_word_outside_the_sensor_writes_nowhere_else():
    events = Events(np.arange(3000), np.full(3000, 16_000), np.full(3000, 16_000), np.ones(3000, int))
    frames = np.full((3, 6, *SIZE[::-1]), 77, np.uint8)
    words = PackedEvents.pack(events).words
    StackedHistogram(3).render(words, np.array([[0, 3000]]), np.array([3000]), Geometry.identity(SIZE), frames[1:2])
    assert (frames[::2] == 77).all()
