"""Reading RAW in place, against decoding the whole file."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import open_events, write_boxes
from mmevent.io import cache
from mmevent.io.formats import raw
from mmevent.io.formats.evt import Encoding, StreamDecoder
from mmevent.io.formats.prophesee_header import read_header
from mmevent.labels.boxes import make_boxes
from tests.helpers import assert_same_events, dataset, random_events
from tests.io import writers


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(raw, 'BLOCK_BYTES', 512)


@pytest.mark.parametrize(('name', 'version'), [('gen41_evt3.raw', '3.0'), ('gen3_evt2.raw', '2.0')])
def test_any_clip_of_a_real_file_equals_that_of_a_whole_decode(shared, name, version):
    path = shared / 'samples/raw' / name
    whole, file = StreamDecoder(Encoding(version)).events(path.read_bytes()[read_header(path)[1] :]), open_events(path)

    @given(st.integers(whole.t[0] - 100, whole.t[-1] + 100), st.integers(0, 3000))
    def check(start, length):
        expected = whole[slice(*np.searchsorted(whole.t, [start, start + length]))]
        assert_same_events(file.read_packed(start, start + length).unpack(), expected)

    check()


def test_a_dataset_opens_without_an_index_and_finds_clips_after_three_wraps(tmp_path):
    events = random_events(30_000, start=1, stop=60_000_000)
    path = writers.evt3(tmp_path / 'a.raw', events)
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes([1_000_000, 59_000_000], [(5, 6, 25, 20)] * 2, 0))
    file = open_events(path)
    late = events[(events.t >= 55_000_000) & (events.t < 55_400_000)]
    assert len(dataset(tmp_path).recordings) == 1 and abs(file.estimate_last_time() - events.t[-1]) < 5000
    assert_same_events(file.glance(55_000_000, 55_400_000), late)
    assert not list(cache.list_cache())
    assert_same_events(file.read(55_000_000, 55_400_000), late)
    assert [entry.source for entry in cache.list_cache()] == [path]


@pytest.mark.parametrize(
    ('header', 'writer', 'size'),
    [
        ('% integrator_name Prophesee\n% system_ID 21\n', writers.evt2, (640, 480)),
        ('% system_ID 48\n', writers.evt3, (1280, 720)),
    ],
)
def test_an_old_header_names_only_the_camera(tmp_path, header, writer, size):
    path = writer(tmp_path / 'a.raw', random_events(100))
    path.write_bytes(header.encode() + path.read_bytes().partition(b'% end\n')[2])
    assert open_events(path).size == size
    assert_same_events(open_events(path).read(), random_events(100))


def test_the_end_of_a_file_with_few_time_words_is_found_without_an_index(tmp_path):
    events = random_events(60_000, stop=40_000)
    events.t = events.t // 4000 * 4000
    file = open_events(writers.evt2(tmp_path / 'a.raw', events))
    assert file.estimate_last_time() >= 35_900 and file.needs_preparing
