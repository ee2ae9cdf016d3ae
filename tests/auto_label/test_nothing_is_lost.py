"""Commands that rewrite a model's labels lose none, and make up no background."""

import json
from pathlib import Path

import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    Sighting,
    auto_label,
    declare_empty_frames,
    export_labels,
    import_labels,
    make_boxes,
    real_labels,
    track_files,
    write_boxes,
)
from mmevent.labels.frame_table import FrameTable
from mmevent.labels.model_labels import model_labels_of, read_label_files
from tests.auto_label.teachers import SIZE, WEAK_TIME, ScriptedTeacher, write_events

BOXES = Path('out/a_bbox.npy')
HAND_TIME = 415_215


@pytest.fixture
def made(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_events(Path('data/a_td.dat'))
    write_boxes('data/a_bbox.npy', make_boxes(HAND_TIME, [[12, 10, 23, 20]], 0))
    auto_label('data', 'out', teacher=ScriptedTeacher())
    return state(BOXES)


def state(path):
    labels = read_label_files(path)
    return labels.boxes.tolist(), labels.empty.times.tolist(), model_labels_of(path).times.tolist()


def export(times, format):
    FrameTable('a', SIZE, times.step, times.step, list(times)).write(Path('frames.json'))
    export_labels(BOXES, 'export', 'frames.json', format=format)


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
@pytest.mark.parametrize(
    ('format', 'times'),
    [
        ('cvat', range(20_000, 1_100_000, 40_000)),
        ('mot', range(50_000, 1_100_000, 50_000)),
        ('yolo', range(100_000, 1_000_000, 100_000)),
        ('cvat', range(300_000, 500_000, 50_000)),
        ('coco', range(850_000, 1_000_000, 50_000)),
    ],
)
def test_an_unedited_round_trip_changes_nothing(made, format, times):
    export(times, format)
    import_labels('export', BOXES, 'frames.json', overwrite=True)
    assert state(BOXES) == made


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_checked_frames_of_a_part_are_a_persons_and_the_rest_stays(made):
    export(range(600_000, 1_100_000, 50_000), 'mot')
    import_labels('export', BOXES, 'frames.json', checked=True, overwrite=True)
    assert real_labels(BOXES).times.tolist() == [HAND_TIME, *range(600_000, 1_100_000, 50_000)]
    assert state(BOXES)[0][:11] == made[0][:11]


@pytest.mark.filterwarnings('ignore::mmevent.DataWarning')
def test_a_corrected_box_stays_on_its_track_and_the_weakest_can_be_deleted(made):
    boxes = np.load(BOXES)
    boxes['track_id'][boxes['track_id'] > 0] = 7
    write_boxes(BOXES, boxes)
    export(range(60_000, 200_000, 50_000), 'coco')
    path = next(Path('export').rglob('*.json'))
    content = json.loads(path.read_text())
    content['annotations'][0]['bbox'][0] += 3
    del content['annotations'][-1]
    for box in content['annotations']:
        box['attributes']['track_id'] = box['track_id'] = 1
    path.write_text(json.dumps(content))
    import_labels('export', BOXES, 'frames.json', overwrite=True)
    assert np.load(BOXES)[['t', 'track_id']][:3].tolist() == [(60_000, 7), (100_000, 7), (200_000, 7)]


def test_tracking_carries_the_record_the_empty_frames_and_the_ignored_boxes(made):
    track_files('out', 'tracked')
    tracked = Path('tracked/a_bbox.npy')
    assert state(tracked)[1:] == made[1:]
    assert np.load(tracked)[['t', 'ignore']].tolist() == np.load(BOXES)[['t', 'ignore']].tolist()
    assert Path('tracked/classes.txt').read_text() == 'car\n'
    Path('out/a_labelled_by.json').unlink()
    track_files('out', 'tracked')
    assert not Path('tracked/a_labelled_by.json').exists() and WEAK_TIME in np.load(tracked)['t']


def test_a_label_root_does_not_hide_a_persons_labels(made):
    write_boxes('root/train/a_bbox.npy', make_boxes(100_000, [[6, 10, 17, 20]], 0))
    with pytest.raises(InputError, match=r'none of the recordings.*give --label-root root.train'):
        auto_label('data', 'again', teacher=ScriptedTeacher(), label_root='root')
    with pytest.warns(DataWarning, match=r'data.a_bbox\.npy.*passed over'):
        auto_label('data', 'again', teacher=ScriptedTeacher(), label_root='root/train')


class Blind(ScriptedTeacher):
    def look(self, source, view, done=0):
        return map(Sighting.of_nothing, self.times(source).tolist())


def test_a_doubtful_unit_is_refused_before_the_teacher_looks(tmp_path):
    path = tmp_path / 'a.npy'
    np.save(path, np.rec.fromarrays([[1, 900_000_000], [1, 2], [1, 2], [0, 1]], names=list('txyp')))
    options = dict(sensor_size=SIZE, period=10_000_000)
    teacher = ScriptedTeacher()
    with pytest.warns(DataWarning, match='time unit'), pytest.raises(InputError, match='--time-unit'):
        auto_label(path, tmp_path / 'out', teacher=teacher, **options)
    assert not teacher.looked and not (tmp_path / 'out/a_empty.json').exists()
    with pytest.warns(DataWarning, match='1 frames are declared empty'):
        auto_label(path, tmp_path / 'out', teacher=Blind(), time_unit='ns', **options)


def test_an_empty_file_and_a_fully_labelled_one_are_called_so(made):
    declare_empty_frames('data/a_bbox.npy')
    assert 'in full' in auto_label('data', 'full', teacher=ScriptedTeacher()).recordings[0].summary[0]
    Path('zero_td.dat').touch()
    with pytest.raises(InputError, match='is empty'):
        auto_label('zero_td.dat', 'none', teacher='motion')
