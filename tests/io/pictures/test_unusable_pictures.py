"""A damaged picture costs only itself, in every route."""

import cv2
import numpy as np
import pytest

from mmevent import ClipIndex, DataWarning, InputError, browse_data, open_events, open_pictures, write_frames
from mmevent.io.pictures import pictures_of
from mmevent.visualization.backgrounds import EventBackground, PictureBackground
from tests.fusion_cases import write_picture_list
from tests.helpers import PERIOD, dataset, pipeline, write_recording

TIMES = (PERIOD * np.arange(1, 6)).tolist()


@pytest.fixture
def recording(tmp_path):
    """Picture k holds the value k + 1. The first is cut off, and the fourth has another size."""
    write_recording(tmp_path, 'a', np.array(TIMES))
    path = tmp_path / 'a_td.dat'
    write_picture_list(path, TIMES, [np.full((30, 40), number + 1, np.uint8) for number in range(5)])
    (tmp_path / 'a_pictures/000000.png').write_bytes(b'\x89PNG')
    cv2.imwrite(str(tmp_path / 'a_pictures/000003.png'), np.zeros((9, 9), np.uint8))
    return path


def test_events_are_drawn_in_its_place(recording, tmp_path):
    file = open_events(recording)
    background = PictureBackground(file, pictures_of(recording))
    with pytest.warns(DataWarning, match=r'cannot be read.*000000\.png'):
        drawn = [background.draw(time, PERIOD) for time in TIMES]
    assert np.array_equal(drawn[3], EventBackground(file).draw(TIMES[3], PERIOD)) and (drawn[4] == 5).all()
    assert background.remark(TIMES[3]) == ', damaged picture'
    with pytest.warns(DataWarning, match='cannot be read'):
        assert browse_data(recording, tmp_path / 'out', show='pictures')[0].is_file()


def test_frames_leaves_it_out(recording, tmp_path):
    with pytest.warns(DataWarning, match='cannot be read'):
        written = write_frames(recording, tmp_path / 'out', show='pictures')
    assert written.table.times == [TIMES[1], TIMES[2], TIMES[4]]
    assert [cv2.imread(str(path))[0, 0, 0] for path in written.paths] == [2, 3, 5]
    assert 'Pictures dropped: 2 that cannot be read.' in written.summary


def test_a_dataset_keeps_the_picture_before_it(recording):
    with pytest.warns(DataWarning, match='cannot be read'):
        item = dataset(recording.parent, '', pipeline=pipeline(dict(type='LoadPictures')))[ClipIndex(0, 0, 5)]
    assert item['inputs'][:5, item['data_samples'].input_layers['pictures'].start, 0, 0].tolist() == [0, 2, 3, 3, 5]


def test_a_fault_of_all_pictures_stays_an_error(recording):
    with pytest.raises(InputError, match='the event sensor is 8x8'):
        pictures_of(recording, (8, 8)).read_if_sound(1)


def test_a_homography_that_misses_the_sensor_is_told(recording):
    beside = [[1, 0, 500], [0, 1, 0], [0, 0, 1]]
    with pytest.warns(DataWarning, match='wholly outside the sensor'):
        open_pictures(recording.with_name('a_pictures.txt'), homography=beside, size=(40, 30)).read(1)
