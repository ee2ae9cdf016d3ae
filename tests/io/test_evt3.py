"""Our EVT3 decoder against the evt3 package."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import Events
from mmevent.io.formats.evt import Encoding, StreamDecoder
from mmevent.io.formats.prophesee_header import read_header
from tests.helpers import assert_same_events

evt3 = pytest.importorskip('evt3')


def assert_decodes_as_the_package(words, cuts):
    decode = StreamDecoder(Encoding('3.0')).events
    expected = evt3.Decoder(sensor_width=2048, sensor_height=2048).feed(words.tobytes())
    actual = Events.concatenate([decode(piece.tobytes()) for piece in np.split(words, sorted(cuts))])
    assert_same_events(actual, Events(expected.t, expected.x, expected.y, expected.p))
    return actual


def test_a_real_recording(shared):
    path = shared / 'samples/raw/gen41_evt3.raw'
    words = np.fromfile(path, '<u2', offset=read_header(path)[1])
    assert len(assert_decodes_as_the_package(words, range(0, len(words), 1001))) > 100_000


@given(seed=st.integers(0, 2**32), cuts=st.lists(st.integers(0, 3000), max_size=8))
def test_random_words_of_every_kind_cut_anywhere(seed, cuts):
    rng = np.random.default_rng(seed)
    words = rng.integers(0, 2**16, 3000).astype('<u2')
    near_a_wrap = (words >> 12 == 8) & (rng.random(3000) < 0.7)
    words[near_a_wrap] = 8 << 12 | rng.integers(-12, 12, near_a_wrap.sum()) % 4096
    assert assert_decodes_as_the_package(words, cuts).t.max() > 2**24
