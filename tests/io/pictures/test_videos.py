"""Videos: their times, seeking, and what is wrong with them."""

import multiprocessing
import pickle
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, InputError, open_pictures
from mmevent.datasets.layouts.picture_frames import VideoFrames
from mmevent.io.pictures.open_readers import MOST_OPEN
from tests.io.pictures.writers import change_mp4, number_in_bars, uneven_video, video

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')


def assert_any_order_works(pictures, first=0):
    assert [number_in_bars(picture) - first for picture in pictures] == list(range(len(pictures)))
    order = np.random.default_rng(0).integers(len(pictures), size=25).tolist()
    assert [number_in_bars(pictures.read(index)) - first for index in order] == order


@pytest.mark.parametrize(('name', 'codec'), [('a.mp4', 'mp4v'), ('a.AVI', 'MJPG'), ('a.mkv', 'mp4v')])
def test_picture_k_is_at_k_over_the_rate(tmp_path, name, codec):
    path = video(tmp_path / name.lower(), fps=30, codec=codec).rename(tmp_path / name)
    pictures = open_pictures(path)
    assert pictures.size == (128, 32)
    assert pictures.times.tolist() == [round(k * 1e6 / 30) for k in range(60)]
    assert open_pictures(path, fps=1000, time_offset=7).times.tolist() == list(range(7, 60_000, 1000))
    assert_any_order_works(pictures)


def test_seeking_in_a_real_video_gives_what_playing_it_gives(shared):
    path = shared / 'samples/video/pets.mp4'
    pictures = open_pictures(path)
    assert (len(pictures), pictures.times[-1]) == (795, 79_400_000)
    capture = cv2.VideoCapture(str(path))
    played = [capture.read()[1] for _ in range(120)]
    for index in (119, 3, 70, 69):
        np.testing.assert_array_equal(pictures.read(index), played[index])


def test_a_varying_rate_gives_the_true_times(tmp_path):
    path = uneven_video(tmp_path / 'a.mp4')
    with pytest.warns(DataWarning, match='frame rate varies. They are 20 to 80 ms apart'):
        pictures = open_pictures(path)
    assert pictures.times.tolist() == [*range(0, 800_000, 20_000), *range(800_000, 2_400_000, 80_000)]
    assert_any_order_works(pictures)
    assert open_pictures(path, fps=10).times[-1] == 5_900_000
    with pytest.warns(DataWarning, match='though the frame rate varies'):
        frames = VideoFrames(path, False, {}).load(45, 47, 2)
    assert [number_in_bars(frame.transpose(1, 2, 0)) for frame in frames] == [45, 46]


def test_a_missing_rate_must_be_given(tmp_path):
    bare = tmp_path / 'a.mjpeg'
    bare.write_bytes(
        b''.join(cv2.imencode('.jpg', each)[1].tobytes() for each in open_pictures(video(tmp_path / 'a.mp4')))
    )
    data = bytearray(video(tmp_path / 'a.avi', codec='MJPG').read_bytes())
    stream = data.index(b'strh')
    data[32:36] = bytes(4)
    data[stream + 28 : stream + 36] = bytes(8)
    (tmp_path / 'a.avi').write_bytes(data)
    for path in (bare, tmp_path / 'a.avi'):
        with pytest.raises(InputError, match=r'does not state its frame rate\. Give it: --fps'):
            open_pictures(path)
        assert open_pictures(path, fps=50).times[-1] == 59 * 20_000
        assert_any_order_works(open_pictures(path, fps=50))


def test_a_phones_video_is_upright(tmp_path):
    stored = open_pictures(video(tmp_path / 'plain.mp4', 2)).read(1)
    quarter_turn = struct.pack('>9i', 0, 2**16, 0, -(2**16), 0, 0, 0, 0, 2**30)
    path = change_mp4(video(tmp_path / 'a.mp4', 2), 'tkhd', lambda content: content[:40] + quarter_turn + content[76:])
    np.testing.assert_array_equal(open_pictures(path).read(1), np.rot90(stored, -1))
    assert open_pictures(path).size == VideoFrames(path, False, {}).size == (32, 128)


def test_a_trimmed_video_has_what_a_player_shows(tmp_path):
    def from_picture_five(content):
        return content[:8] + struct.pack('>II', 2200, 5 * 512) + content[16:]

    path = change_mp4(video(tmp_path / 'a.mp4'), 'edts/elst', from_picture_five)
    with pytest.warns(DataWarning, match='dropped 5 of 60 pictures that it holds but a player does not show'):
        pictures = open_pictures(path)
    assert_any_order_works(pictures, first=5)


def test_a_cut_off_video_gives_its_start_or_an_error(tmp_path):
    for path in (video(tmp_path / 'a.avi', codec='MJPG'), video(tmp_path / 'a.mp4')):
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.warns(DataWarning, match='of 60 pictures where the file is cut off'):
        pictures = open_pictures(tmp_path / 'a.avi')
    assert 30 < len(list(pictures)) < 45
    with pytest.raises(InputError, match=r'a\.mp4 is truncated'):
        open_pictures(tmp_path / 'a.mp4')


def descriptors_of(path):
    return sum(each.resolve() == path for each in Path('/proc/self/fd').iterdir())


@pytest.mark.skipif(not Path('/proc/self/fd').is_dir(), reason="needs Linux's /proc")
def test_few_videos_stay_open_and_none_across_a_fork(tmp_path):
    path = video(tmp_path / 'a.mp4', 12)
    pictures = open_pictures(path)
    pictures.read(3)
    copies = [pickle.loads(pickle.dumps(pictures)) for _ in range(MOST_OPEN + 3)]
    assert {number_in_bars(copy.read(4)) for copy in copies} == {4}
    assert descriptors_of(path) == MOST_OPEN
    del copies
    VideoFrames(path, False, {}).load(0, 2, 2)
    assert descriptors_of(path) == 0

    def in_child():
        assert descriptors_of(path) == 0
        assert number_in_bars(pictures.read(9)) == 9

    pictures.read(3)
    child = multiprocessing.get_context('fork').Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert number_in_bars(pictures.read(4)) == 4
