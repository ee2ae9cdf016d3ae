"""Frames, tracks and files on the way to a tool and back."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from mmevent import DataWarning, Events, InputError, declare_empty_frames, make_boxes, write_boxes, write_dat
from mmevent.cli.labels import FORMATS
from mmevent.labels.exporting import WRITERS, export_labels
from mmevent.labels.formats.opening import SUFFIXES_OF, read_labels
from mmevent.labels.formats.tool_labels import OTHER_PICTURES
from tests.labels.walk import (
    BOX,
    CLASSES,
    TIMES,
    coco,
    cvat_picture,
    cvat_track,
    cvat_video,
    imported,
    labelme,
    region,
    studio,
    voc,
    walk_table,
    written,
)

pytestmark = pytest.mark.usefixtures('walk')
ROW = '0 0.5 0.5 0.25 0.25'


def frames_of(result):
    return [frame for frame, *_ in result.found]


def export(out, format, frames=(0, 1), corners=(10, 20, 40, 30), overwrite=False, **columns):
    write_boxes('a_bbox.npy', make_boxes(np.take(TIMES, frames), [corners] * len(frames), 0, **columns))
    return export_labels('a_bbox.npy', out, 'frames.json', CLASSES, format=format, overwrite=overwrite)


def task(number, source, first=0, last=39):
    span = f'<start_frame>{first}</start_frame><stop_frame>{last}</stop_frame>'
    return f'<task><id>{number}</id>{span}<source>{source}</source></task>'


def test_both_directions_have_the_same_formats():
    assert set(FORMATS) == set(SUFFIXES_OF) == {*WRITERS, 'csv'}


def test_mot_of_a_job_or_with_a_step(mmevent):
    source = written({'gt/gt.txt': '1,1,10,20,30,10,1,1,1\n2,1,10,20,30,10,1,1,1\n'})
    assert '--first-frame' in imported(source).warnings
    assert imported(source, first_frame=0).warnings == ''
    result = imported(source, 'job/walk_bbox.npy', only_frames=(20, 23))
    assert (frames_of(result), result.empty) == ([20, 21], [22, 23]) and 'begins at frame 20' in result.warnings
    options = '--frames', '.', '--first-frame', 22, '--frame-step', 5, '--out', 'step_bbox.npy'
    assert mmevent('labels', 'import', source, *options).err == ''
    assert np.load('step_bbox.npy')['t'].tolist() == [TIMES[22], TIMES[27]]
    assert json.loads(Path('step_empty.json').read_text())['times'] == [TIMES[32], TIMES[37]]


def test_mot_that_is_plainly_of_the_whole_video_gets_no_warning():
    assert imported(written({'gt.txt': '1,1,10,20,30,10\n2,1,10,20,30,10\n40,1,10,20,30,10\n'})).warnings == ''
    export('ours', 'mot')
    assert imported('ours/gt/gt.txt').warnings == ''


def test_losing_every_box_to_only_frames_is_told():
    assert '2 of 2 boxes outside' in imported(written(cvat_video(cvat_track(1, [0, 1]))), only_frames=(5, 9)).warnings


def test_cvat_projects():
    def project(*tasks):
        return f'<project><tasks>{"".join(tasks)}</tasks></project>'

    part = cvat_video(cvat_track(0, [20, 21], more='task_id="1"'), project(task(1, 'walk.mp4', 20, 23)))
    assert imported(written(part)).empty == [22, 23]
    both = project(task(1, 'sidewalk.mp4'), task(2, 'walk.mp4'))
    images = (
        '<image name="frame_000000" task_id="1"><box label="car" xtl="1" ytl="1" xbr="9" ybr="9"/></image>'
        f'<image name="frame_000000" task_id="2"><box label="car" {BOX}/></image>'
    )
    assert imported(written(cvat_video(images, both))).found == [(0, 10, 20, 40, 30)]
    with pytest.raises(InputError, match='several tasks'):
        imported(written(cvat_video(cvat_track(0, [20], more='task_id="2"'), both)))


ZERO = '<attributes><attribute><name>track_id</name><value>0</value></attribute></attributes>'
TRACK_ZERO = {
    'cvat': cvat_video(cvat_track(0, [0, 1])),
    'cvat images': cvat_picture(f'<box label="car" {BOX}><attribute name="track_id">0</attribute></box>'),
    'coco': {'a.json': coco(dict(bbox=[1, 2, 9, 9], attributes=dict(track_id=0)))},
    'voc': voc(ZERO),
    'labelme': labelme(dict(points=[[1, 2], [9, 9]], group_id=0)),
    'yolo': {'walk_000000.txt': f'{ROW} 0'},
    'mot': {'gt.txt': '40,0,10,20,30,10,1,1,1'},
    'metavision': {'a.txt': '50000 0 BB_CREATE 0 1 1 9 9 1\n100000 0 BB_MOVE 2 2 1'},
}


@pytest.mark.parametrize('name', TRACK_ZERO)
def test_a_tools_track_0_is_a_track(name):
    assert set(imported(written(TRACK_ZERO[name])).boxes['track_id']) == {1}


def test_track_0_stays_apart_from_loose_boxes_and_is_over_0_in_mot():
    box = dict(bbox=[1, 2, 9, 9])
    content = coco(box, dict(box, track_id=0), dict(box, track_id=5))
    assert imported(written({'a.json': content})).boxes['track_id'].tolist() == [0, 1, 6]
    assert not imported(written({'a.json': coco(*[dict(box, track_id=0)] * 2)})).boxes['track_id'].any()
    export('m', 'mot', frames=(0, 0), track_id=[0, 4])
    assert np.loadtxt('m/gt/gt.txt', delimiter=',')[:, 1].min() > 0


def test_splits_are_joined_and_copies_refused():
    box = dict(bbox=[1, 2, 9, 9])
    splits = {f'{n}/_annotations.coco.json': coco(box, name=f'walk_00000{n}_png.rf.a{n}.jpg') for n in range(3)}
    assert frames_of(imported(written(splits))) == [0, 1, 2]
    with pytest.raises(InputError, match='augmented copies'):
        imported(written({'3/_annotations.coco.json': coco(box, name='walk_000000_png.rf.b.jpg')}))


def test_the_numbers_in_the_names_of_pictures():
    assert frames_of(imported(written({'0f2e3d4c__0a1b2c3d-walk_000003.txt': ROW}, 'studio'))) == [3]
    result = imported(written({'walk_1.txt': ROW, 'walk_40.txt': ROW}, 'ultralytics'))
    assert frames_of(result) == [0, 39] and 'Ultralytics counts' in result.summary
    assert '--count-from' in imported(written({'walk_0001.txt': ROW}, 'ffmpeg')).warnings
    assert frames_of(imported('ffmpeg', count_from=1)) == [0]


@pytest.mark.parametrize('source', ['export', 'export/labels', 'export/labels/train/walk_000001.txt'])
def test_the_names_of_classes_are_found_in_any_yaml_above(source):
    written({'my.yml': 'names: {0: person, 1: car}', 'args.yaml': 'a: [', 'labels/train/walk_000001.txt': ROW})
    assert imported(source).boxes['class_id'].tolist() == [1]


@pytest.mark.parametrize(
    ('files', 'options', 'message'),
    [
        ({'data.yaml': '', 'walk_000001.txt': ROW}, {}, 'data.yaml lists no classes'),
        ({'walk_000001.txt': 'no labels yet'}, {}, 'has text but no row'),
        ({'a.json': dict(images=coco()['images'], categories=[])}, {}, "lacks 'annotations'"),
        (studio(source='walk_000000.exr'), {}, 'Nothing was imported'),
        (voc() | {'a.json': coco()}, {}, 'several formats.*--format'),
        (voc(), dict(format='cvat'), 'walk_000000.xml is voc'),
        (voc(), dict(format='yolo'), 'end in .txt'),
        (voc(), dict(only_frames=(9, 2)), 'only-frames LAST'),
        ({'a.csv': 't,x,y,w,h,class_id\n5,1,1,9,9,0'}, dict(first_frame=2), 'holds times'),
    ],
)
def test_refusals(files, options, message):
    with pytest.raises(InputError, match=message):
        imported(written(files), **options)


def test_the_format_can_be_stated(mmevent):
    written(voc('<difficult>1</difficult>') | {'a.json': coco(), 'walk_000002.txt': '0,0.5,0.5,0.25,0.25,0.9'})
    assert imported('export', format='voc').boxes['ignore'].tolist() == [True]
    mmevent('labels', 'import', 'export', '--format', 'yolo', '--frames', '.', '--out', 'b_bbox.npy')
    assert np.load('b_bbox.npy')['t'].tolist() == [TIMES[2]]


def test_label_studio_at_its_default_rate():
    def saved(name, **value):
        key = dict(x=25, y=25, width=25, height=25, frame=31, time=31 / 24, enabled=False)
        result = region('videorectangle', name, sequence=[key], labels=['car'], **value)
        return imported(written(studio(result, source='walk.mp4')))

    assert frames_of(saved('drawn', framesCount=48)) == frames_of(saved('drawn')) == [25]
    ours = saved('track_1_0', framesCount=48)
    assert frames_of(ours) == [30] and 'frameRate="20"' in ours.warnings


def test_what_label_studio_asks_of_a_video_region():
    assert 'frameRate="20"' in export('t.json', 'label-studio', [30], (-5, 20, 140, 30)).summary[-1]
    value = json.loads(Path('t.json').read_text())[0]['annotations'][0]['result'][0]['value']
    assert (value['duration'], value['sequence'][0]['time'], value['sequence'][0]['width']) == (2, 1.55, 100)


def test_metavision_deletes_each_id_before_it_is_used_again():
    export('m.txt', 'metavision', frames=(0, 0, 1, 5))
    alive = set()
    for _, track, command, *_ in map(str.split, Path('m.txt').read_text().splitlines()):
        assert (track in alive) == (command == 'BB_DELETE')
        alive ^= {track}
    result = imported('m.txt')
    assert (frames_of(result), result.empty, alive) == ([0, 0, 1, 5], [], set())


@pytest.mark.parametrize('format', ['cvat', 'mot', 'label-studio', 'coco'])
def test_adding_a_part_keeps_the_boxes_of_the_first(format):
    export('one', format, frames=(0, 1), track_id=1)
    export('two', format, frames=(1, 30), corners=(50, 50, 60, 60), track_id=1)
    imported('one', no_empty=True)
    result = imported('two', add=True)
    assert result.found == [(0, 10, 20, 40, 30), (1, 50, 50, 60, 60), (30, 50, 50, 60, 60)] and 0 not in result.empty
    if format != 'coco':
        result = imported('two', add=True, only_frames=(0, 0))
        assert frames_of(result) == [1, 30] and 0 in result.empty


def test_adding_keeps_further_fields_and_all_empty_frames_and_makes_up_no_track():
    write_boxes('out/walk_bbox.npy', make_boxes(TIMES[8:10], [(1, 2, 9, 9)] * 2, 0, track_id=[0, 3], distance=7.5))
    declare_empty_frames('out/walk_bbox.npy')
    assert imported(written(voc()), add=True).empty == 'all'
    assert np.load('out/walk_bbox.npy')[['track_id', 'distance']].tolist() == [(0, 0), (0, 7.5), (3, 7.5)]
    point = {'walk_000004.json': dict(shapes=[dict(label='car', shape_type='point', points=[[5, 5]])])}
    assert set(range(40)) - set(imported(written(point, 'point'), add=True).empty) == {0, 4, 8, 9}


@pytest.mark.parametrize('format', ['yolo', 'voc', 'labelme'])
def test_an_export_removes_only_its_own_outdated_files(format):
    export('folder', format, frames=(0, 1, 2))
    corrected = next(Path('folder').rglob('*_000002.*'))
    corrected.write_text(corrected.read_text() + '\n')
    written({'cam_001.txt': 'mine', 'walk_001.txt': 'mine'}, 'folder')
    with pytest.warns(DataWarning, match=corrected.name):
        export('folder', format, frames=[0], overwrite=True)
    assert corrected.exists() and not list(Path('folder').rglob('*_000001.*'))
    assert len(list(Path('folder').glob('*_001.txt'))) == 2


def test_no_output_replaces_an_input(mmevent):
    export('S/a_bbox.csv', 'csv')
    before = {path: path.read_bytes() for path in map(Path, ('frames.json', 'S/a_bbox.csv'))}
    commands = [['import', 'S', '--out', 'S/a_bbox.csv']]
    commands += [['export', 'a_bbox.npy', '--format', name, '--out', 'frames.json'] for name in ('coco', 'csv')]
    for words in commands:
        assert 'overwrite the input' in mmevent('labels', *words, '--frames', '.', '--overwrite', status=1).err
    with pytest.raises(InputError, match='overwrite the input'):
        export('frames.json', 'coco', overwrite=True)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize('name', ['speed=2', 'my%20rec', 'a b&c=d', os.fsdecode(b'caf\xe9')], ids=ascii)
@pytest.mark.parametrize('suffix', [None, '.mp4'])
def test_a_recording_of_any_name_imports_its_own_export(name, suffix):
    walk_table(suffix and name + suffix, name).write(Path('frames.json'))
    for format in FORMATS:
        export(f'{format}.zip', format)
        result = imported(f'{format}.zip')
        assert (frames_of(result), result.warnings) == ([0, 1], ''), format


def test_file_names_in_latin_1(mmevent):
    name = os.fsdecode(b'caf\xe9')
    write_dat(f'{name}_td.dat', Events([30_000, 90_000], [3, 9], [4, 4], [1, 0]), (128, 96))
    assert 'caf__000000.png' in mmevent('frames', f'{name}_td.dat', '--out', name).out
    write_boxes(f'{name}_bbox.npy', make_boxes([50_000], [(1, 2, 9, 9)], 0))
    mmevent('labels', 'export', f'{name}_bbox.npy', '--frames', name, '--format', 'voc', '--out', f'{name}.zip')
    assert '1 boxes' in mmevent('labels', 'import', f'{name}.zip', '--frames', name, '--out', f'{name}2_bbox.npy').out


def test_the_notes_show_the_ledger():
    source = written(labelme(dict(points=[[1, 2], [9, 2], [5, 9]])) | {'street_000001.json': dict(shapes=[])})
    notes = read_labels(Path(source), walk_table()).notes
    assert notes == {OTHER_PICTURES: 1, 'polygons taken as the box around them': 1}
