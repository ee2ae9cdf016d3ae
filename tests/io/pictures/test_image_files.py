"""Lists and folders of image files, and finding those of a recording."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from mmevent import DataWarning, InputError, open_pictures, pictures_of
from mmevent.labels.recording_files import find_event_files
from tests.helpers import random_events
from tests.io import writers
from tests.io.pictures.writers import SIZE, images, noise, numbers_of, video

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
EVENTS = random_events(200, start=0, stop=200_000)
LISTS = {
    'plain': '0.05 p/0.png\n0.1 p/1.png\n1 p/2.png\n',
    'Windows': '\ufeff0.05\tp\\0.png\r\n\r\n0.1\t.\\p\\1.png \r\n1\tp\\2.png\r\n\x1a',
    'old Mac': '0.05 p/0.png\r0.1 p/1.png\r1 p/2.png',
    'title and comments': 'My walk, 3 May\n# time path\n  0.05   p/0.png\n# 0.07 p/9.png\n0.1 p/1.png\n1.0 p/2.png',
    'spreadsheet': '"Time (s)","File",\n"0.05","p/0.png",\n,,\n0.1,p/1.png,\n1,p/2.png,\n',
    'decimal comma': 'Zeit;Bild\n0,05;p/0.png\n0,1;p/1.png\n1;p/2.png\n',
    'quoted decimal comma': '"0,05",p/0.png\n"0,1",p/1.png\n1,p/2.png\n',
    'NumPy': '5.000000e-02 p/0.png\n1.000000e-01 p/1.png\n1.000000e+00 p/2.png\n',
    'path first': 'p/0.png, 0.05\np/1.png, 0.1\np/2.png, 1\n',
    'numbered': '# id timestamp image_name\n0 0.05 p/0.png\n1 0.1 p/1.png\n2 1.0 p/2.png\n',
    'pandas': ',time,path\n0,0.05,p/0.png\n1,0.1,p/1.png\n2,1.0,p/2.png\n',
    'pandas in microseconds': ',time,path\n0,50000,p/0.png\n1,100000,p/1.png\n2,1000000,p/2.png\n',
    'microseconds': '50000 p/0.png\n100000 p/1.png\n1000000 p/2.png\n',
    'named unit': 'time_ms path\n50 p/0.png\n100 p/1.png\n1000 p/2.png\n',
    'EuRoC': '#timestamp [ns],filename\n50000000,p/0.png\n100000000,p/1.png\n1000000000,p/2.png\n',
    'absolute': '0.05 {0}/p/0.png\n0.1 {0}/p/1.png\n1 {0}/p/2.png\n',
}


def listed(folder, text):
    images(folder, ['p/0.png', 'p/1.png', 'p/2.png'])
    (folder / 'images.txt').write_bytes(text.format(folder).encode())
    return folder / 'images.txt'


@pytest.mark.parametrize('style', LISTS)
def test_a_list_as_people_type_it(tmp_path, style):
    pictures = open_pictures(listed(tmp_path, LISTS[style]))
    assert pictures.times.tolist() == [50_000, 100_000, 1_000_000]
    assert numbers_of(pictures) == [0, 1, 2]


def test_paths_with_spaces_digits_and_accents_and_times_that_are_dates(tmp_path):
    images(tmp_path, ['2 März/a, b.PNG', '2 März/c 1.png'])
    (tmp_path / 'a.txt').write_text('1589163147.365215 2 März/a, b.PNG\n1589163147.405216 2 März/c 1.png', 'utf-8')
    assert open_pictures(tmp_path / 'a.txt').times.tolist() == [1589163147365215, 1589163147405216]
    assert numbers_of(open_pictures(tmp_path / 'a.txt')) == [0, 1]


@pytest.mark.parametrize(
    ('text', 'warning', 'times', 'numbers'),
    [
        ('0.2 p/0.png\n0.1 p/1.png\n0.3 p/2.png', 'moved 1 of 3 pictures stored out of order', [1, 2, 3], [1, 0, 2]),
        ('0.1 p/0.png\n0.1 p/1.png\n0.3 p/2.png', 'with the time of another', [1, 3], [0, 2]),
        ('0.1 p/0.png\n0.2 p/7.png\n0.3 p/2.png', r'1 of 3 pictures whose files are missing.*7\.png', [1, 3], [0, 2]),
        ('100 p/0.png\n200 p/1.png', "read as 'ms', which gives 10 pictures a second", [1, 2], [0, 1]),
    ],
)
def test_a_doubtful_list_warns(tmp_path, text, warning, times, numbers):
    with pytest.warns(DataWarning, match=warning):
        pictures = open_pictures(listed(tmp_path, text))
    assert pictures.times.tolist() == [100_000 * time for time in times]
    assert numbers_of(pictures) == numbers
    assert pictures.ledger.summary()


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('0.1 p/0.png\n0.2\n', 'line 2: expected a time and the path'),
        ('0.1 p/0.png\nO.2 p/1.png\n', 'line 2: expected a time and the path'),
        ('O.1 p/0.png\n0.2 p/1.png\n', 'line 1: expected a time and the path'),
        ('0.1 q/0.png\n', 'None of the pictures that it lists is there'),
        ('p/0.png\np/1.png\n', 'It lists no times'),
        ('time path\n', 'It lists no pictures'),
        ('0.1 5 7 1\n0.2 5 7 1\n', 'line 1: expected a time and the path'),
        ('0.1 p/0.png'.encode('utf-16-le').decode(), 'Save the file as UTF-8'),
    ],
)
def test_a_wrong_list_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=rf'images\.txt.*{message}'):
        open_pictures(listed(tmp_path, text))


def test_a_folder_is_in_natural_order(tmp_path):
    images(tmp_path, ['Frame_1.png', 'frame_2.PNG', 'frame_10.png', '._frame_1.png', 'notes.md'])
    pictures = open_pictures(tmp_path, fps=3)
    assert (numbers_of(pictures), pictures.times.tolist()) == ([0, 1, 2], [0, 333_333, 666_667])
    with pytest.raises(InputError, match='fps=0 is out of range'):
        open_pictures(tmp_path, fps=0)
    with pytest.raises(IndexError):
        pictures.read(3)


@pytest.mark.parametrize(
    ('stems', 'times'),
    [
        (['0.05', '0.1', '0.125'], [50_000, 100_000, 125_000]),
        (['left_900us', 'left_1800us'], [900, 1800]),
        (['1403636579763555584', '1403636579813555456'], [1403636579763556, 1403636579813555]),
        (['cam0_1589163147365', 'cam0_1589163147405'], [1589163147365000, 1589163147405000]),
        (['000000', '000001'], None),
        (['frame_050000', 'frame_100000'], None),
        (['take2.001', 'take2.002'], None),
        (['20240101120000', '20240101120001'], None),
    ],
)
def test_names_give_times_only_where_they_can_be_nothing_else(tmp_path, stems, times):
    images(tmp_path, [f'{stem}.png' for stem in stems])
    if times is None:
        with pytest.raises(InputError, match='Its pictures have no times'):
            open_pictures(tmp_path)
    else:
        assert open_pictures(tmp_path).times.tolist() == times
        assert numbers_of(open_pictures(tmp_path)) == list(range(len(stems)))


def test_a_stated_unit_makes_times_of_any_names(tmp_path):
    assert open_pictures(images(tmp_path, ['a_50.png', 'a_90.png']), time_unit='ms').times.tolist() == [50_000, 90_000]


def test_a_damaged_or_differently_sized_picture_is_named_and_hides_no_other(tmp_path):
    images(tmp_path, ['1.png', '2.png'])
    (tmp_path / '0.jpg').write_bytes(cv2.imencode('.jpg', noise(0))[1].tobytes()[:-300])
    cv2.imwrite(str(tmp_path / '3.png'), noise(0, size=(30, 40)))
    (tmp_path / '4.png').touch()
    cv2.imwrite(str(tmp_path / '5.tif'), noise(0, dtype=np.float32))
    pictures = open_pictures(tmp_path, fps=1)
    faults = {0: '0.jpg is truncated', 3: '3.png is 30x40, but the first picture is 40x30', 4: '4.png', 5: 'float32'}
    for index, message in faults.items():
        with pytest.raises(InputError, match=message):
            pictures.read(index)
    assert numbers_of([pictures.read(2)]) == [1]


def test_a_photo_with_data_after_its_end_is_whole(tmp_path):
    photo = cv2.imencode('.jpg', noise(0))[1].tobytes()
    (tmp_path / '0.jpg').write_bytes(photo)
    (tmp_path / '1.jpg').write_bytes(photo + b'a phone\xff\xda appends a video')
    np.testing.assert_array_equal(*open_pictures(tmp_path, fps=1))


def test_a_photo_is_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(noise(0)).save(tmp_path / 'a.jpg', exif=exif)
    stored = cv2.imread(str(tmp_path / 'a.jpg'), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(open_pictures(tmp_path, fps=1).read(0), np.rot90(stored, -1))


def test_deep_pictures_all_get_one_scale(tmp_path):
    for number, value in enumerate([800, 4000]):
        cv2.imwrite(str(tmp_path / f'{number}.png'), np.full((3, 4), value, np.uint16))
    with pytest.warns(DataWarning, match='12 bits are taken'):
        assert [picture[0, 0] for picture in open_pictures(tmp_path, fps=1)] == [50, 250]
    with pytest.warns(DataWarning, match='1 of 2 pictures brighter than'):
        assert [picture[0, 0] for picture in open_pictures(tmp_path, fps=1, bits=10)] == [200, 255]


def test_dsec_det(tmp_path):
    events = writers.dsec(tmp_path / 'events/left/events.h5', EVENTS)
    images(tmp_path / 'images/left/rectified', ['000000.png', '000001.png'])
    (tmp_path / 'images/timestamps.txt').write_text('1500000000\n1500050000\n')
    assert pictures_of(events) is None
    with pytest.raises(InputError, match='lacks images/left/distorted'):
        open_pictures(tmp_path)
    folder = images(tmp_path / 'images/left/distorted', ['000000.png', '000001.png'])
    for pictures in (pictures_of(events), open_pictures(tmp_path), open_pictures(folder)):
        assert (pictures.times.tolist(), numbers_of(pictures)) == ([1_500_000_000, 1_500_050_000], [0, 1])
    (folder / '000000.png').unlink()
    with pytest.raises(InputError, match=r'has 1 pictures, but .*timestamps\.txt has 2 times'):
        open_pictures(tmp_path)


def test_a_list_belongs_to_a_recording_by_its_name_or_as_the_only_one(tmp_path):
    listed(tmp_path, LISTS['plain'])
    first = writers.dat(tmp_path / 'event_a_td.dat', EVENTS)
    (tmp_path / 'imu.txt').write_text('0 1 2')
    assert len(pictures_of(first)) == 3
    second = writers.dat(tmp_path / 'b_td.dat', EVENTS)
    assert pictures_of(first) is None
    (tmp_path / 'event_a_pictures.txt').write_text('0.1 p/1.png')
    assert (numbers_of(pictures_of(first)), pictures_of(second)) == ([1], None)
    assert list(find_event_files(tmp_path)) == ['b', 'event_a', 'imu']


def test_a_homography_takes_a_second_cameras_pixels_to_the_sensors(tmp_path):
    picture = np.zeros((120, 160), np.uint8)
    picture[:, ::4] = 200  # These stripes are finer than the sensor's pixels.
    picture[40:60, 80:120] = 250
    cv2.imwrite(str(tmp_path / 'a.png'), picture)
    quarter_and_five_right = [[0.25, 0, 5 - 0.375], [0, 0.25, -0.375], [0, 0, 1]]
    pictures = open_pictures(tmp_path, fps=1, homography=quarter_and_five_right, size=SIZE)
    expected = np.full(SIZE[::-1], 50)
    expected[:, :5] = 0
    expected[10:15, 25:35] = 250
    assert pictures.size == SIZE
    np.testing.assert_array_equal(pictures.read(0), expected)
    with pytest.raises(InputError, match='has no inverse'):
        open_pictures(tmp_path, fps=1, homography=np.ones((3, 3)), size=SIZE)
    with pytest.raises(InputError, match='pictures of 160x120, but the event sensor is 40x30'):
        open_pictures(tmp_path, fps=1, size=SIZE).read(0)


def test_a_file_beside_the_recording_states_a_second_camera(tmp_path):
    events = writers.dat(tmp_path / 'walk_td.dat', EVENTS)
    stored = open_pictures(video(tmp_path / 'colour.mp4', 4)).read(3)
    settings = dict(source='colour.mp4', time_offset=-1000, homography=[[1, 0, -2], [0, 1, 0], [0, 0, 1]])
    (tmp_path / 'walk_pictures.json').write_text(json.dumps(settings))
    pictures = pictures_of(events)
    assert pictures.times.tolist() == [-1000, 39_000, 79_000, 119_000]
    np.testing.assert_array_equal(pictures.read(3), stored[:30, 2:42])
    faults = {
        '{"source": "colour.mp4", "time_ofset": 1}': "Did you mean 'time_offset'",
        '{"source": "colour.mp4", "time_offset": 0.25}': 'must be whole microseconds',
        '{"source": "colour.mp4", "homography": [1, 2]}': 'three rows of three numbers',
        '{"source": "color.mp4"}': 'does not exist',
        '{"source": 3}': 'of the type str',
        '{"time_offset": 3}': 'has no pictures of its own',
        '{"version": 2}': 'Upgrade mmevent',
        "{'source': 'colour.mp4'}": 'is not JSON',
    }
    for text, message in faults.items():
        (tmp_path / 'walk_pictures.json').write_text(text)
        with pytest.raises(InputError, match=rf'walk_pictures\.json.*{message}'):
            pictures_of(events)
