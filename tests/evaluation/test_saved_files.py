"""``track``, ``score`` and ``report`` on saved files: what they keep, what they say, and what they leave alone."""

import csv
import json
import os
import warnings

import numpy as np
import pytest
import torch

from mmevent import DataWarning, EventDetMetric, InputError, make_boxes, read_boxes, write_boxes
from mmevent.evaluation import PROTOCOLS, RecordingResult, score
from mmevent.utils.ledger import Ledger
from mmevent.workflows.report.analysis import Analysis
from mmevent.workflows.report.writing import write_report
from mmevent.workflows.score import score_files
from mmevent.workflows.track import track_files
from tests.helpers import dataset, write_recording


def two_objects(frames=10, class_ids=(0, 0), **columns):
    times = 600_000 + 50_000 * np.arange(frames).repeat(2)
    corners = [(0, 0, 70, 70), (100, 0, 170, 70)] * frames
    return make_boxes(times, corners, class_ids * frames, 0.9, track_id=[1, 2] * frames, **columns)


def write_pair(folder, labels, found, name='a'):
    write_boxes(folder / f'labels/{name}_bbox.npy', labels)
    write_boxes(folder / f'found/{name}_bbox.npy', found)
    return folder / 'labels', folder / 'found'


def table_of(path):
    with path.open(newline='', encoding='utf-8') as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize('separator', [',', ';'])
@pytest.mark.parametrize('source', ['found', 'found/a_bbox.npy', 'found/a_bbox.csv'])
def test_track_keeps_the_names_in_infers_table(tmp_path, source, separator):
    boxes = two_objects(class_ids=(0, 2))
    write_boxes(tmp_path / 'found/a_bbox.npy', boxes)
    names = {0: 'drone', 2: "'=bird"}
    rows = ['t,x,y,w,h,class_id,class_name,class_confidence']
    rows += [f'{t},{x},{y},{w},{h},{number},{names[number]},0.9' for t, x, y, w, h, number, *_ in boxes.tolist()]
    (tmp_path / 'found/a_bbox.csv').write_text('\n'.join(rows).replace(',', separator))
    track_files(tmp_path / source, tmp_path / 'out')
    assert {int(row['class_id']): row['class_name'] for row in table_of(tmp_path / 'out/a_bbox.csv')} == names


def test_track_keeps_further_fields_and_any_class_id(tmp_path):
    boxes = two_objects(class_ids=(0, 4_000_000_000), distance=np.arange(20) / 8, ignore=[False, True] * 10)
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    (file,) = track_files(tmp_path / 'a_bbox.npy', tmp_path / 'out')
    assert (file.num_tracks, file.num_boxes) == (2, 20) and np.load(file.path).tolist() == boxes.tolist()
    row = table_of(tmp_path / 'out/a_bbox.csv')[1]
    assert (row['class_id'], row['class_name']) == ('4000000000', 'class_4000000000')
    assert (row['distance'], row['ignore'], row['track_id']) == ('0.125', '1', '2')


def test_track_says_what_it_left_out(tmp_path, mmevent):
    boxes = two_objects()
    boxes['class_confidence'][1::2] = 0.2
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    command = 'track', tmp_path / 'a_bbox.npy', '--out', tmp_path / 'out'
    printed = mmevent(*command)
    assert 'Boxes dropped: 10 that belong to no track.' in printed.out and not printed.err
    assert 'high_score=0.2' in mmevent(*command, '--tracker', 'high_score=0.95').err
    boxes['x'][2] = np.nan
    write_boxes(tmp_path / 'a_bbox.npy', boxes)
    assert 'a_bbox.npy: dropped 1 of 20 boxes with a value that is not finite' in mmevent(*command).err


def test_track_replaces_no_input_that_it_has_yet_to_open(tmp_path):
    write_boxes(tmp_path / 'found/a_bbox.npy', two_objects())
    write_boxes(tmp_path / 'out/a_bbox.npy', two_objects(3))
    (tmp_path / 'found/b_bbox.npy').symlink_to(tmp_path / 'out/a_bbox.npy')
    with pytest.raises(InputError, match='would overwrite the input'):
        track_files(tmp_path / 'found', tmp_path / 'out', overwrite=True)
    assert len(read_boxes(tmp_path / 'found/b_bbox.npy')) == 6


@pytest.mark.parametrize('target', ['labels/a_bbox.npy', 'found/a_bbox.npy', 'labels/a_td.dat'])
def test_report_refuses_to_replace_an_input_before_the_work(tmp_path, monkeypatch, target):
    write_recording(tmp_path / 'labels', 'a', [600_000, 1_050_000], (304, 240))
    labels, found = write_pair(tmp_path, two_objects(), two_objects())
    before = (tmp_path / target).read_bytes()
    monkeypatch.delattr(Analysis, 'add')
    with pytest.raises(InputError, match='would overwrite the input'):
        write_report(found, tmp_path / target, labels=labels, classes=['car'], overwrite=True)
    assert (tmp_path / target).read_bytes() == before


@pytest.mark.filterwarnings('ignore:.*is not from the run')
def test_latin_1_file_names(tmp_path, mmevent):
    name = os.fsdecode(b'stra\xdfe')
    write_recording(tmp_path / name / 'labels', name, [600_000, 1_050_000], (304, 240))
    labels, found = write_pair(tmp_path / name, two_objects(), two_objects()[::2], name)
    tracked = tmp_path / name / name
    assert '1 tracks' in mmevent('track', found, '--out', tracked).out
    run = dict(version=1, classes=['car'], recordings={}, provenance=dict(checkpoint=name))
    (tracked / 'run.json').write_text(json.dumps(run))
    assert 'checkpoint stra' in mmevent('score', labels, tracked, '--protocol', 'coco', '--tracking').out
    mmevent('report', tracked, '--labels', labels, '--out', tmp_path / f'{name}.html')
    page = (tmp_path / f'{name}.html').read_text(encoding='utf-8')
    assert '1 missed' in page and 'image/png' in page


@pytest.mark.parametrize('side', ['labels', 'found'])
@pytest.mark.parametrize(('frames', 'status'), [(10, 1), (100, 0)])
def test_an_id_that_comes_twice_is_named_with_its_file_and_time(tmp_path, mmevent, side, frames, status):
    boxes = dict(labels=two_objects(frames), found=two_objects(frames))
    boxes[side]['track_id'][3] = 1
    printed = mmevent('score', *write_pair(tmp_path, **boxes), '--protocol', 'coco', '--tracking', status=status)
    assert f'{tmp_path / side}/a_bbox.npy has the id 1 twice at the time 650000.' in printed.err


def test_the_reported_labels_with_one_id_twice(shared, tmp_path, mmevent):
    labels = shared / 'cases/round_trips/one_id_twice'
    mmevent('track', labels, '--out', tmp_path)
    printed = mmevent('score', labels, tmp_path, '--tracking', '--protocol', 'coco', status=1)
    assert 'one_id_twice/a_bbox.npy has the id 1 twice at the time 100000' in printed.err


@pytest.mark.parametrize(
    ('side', 'field', 'value', 'words'),
    [
        ('found', 'w', np.nan, 'detections with a value that is not finite'),
        ('found', 'class_confidence', np.inf, 'detections with a value that is not finite'),
        ('labels', 'x', np.nan, 'labels with a value that is not finite'),
        ('found', 'class_id', 3, 'detections with a class id beyond the classes'),
        ('labels', 'class_id', 3, 'labels with a class id beyond the classes'),
    ],
)
def test_boxes_that_cannot_be_scored_are_told_of(tmp_path, mmevent, side, field, value, words):
    boxes = dict(labels=two_objects(), found=two_objects())
    boxes[side][field][4] = value
    labels, found = write_pair(tmp_path, **boxes)
    printed = mmevent('score', labels, found, '--protocol', 'coco', '--classes', 'car')
    assert f'1 of 20 {words}' in printed.err and 'dropped: 1 with a' in printed.out
    page = tmp_path / 'a.html'
    assert f'1 of 20 {words}' in mmevent('report', found, '--labels', labels, '--classes', 'car', '--out', page).err
    assert 'dropped: 1 with a' in page.read_text()


def test_a_model_may_know_more_classes_than_the_labels_show(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        result = score_files(*write_pair(tmp_path, two_objects(), two_objects(class_ids=(0, 1))), 'coco')
    assert result.ledger.summary() == ['Detections dropped: 10 with a class id beyond the classes.']
    with pytest.warns(DataWarning, match='number them from 0'):
        score_files(*write_pair(tmp_path, two_objects(), two_objects(class_ids=(1, 1))), 'coco')


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
@pytest.mark.parametrize('protocol', ['1mpx', '1mpx_half', 'toolbox_1mpx'])
def test_the_classes_that_a_protocol_leaves_out_get_no_warning(protocol):
    boxes = two_objects(class_ids=(0, 6))
    ledger = Ledger()
    recording = RecordingResult('a', boxes, boxes, np.unique(boxes['t']))
    score([recording], PROTOCOLS[protocol].classes, protocol, ledger=ledger)
    assert ledger.counts('labels', 'dropped') == {'of a class that the protocol does not score': 10}


def test_the_metric_tells_of_detections_that_are_not_finite(tmp_path):
    write_recording(tmp_path, 'a', [600_000], (304, 240), box=(10, 10, 80, 90))
    data = dataset(tmp_path, clip_length=12, test_mode=True, metainfo=dict(classes=('a',)))
    sample = data[0]['data_samples'].to_dict()
    sample['pred_instances'] = dict(
        bboxes=torch.tensor([[10, 10, 80, 90], [10, 10, 80, np.nan]]),
        scores=torch.ones(2),
        labels=torch.zeros(2, dtype=torch.long),
        frame_inds=torch.full((2,), 11),
    )
    metric = EventDetMetric()
    metric.process(None, [sample])
    with pytest.warns(DataWarning, match='1 of 2 detections with a value that is not finite'):
        assert metric.evaluate(1)['event/mAP'] == pytest.approx(1)
