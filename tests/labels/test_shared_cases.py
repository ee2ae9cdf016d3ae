"""Synthetic files in the shape of other tools' exports, from the shared samples."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from mmevent import InputError
from mmevent.labels.exporting import export_labels
from tests.labels.walk import CLASSES, imported

CENTRE = (48, 36, 80, 60)


@pytest.fixture(autouse=True)
def _in_a_copy(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(shared / 'cases/round_trips', tmp_path / 'cases'))


def on(frames, corners):
    return [(frame, *corners) for frame in frames]


RIGHT = {
    'coco_rotated.json': on([0], (55, 15, 65, 75)),
    'cvat_ellipse.xml': on([0], (40, 35, 60, 45)),
    'ls_polygon.json': on([0], (32, 24, 96, 48)),
    'cvat_project_part.xml': [(frame, frame + 10, 20, frame + 40, 30) for frame in range(20, 40)],
    'cvat_project_two_videos.xml': on([0], (10, 20, 30, 40)),
    'roboflow_download': [(frame, frame + 10, 20, frame + 40, 30) for frame in range(3)],
    'ls_uploaded_yolo': on([0, 1], CENTRE),
    'ls_relation.json': [(0, 0, 24, 32, 48), (0, 64, 24, 96, 48)],
    'ls_region_choice.json': on(range(3), (32, 24, 64, 48)),
    'ls_timeline_twin.json': on(range(3), (32, 24, 64, 48)),
    'yolo_of_video': on([0, 1], CENTRE),
    'yolo_score_and_id': on([1, 2], CENTRE),
    'yolo_pose': on([1, 2], CENTRE),
    'yolo_named_yaml': on([1, 2], CENTRE),
}


@pytest.mark.parametrize('case', RIGHT)
def test_the_right_boxes_without_a_warning(case):
    result = imported(case)
    assert (result.found, result.warnings) == (RIGHT[case], '')
    is_whole_video = case in ('ls_region_choice.json', 'ls_timeline_twin.json')
    assert result.empty == (list(range(3, 40)) if is_whole_video else [])


def test_classes_scores_and_tracks():
    assert imported('yolo_named_yaml').boxes['class_id'].tolist() == [1, 1]
    boxes = imported('yolo_score_and_id').boxes
    assert boxes['track_id'].tolist() == [1, 1] and np.allclose(boxes['class_confidence'], 0.91)
    for case in ('ls_timeline_twin.json', 'cvat_one_track.xml'):
        assert set(imported(case).boxes['track_id']) == {1}
    imported('cvat_two_tracks.xml')
    export_labels('out/walk_bbox.npy', 'm', 'frames.json', CLASSES, format='mot')
    assert set(np.loadtxt('m/gt/gt.txt', delimiter=',')[:, 1]) == {1, 2}


@pytest.mark.parametrize(
    ('case', 'options', 'frames'),
    [
        ('mot_of_job', dict(first_frame=20), range(20, 40)),
        ('mot_of_job', dict(only_frames=(20, 39)), range(20, 40)),
        ('mot_of_step', dict(frame_step=5), range(0, 40, 5)),
    ],
)
def test_mot_of_a_part(case, options, frames):
    assert '--first-frame and --frame-step' in imported(case, 'first/walk_bbox.npy').warnings
    result = imported(case, **options)
    assert result.found == [(frame, frame + 10, 20, frame + 40, 30) for frame in frames] and result.empty == []
    assert bool(result.warnings) == ('only_frames' in options)


def test_what_a_file_cannot_say_is_told():
    result = imported('coco_brush.json')
    assert 'of which 1 are ignored' in result.summary and 'All 1 boxes' in result.warnings
    assert 'taken for a stretch' in imported('roboflow_letterbox.json').warnings
    assert imported('roboflow_letterbox.json', resized='letterbox').found == [(0, 10, 20, 40, 30)]
    result = imported('ls_back_at_24.json')
    assert result.found == on(range(30, 36), (32, 24, 64, 48)) and 'frameRate="20"' in result.warnings
    with pytest.raises(InputError, match='augmented copies'):
        imported('roboflow_copies.json')


def test_exports():
    def export(source, out, format):
        return export_labels(source, out, 'frames.json', CLASSES, format=format).summary

    assert 'frameRate="20"' in export('found_bbox.npy', 't.json', 'label-studio')[-1]
    value = json.loads(Path('t.json').read_text())[0]['annotations'][0]['result'][0]['value']
    assert value['duration'] == 2 and value['sequence'][0]['time'] == 1.55
    export('untracked_bbox.npy', 'm.txt', 'metavision')
    assert [line.split()[2] for line in Path('m.txt').read_text().splitlines()] == ['BB_CREATE', 'BB_DELETE'] * 2
    export('found_bbox.npy', 'a.zip', 'coco')
    assert zipfile.ZipFile('a.zip').namelist() == ['annotations/instances_default.json', 'images/']
    export('found_bbox.npy', 'y', 'yolo')
    assert '1: person' in Path('y/data.yaml').read_text()
