"""Frames for labelling, box CSV, FRED and browsing without a config."""

import json
import os
import shutil

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, Events, make_boxes, read_boxes, write_boxes, write_dat
from mmevent.visualization.drawing import LABEL_COLOUR
from tests.helpers import dataset, random_events, write_recording
from tests.io import writers


@pytest.fixture
def recording(tmp_path):
    write_dat(tmp_path / 'a b_td.dat', Events([30_000, 50_000, 170_000], [3, 9, 20], [4, 4, 4], [1, 0, 1]), (41, 31))
    return tmp_path / 'a b_td.dat'


def shown_columns(folder):
    table = json.loads((folder / 'frames.json').read_text())
    pictures = {frame['time']: cv2.imread(str(folder / frame['name'])) for frame in table['frames']}
    assert table['version'] == 1 and {picture.shape for picture in pictures.values()} == {(31, 41, 3)}
    return {time: np.flatnonzero(picture[4].min(1) < 255).tolist() for time, picture in pictures.items()}


def test_each_picture_shows_the_window_up_to_its_time(recording, tmp_path, mmevent):
    out = tmp_path / 'frames'
    mmevent('frames', recording, '--out', out, '--period', 40_000)
    assert shown_columns(out) == {40_000: [3], 80_000: [9], 120_000: [], 160_000: [], 200_000: [20]}
    mmevent('frames', recording, '--out', out, '--period', 40_000, '--window', 100_000)
    assert shown_columns(out)[120_000] == [3, 9]
    assert 'labels drawn on those need it' in mmevent('frames', recording, '--out', out, status=1).err
    mmevent('frames', recording, '--out', out, '--overwrite', '--start', 0.1)
    assert shown_columns(out) == {150_000: [], 200_000: [20]} and len(list(out.glob('*.png'))) == 2


@pytest.mark.parametrize('kind', ['webm', 'mp4'])
def test_the_video_has_a_frame_for_each_time(tmp_path, mmevent, kind):
    x, y = np.mgrid[:8, :31].reshape(2, -1)
    steps = np.repeat(np.arange(5), len(x))
    events = Events(steps * 40_000 + 9, np.tile(x, 5) + 8 * steps, np.tile(y, 5), steps * 0)
    write_dat(tmp_path / 'a_td.dat', events, (41, 31))
    mmevent('frames', tmp_path / 'a_td.dat', '--out', tmp_path, '--period', 40_000, '--video', kind)
    video = cv2.VideoCapture(str(tmp_path / f'a.{kind}'))
    assert (video.get(cv2.CAP_PROP_FPS), video.get(cv2.CAP_PROP_FRAME_COUNT)) == (25, 5)
    frames = [video.read()[1] for _ in range(5)]
    assert [frame[15, 4::8, 2].argmin() for frame in frames] == [0, 1, 2, 3, 4] and frames[0].shape == (32, 42, 3)
    assert frames[0][15, 4, 0] > frames[0][15, 4, 2] + 60  # OFF events are blue.


def test_a_csv_serves_as_labels_and_as_detections(tmp_path, mmevent):
    for kind in ('npy', 'csv'):
        write_recording(tmp_path / kind, 'a', [50_000, 100_000], box=(5.25, 6, 25, 20.1))
    write_boxes(tmp_path / 'csv/a_bbox.csv', read_boxes(tmp_path / 'csv/a_bbox.npy'))
    (tmp_path / 'csv/a_bbox.npy').unlink()
    assert (
        dataset(tmp_path / 'csv').recordings[0].boxes.tolist() == dataset(tmp_path / 'npy').recordings[0].boxes.tolist()
    )
    assert (
        json.loads(mmevent('score', tmp_path / 'npy', tmp_path / 'csv', '--protocol', 'coco', '--json').out)['mAP'] == 1
    )
    assert json.loads(mmevent('inspect', tmp_path / 'csv/a_bbox.csv', '--json').out)['boxes'] == 2


def test_a_corrected_csv_beside_its_array_is_not_passed_over_in_silence(tmp_path):
    write_recording(tmp_path, 'a', [50_000, 100_000])
    write_boxes(tmp_path / 'a_bbox.csv', make_boxes([50_000], [(1, 2, 30, 20)], 0))
    os.utime(tmp_path / 'a_bbox.npy', (0, 0))
    with pytest.warns(DataWarning, match='a_bbox.csv is newer'):
        assert len(dataset(tmp_path).recordings[0].boxes) == 2


def test_fred(tmp_path, mmevent):
    (sequence := tmp_path / 'train/3/Event').mkdir(parents=True)
    writers.evt3(sequence / 'events.raw', random_events(3000, stop=150_000))
    lines = [
        '0.066666: 5.0, 6.0, 25.0, 20.0, 1, DJI Mini 2',
        '0.066666: 1, 2, 9, 12, 2, Betafpv',
        '',
        '0.099999: 6, 6, 26, 20',
    ]
    (sequence.parent / 'coordinates.txt').write_text('\r\n'.join(lines))
    data = dataset(tmp_path, 'train', layout='fred')
    assert data.metainfo['classes'] == ('drone',) and data.recordings[0].frame_times.tolist() == [
        33_333,
        66_666,
        99_999,
    ]
    boxes = data.recordings[0].boxes[['t', 'x', 'w', 'h', 'track_id']].tolist()
    assert boxes == [(66_666, 5, 20, 14, 1), (66_666, 1, 8, 10, 2), (99_999, 6, 20, 14, 0)]
    assert json.loads(mmevent('inspect', tmp_path, '--json').out)['layout'] == 'fred'


def test_browse_without_a_config(tmp_path, mmevent):
    write_recording(tmp_path / 'data', 'a', [50_000])
    shutil.copy(tmp_path / 'data/a_td.dat', tmp_path / 'data/bare.dat')
    for number, source in enumerate(['data', 'data/a_td.dat']):
        mmevent('browse', tmp_path / source, '--out', tmp_path / str(number))
        sheet = cv2.imread(str(tmp_path / f'{number}/a.png'))
        assert (sheet[1 + 6 * 8, 1 + 5 * 8 : 1 + 25 * 8] == LABEL_COLOUR).all()
    assert not (cv2.imread(str(tmp_path / '0/bare.png')) == LABEL_COLOUR).all(2).any()


@pytest.mark.parametrize(
    ('header', 'times'), [('t', ['50.000', '1.050.000']), ('t', ['50 000', '1 050 000']), ('t [s]', ['0,050', '1,050'])]
)
def test_times_as_a_spreadsheet_shows_them(tmp_path, header, times):
    (tmp_path / 'a.csv').write_text(f'{header};x;y;w;h;class_id\n' + ''.join(f'{time};1;2;3;4;0\n' for time in times))
    assert read_boxes(tmp_path / 'a.csv')['t'].tolist() == [50_000, 1_050_000]
