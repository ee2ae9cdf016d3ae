"""Pictures inside AEDAT files, real and written here."""

import pickle
import warnings

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, InputError, open_events, open_pictures, pictures_of
from mmevent.io.formats import aedat2 as aedat2_format
from tests.helpers import random_events
from tests.io.pictures.writers import SIZE, aedat2, aedat2_words, aedat4, aedat4_events, aedat4_frame, noise

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
EVENTS = random_events(200, start=1000, stop=200_000)
EVENT_STREAM = ('davis', 'events', [aedat4_events(EVENTS)])


def davis(path, *frames):
    return aedat4(path / 'a.aedat4', [EVENT_STREAM, ('davis', 'frames', frames)])


def test_the_road_equals_an_independent_decoder(shared):
    aedat = pytest.importorskip('aedat')
    path = shared / 'samples/road/road.aedat4'
    frames = [packet['frame'] for packet in aedat.Decoder(str(path)) if 'frame' in packet]
    for pictures in (open_pictures(path), pictures_of(path), pickle.loads(pickle.dumps(open_pictures(path)))):
        assert len(pictures) == len(frames) == 59
        assert pictures.times.tolist() == [(each['exposure_begin_t'] + each['exposure_end_t']) // 2 for each in frames]
        assert pictures.ends.tolist() == [each['exposure_end_t'] for each in frames]
        np.testing.assert_array_equal(list(pictures), [each['pixels'] for each in frames])
        assert not pictures.ledger.summary()


@pytest.mark.parametrize(('name', 'count', 'first'), [('road/road.aedat4', 59, 20), ('mug/events.h5', 17, 2)])
def test_real_pictures_change_where_their_events_are(shared, name, count, first):
    file = open_events(shared / 'samples' / name)
    pictures = pictures_of(file.name, file.size)
    assert len(pictures) == count
    events = file.read(*pictures.times[first : first + 2])
    signed = np.zeros(file.size[::-1])
    np.add.at(signed, (events.y, events.x), 2.0 * events.p - 1)
    change = np.log(pictures.read(first + 1) + 10.0) - np.log(pictures.read(first) + 10.0)

    def correlation(other):
        return np.corrcoef(*(cv2.GaussianBlur(each, (0, 0), 1).ravel() for each in (signed, other.copy())))[0, 1]

    assert correlation(change) > 0.7
    assert max(correlation(flipped) for flipped in (change[::-1], change[:, ::-1], change[::-1, ::-1])) < 0.3


def test_the_words_of_a_real_imu_are_no_pictures(shared):
    path = shared / 'samples/aedat2/davis240c.aedat'
    assert pictures_of(path) is None
    assert pictures_of(path.with_name('v2e_tennis.aedat')) is None
    with pytest.raises(InputError, match=r'davis240c\.aedat: It has no pictures'):
        open_pictures(path)


def test_aedat4_gives_the_middle_of_the_exposure_however_it_is_stated(tmp_path):
    frames = [
        aedat4_frame(noise(0), 10_000, begin=10_000, end=12_000),
        aedat4_frame(noise(1), 21_000, begin=20_000, end=22_000),
        aedat4_frame(noise(2), 30_000, duration=2000),
        aedat4_frame(noise(3), 41_000),
    ]
    pictures = open_pictures(davis(tmp_path, *frames))
    assert pictures.times.tolist() == [11_000, 21_000, 31_000, 41_000]
    assert pictures.ends.tolist() == [12_000, 22_000, 32_000, 41_000]
    assert pictures.latest_at([11_999, 12_000, 21_500, 10**9]).tolist() == [-1, 0, 0, 3]


def test_aedat4_in_colour_with_alpha_and_in_ten_bits(tmp_path):
    for channels in (3, 4):
        colour = noise(0, (channels,))
        np.testing.assert_array_equal(open_pictures(davis(tmp_path, aedat4_frame(colour, 5))).read(0), colour[..., :3])
    deep = noise(0, dtype=np.uint16, top=1024)
    path = davis(tmp_path, aedat4_frame(deep, 5))
    np.testing.assert_array_equal(open_pictures(path, bits=10).read(0), deep // 4)
    with pytest.warns(DataWarning, match='10 bits are taken'):
        np.testing.assert_array_equal(open_pictures(path).read(0), deep // 4)


def test_a_region_lies_in_its_place_on_the_sensor(tmp_path):
    region = noise(0, size=(10, 5))
    with pytest.warns(DataWarning, match='black around the region'):
        picture = open_pictures(davis(tmp_path, aedat4_frame(region, 5, corner=(3, 20)))).read(0)
    np.testing.assert_array_equal(picture, np.pad(region, ((20, 5), (3, 27))))


def test_damaged_unordered_repeated_and_cut_off_pictures_are_told(tmp_path):
    frames = [aedat4_frame(noise(time), time) for time in (30, 10, 20, 20, 40, 50)]
    frames[4] = frames[4][:4] + bytes([255]) * (len(frames[4]) - 4)
    path = davis(tmp_path, *frames)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.warns(DataWarning) as caught:
        pictures = open_pictures(path)
    assert len(caught) == 4
    assert pictures.ledger.counts('pictures', 'dropped') == {'that are damaged': 1, 'with the time of another': 1}
    np.testing.assert_array_equal(list(pictures), [noise(time) for time in (10, 20, 30)])


def test_each_camera_gets_its_own_pictures(tmp_path):
    streams = [
        ('left', 'events', EVENT_STREAM[2]),
        ('right', 'events', EVENT_STREAM[2]),
        ('third', 'events', EVENT_STREAM[2]),
        ('right', 'accumulated', [aedat4_frame(noise(0), 1)]),
        ('right', 'frames', [aedat4_frame(noise(0), 2)]),
        ('left', 'frames', [aedat4_frame(noise(0), 3)]),
    ]
    path = aedat4(tmp_path / 'a.aedat4', streams)
    assert [pictures_of(path, camera=camera).times[0] for camera in ('right', 0, 'accumulated')] == [2, 3, 1]
    assert pictures_of(path, camera='third') is None
    assert pictures_of(davis(tmp_path)) is None


@pytest.mark.parametrize('chunk_bytes', [2**23, 4000])
@pytest.mark.parametrize('start', [0, 2**31 - 50_000])
def test_aedat2_with_either_shutter_across_a_wrap_of_its_clock(tmp_path, monkeypatch, start, chunk_bytes):
    monkeypatch.setattr(aedat2_format, 'CHUNK_BYTES', chunk_bytes)
    events = random_events(200, start=start + 1000, stop=start + 200_000)
    with_global_shutter = aedat2_words(noise(0), start + 10_000, start + 12_390)
    with_rolling_shutter = aedat2_words(noise(1), start + 90_000, start + 90_100)
    path = aedat2(tmp_path / 'a.aedat', events, with_global_shutter, with_rolling_shutter)
    pictures = pictures_of(path, SIZE)
    assert open_events(path, SIZE).first_time == events.t[0]
    assert (pictures.times - start).tolist() == [11_390, 90_245]
    assert (pictures.ends - start).tolist() == [12_390, 90_490]
    np.testing.assert_array_equal(list(pictures), [noise(0), noise(1)])


def test_aedat2_leaves_out_pictures_that_are_not_whole(tmp_path):
    words = [aedat2_words(noise(number), 10_000 * number + 2000, 10_000 * number + 4000) for number in range(5)]
    words[0] = words[0][500:]
    words[4] = words[4][:-500]
    pictures = open_pictures(aedat2(tmp_path / 'a.aedat', EVENTS, *words), size=SIZE)
    assert pictures.ledger.summary() == ['Pictures dropped: 2 of which the recording holds only a part.']
    words[2] = np.delete(words[2], np.s_[100:205], axis=0)
    with pytest.warns(DataWarning, match='dropped 1 of 5 pictures that are damaged'):
        pictures = open_pictures(aedat2(tmp_path / 'a.aedat', EVENTS, *words), size=SIZE)
    np.testing.assert_array_equal(list(pictures), [noise(1), noise(3)])


@pytest.mark.slow
@pytest.mark.parametrize('version', [2, 4])
def test_corrupted_files_are_read_or_refused(tmp_path, version):
    small = noise(0, size=(4, 3))
    if version == 2:
        path = aedat2(tmp_path / 'a.aedat', EVENTS[:3], aedat2_words(small, 10, 90), aedat2_words(small, 200, 290))
    else:
        path = aedat4(tmp_path / 'a.aedat4', [('davis', 'frames', [aedat4_frame(small, 5), aedat4_frame(small, 9)])])
    original = path.read_bytes()
    positions = st.integers(0, len(original) - 1)

    @given(st.dictionaries(positions, st.integers(0, 255), max_size=4), st.none() | positions)
    def check(changes, length):
        path.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(original))[:length])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                assert all(picture.dtype == np.uint8 for picture in open_pictures(path, size=SIZE))
        except InputError as error:
            assert path.name in str(error)

    check()
