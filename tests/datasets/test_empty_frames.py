"""Unlabelled frames, empty ones and those with boxes, in every layout that can hold them."""

import json
import shutil

import numpy as np
import pytest

from mmevent import DataWarning, InputError, declare_empty_frames, read_boxes, write_boxes
from tests.datasets import trees
from tests.datasets.test_label_checks import scores
from tests.helpers import dataset, random_events, write_recording


def kinds(recording):
    """u for unlabelled, e for empty and b for a frame with boxes."""
    return ''.join(
        'b' if n else 'e' if seen else 'u' for seen, n in zip(recording.labelled, np.diff(recording.box_offsets))
    )


@pytest.fixture
def box_file(tmp_path):
    write_recording(tmp_path, 'a', [100_000], events=random_events(900, stop=300_000))
    return tmp_path / 'a_bbox.npy'


def test_empty_frames_are_declared_beside_the_box_file(tmp_path, box_file):
    assert kinds(dataset(tmp_path).recordings[0]) == 'ub'
    assert kinds(dataset(tmp_path, layout=dict(type='prophesee', all_frames_labelled=True)).recordings[0]) == 'ebeeee'
    assert json.loads(declare_empty_frames(box_file, [200_000]).read_text()) == dict(version=1, times=[200_000])
    assert kinds(dataset(tmp_path).recordings[0]) == 'ubue'
    declare_empty_frames(box_file)
    assert kinds(dataset(tmp_path).recordings[0]) == 'ebeeee'
    box_file.unlink()
    assert kinds(dataset(tmp_path).recordings[0]) == 'eeeeee'


def test_a_frame_whose_labels_were_thinned_away_is_not_taken_for_empty(tmp_path):
    write_recording(tmp_path, 'a', [50_000, 100_000, 150_000], events=random_events(900, stop=200_000))
    layout = dict(type='prophesee', all_frames_labelled=True, label_period=100_000)
    assert kinds(dataset(tmp_path, layout=layout).recordings[0]) == 'bube'


@pytest.mark.parametrize(
    ('content', 'expected'),
    [
        ('\ufeff{\r\n "Version": 1, "Times": [2e5, 200000.0] }', 'ubue'),
        ('{"times": " All"}', 'ebeeee'),
        ('{"version": 2, "times": []}', 'format version 2'),
        ('{"times": [0.2]}', 'whole microseconds'),
        ('{"frames": [3]}', 'It must be like'),
        ('[200000', 'It must be like'),
    ],
)
def test_a_declaration_written_by_hand(tmp_path, box_file, content, expected):
    (tmp_path / 'a_empty.json').write_text(content, encoding='utf-8')
    if ' ' in expected:
        with pytest.raises(InputError, match=f'a_empty.json.*{expected}'):
            dataset(tmp_path)
    else:
        assert kinds(dataset(tmp_path).recordings[0]) == expected


def test_false_detections_in_a_background_recording_cost(mmevent, trained, simulated, tmp_path):
    folder = shutil.copytree(simulated / 'test', tmp_path / 'test')
    shutil.copy(folder / 'simulated_000_td.dat', folder / 'background_td.dat')
    write_boxes(folder / 'background_bbox.npy', read_boxes(folder / 'simulated_000_bbox.npy')[:0])
    with pytest.warns(DataWarning, match=r'background_bbox\.npy holds no box.*declare_empty_frames'):
        dataset(folder)
    unlabelled = scores(mmevent, trained, tmp_path, tmp_path / 'work')
    declare_empty_frames(folder / 'background_bbox.npy')
    declared = scores(mmevent, trained, tmp_path, tmp_path / 'work', '--out', tmp_path / 'out')
    assert 0 < declared < 0.9 * unlabelled
    for flags in ([], ['--ignore-run']):
        rescored = mmevent('score', folder, tmp_path / 'out', '--protocol', 'coco', '--json', *flags).out
        assert json.loads(rescored)['mAP'] == pytest.approx(declared)


def test_pedro(tmp_path):
    trees.pedro(tmp_path, 'train')
    (tmp_path / 'yolo/train/frame8.txt').unlink()
    (tmp_path / 'yolo/train/frame9.txt').write_text('')
    with pytest.warns(DataWarning, match=r'frame8\.npy has no labels'):
        assert kinds(dataset(tmp_path, 'train', layout='pedro').recordings[0]) == 'ueb'


def test_coco(tmp_path):
    content = trees.coco_content()
    content['annotations'].pop()
    content['images'][1]['labelled'] = False
    trees.coco(tmp_path, content)
    assert kinds(dataset(tmp_path, 'train', layout='coco').recordings[0]) == 'ueb'


def test_rvt(tmp_path):
    trees.rvt(tmp_path, 'train')
    path = tmp_path / 'train/a/labels_v2/labels.npz'
    np.savez(path, labels=np.load(path)['labels'][1:], objframe_idx_2_label_idx=[0, 0])
    assert kinds(dataset(tmp_path, 'train', layout='rvt').recordings[0]) == 'eub'
