"""Each labelling tool's format: written by hand from its description, and there and back again."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from mmevent import declare_empty_frames, make_boxes, read_boxes, write_boxes
from mmevent.cli.labels import FORMATS
from mmevent.labels.frame_table import FrameTable

TIMES = [1_000_000 + 40_000 * frame for frame in range(8)]
CLASSES = ['--classes', 'car', '=A & <b>']
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
  <meta><job><size>6</size><start_frame>0</start_frame><stop_frame>5</stop_frame></job>
    <original_size><width>200</width><height>100</height></original_size></meta>
  <track id="7" label="Car">
    <box frame="1" keyframe="1" outside="0" occluded="0" xtl="20" ytl="10" xbr="60" ybr="30"/>
    <box frame="3" keyframe="1" outside="0" occluded="1" xtl="40" ytl="10" xbr="80" ybr="50"/>
    <box frame="4" keyframe="1" outside="1" occluded="0" xtl="40" ytl="10" xbr="80" ybr="50"/>
  </track>
</annotations>"""
# Frame, x, y, w, h. Every file below holds these.
EXPECTED = [(1, 20, 10, 40, 20), (2, 30, 10, 40, 30), (3, 40, 10, 40, 40)]


def studio_video(frames=(2, 4), count=8):
    first, last = (dict(x=x, y=10, width=20, height=height) for x, height in ((10, 20), (20, 40)))
    sequence = [dict(first, frame=frames[0], enabled=True), dict(last, frame=frames[1], enabled=False)]
    value = dict(sequence=sequence, labels=['car'], framesCount=count, duration=0.32)
    result = dict(id='Ab3_x', type='videorectangle', value=value)
    return json.dumps([dict(data=dict(video='/data/upload/1/0a1b2c3d-drive.mp4'), annotations=[dict(result=[result])])])


def studio_pictures():
    def task(frame, *boxes, **state):
        values = [dict(x=x / 2, y=y, width=w / 2, height=h, rectanglelabels=['car']) for x, y, w, h in boxes]
        results = [dict(id='q', type='rectanglelabels', value=value) for value in values]
        image = f'/data/upload/1/0a1b2c3d-drive_00000{frame}.png'
        return dict(data=dict(image=image), annotations=[dict(result=results, **state)])

    return json.dumps([*(task(frame, box) for frame, *box in EXPECTED), task(4), task(5, was_cancelled=True)])


COCO = dict(  # As Roboflow exports it, at half the size.
    categories=[dict(id=0, name='things'), dict(id=5, name='car')],
    images=[dict(id=n, file_name=f'drive_00000{n}_png.rf.9f{n}.jpg', width=100, height=50) for n in (1, 2, 3, 6)]
    + [dict(id=9, file_name='night_drive_000001.png')],
    annotations=[dict(image_id=n, category_id=5, bbox=[side / 2 for side in box]) for n, *box in EXPECTED]
    + [dict(image_id=9, category_id=5, bbox=[1, 1, 5, 5])],
)
IMAGES = ''.join(
    f'<image id="{n - 1}" name="a/drive_00000{n}.png" width="200" height="100">'
    f'<box label="car" xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"/></image>'
    for n, x, y, w, h in EXPECTED
)
# The files, the track's id, and the empty frames.
BY_HAND = {
    'cvat video': ({'annotations.xml': CVAT}, 7, [0, 4, 5]),
    'cvat images': ({'a.XML': f'<annotations>{IMAGES}<image id="3" name="drive_000007.png"/></annotations>'}, 0, [7]),
    'mot': (
        {
            'gt/gt.txt': '2,7,20,10,40,20,1,2,1\r\n3,7,30,10,40,30,1,2,0.5\r\n\r\n4,7,40,10,40,40,1,2,1',
            'gt/labels.txt': 'bus\ncar\n',
        },
        7,
        [0, 4, 5, 6, 7],
    ),
    'yolo': (
        {
            'obj.names': 'bus\ncar\n',
            'train.txt': 'data/obj_train_data/frame_000001.PNG\n',
            'obj_train_data/frame_000001.txt': '1 0.2 0.2 0.2 0.2\n',
            'obj_train_data/frame_000002.txt': '1 0.25 0.25 0.2 0.3\n',
            'obj_train_data/frame_000003.txt': '1\t0.3\t0.3\t0.2\t0.4',
            'obj_train_data/frame_000005.txt': '',
        },
        0,
        [5],
    ),
    'coco': ({'_annotations.coco.json': json.dumps(COCO)}, 0, [6]),
    'studio video': ({'a.json': studio_video()}, 1, [0, 4, 5, 6, 7]),
    'studio at another rate': ({'a.json': studio_video((3, 7), 16)}, 1, [0, 4, 5, 6, 7]),
    'studio pictures': ({'a.json': studio_pictures()}, 0, [4]),
    'metavision': (
        {
            'a.txt': '1040000 7 BB_CREATE 0 20 10 40 20 1\n1120000\t7\tBB_MOVE 40 10 1\n'
            '1120000 7 BB_RESIZE 40 40 1\n1160000 7 BB_DELETE\n'
        },
        7,
        [4],
    ),
    'csv': (
        {
            'a.csv': '\ufeffMy boxes;;\r\nTime [ms];Label;XMin;YMin;XMax;YMax;Track ID\r\n'
            '1040;Car;20,0;10;60;30;7\r\n;;;;\r\n1120;car;40;10;80;50;7\r\n1080;"car";30;10;70;40;7\r\n'
        },
        7,
        [],
    ),
}


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FrameTable('drive', (200, 100), 40_000, 40_000, TIMES).write(Path('frames.json'))


def import_labels(mmevent, source, *options, status=0):
    return mmevent(
        'labels', 'import', source, '--frames', 'frames.json', '--out', 'b_bbox.npy', *options, status=status
    )


def empty_frames():
    path = Path('b_empty.json')
    return [TIMES.index(time) for time in json.loads(path.read_text())['times']] if path.exists() else []


@pytest.mark.parametrize('packing', ['plain', 'zip'])
@pytest.mark.parametrize('kind', BY_HAND)
def test_a_file_written_by_hand(mmevent, kind, packing):
    files, track, empty = BY_HAND[kind]
    with zipfile.ZipFile('export.zip', 'w') as archive:
        for name, text in files.items():
            archive.writestr(name, text)
        archive.extractall('export')
    source = 'export.zip' if packing == 'zip' else 'export' if kind == 'yolo' else f'export/{next(iter(files))}'
    printed = import_labels(mmevent, source, '--classes', 'car', 'bus').out
    boxes = read_boxes('b_bbox.npy')
    assert boxes['t'].tolist() == TIMES[1:4] and boxes[['class_id', 'track_id']].tolist() == [(0, track)] * 3
    np.testing.assert_allclose(boxes[list('xywh')].tolist(), np.array(EXPECTED)[:, 1:], atol=1e-4)
    assert empty_frames() == empty
    assert '3 boxes (3 car)' in printed and f'{len(empty)} empty, {5 - len(empty)} unlabelled' in printed


@pytest.mark.parametrize('video', [None, 'drive.mp4'])
@pytest.mark.parametrize('has_tracks', [False, True])
@pytest.mark.parametrize('name', FORMATS)
def test_export_and_import_give_the_same_boxes(mmevent, name, has_tracks, video):
    FrameTable('drive', (201, 99), 40_000, 40_000, TIMES, video=video).write(Path('frames.json'))
    frames, tracks = np.array([[0, 0, 1, 1, 2, 4, 4, 7], [0, 5, 0, 5, 5, 0, 9, 0]])
    corners = np.random.default_rng(0).uniform(0, 40, (8, 4)) + np.array([0, 0, 50, 50])
    boxes = make_boxes(np.take(TIMES, frames), corners, tracks % 2, track_id=tracks * has_tracks)
    write_boxes('a_bbox.npy', boxes)
    declare_empty_frames('a_bbox.npy', [TIMES[3]])
    for target in ('out', 'out.zip'):
        mmevent(
            'labels', 'export', 'a_bbox.npy', '--frames', 'frames.json', '--format', name, '--out', target, *CLASSES
        )
        import_labels(mmevent, target, *CLASSES)
        back, sent = (np.sort(each, order=['t', 'x']) for each in (read_boxes('b_bbox.npy'), boxes))
        assert back[['t', 'class_id']].tolist() == sent[['t', 'class_id']].tolist()
        np.testing.assert_allclose(back[list('xywh')].tolist(), sent[list('xywh')].tolist(), atol=2e-3)
        assert back['track_id'].tolist() == (sent['track_id'] * (name != 'yolo')).tolist()
        assert name in ('csv', 'metavision') or 3 in empty_frames()
        assert name not in ('yolo', 'coco') or empty_frames() == [3]


@pytest.mark.parametrize('name', ['cvat', 'mot', 'coco', 'csv'])
def test_ignored_boxes_stay_so_and_weak_ones_can_be_left_out(mmevent, name):
    write_boxes('a_bbox.npy', make_boxes(TIMES[:3], [(1, 2, 30, 40)] * 3, 0, [1, 1, 0.1], ignore=[True, False, False]))
    mmevent('labels', 'export', 'a_bbox.npy', '--frames', '.', '--format', name, '--out', 'out', '--score-thr', 0.3)
    import_labels(mmevent, 'out')
    assert read_boxes('b_bbox.npy')['ignore'].tolist() == [True, False]


def test_choosing_which_frames_count(mmevent):
    Path('a.xml').write_text(CVAT)
    import_labels(mmevent, 'a.xml', '--classes', 'car', '--only-frames', 2, 4)
    assert read_boxes('b_bbox.npy')['t'].tolist() == TIMES[2:4] and empty_frames() == [4]
    import_labels(mmevent, 'a.xml', '--classes', 'car', '--no-empty')
    assert empty_frames() == []
    import_labels(mmevent, 'a.xml', '--classes', 'bus', '--skip', 'car')
    assert len(read_boxes('b_bbox.npy')) == 0 and empty_frames() == list(range(6))


@pytest.mark.parametrize(
    ('name', 'text', 'message'),
    [
        ('a.xml', CVAT.replace('Car', 'Cars'), "class 'Cars'.*is it 'car'"),
        ('a.xml', CVAT.replace('frame="3"', 'frame="8"'), 'frame 8.*0 to 7'),
        ('a.xml', CVAT[:300], 'cut short'),
        ('a.xml', CVAT.replace('xtl="20"', 'xtl="nan"'), 'not a number'),
        ('gt.txt', '0,1,5,5,9,9,1,1,1\n', 'line 1.*frame 0.*1 to 8'),
        ('drive_000001.txt', '0 50 50 20 20\n', 'fractions'),
        ('a.json', json.dumps(dict(COCO, images=COCO['images'][-1:], annotations=[])), 'none of its pictures'),
        ('a.json', '[{"video": "a.mp4", "annotation_id": 1}]', 'JSON-MIN'),
        ('a.txt', '5 1 BB_CREATE 0 1 1 9 9 1\n9 2 BB_MOVE 1 1 1\n', 'line 2.*no BB_CREATE'),
        ('a.csv', 't,x,y,w,h,class_id\n1.67293E+15,1,1,9,9,0\n', 'spreadsheet has rounded'),
        ('a.csv', 't;x;y;w;h;class_id\n50,000;1;1;9;9;0\n', 'thousands separator'),
        ('a.csv', 't [ms];x;y;w;h;class_id\n950;1;1;9;9;0\n1,000;1;1;9;9;0\n', 'thousands separator'),
        ('gt.txt', '', 'holds no box'),
        ('a.csv', 't,x,y,w,h,class_id\n5,1,1,9,9,0\n6,1,,9,9,0\n', 'line 3: y'),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(mmevent, name, text, message):
    Path(name).write_text(text)
    assert re.search(f'{name}.*{message}', import_labels(mmevent, name, '--classes', 'car', status=1).err)
    assert not Path('b_bbox.npy').exists()


def test_labels_that_we_did_not_write_are_kept(mmevent):
    Path('a.xml').write_text(CVAT)
    write_boxes('b_bbox.npy', make_boxes([5], [(1, 2, 30, 40)], 0))
    assert '--overwrite' in import_labels(mmevent, 'a.xml', '--classes', 'car', status=1).err
    assert len(read_boxes('b_bbox.npy')) == 1


def test_a_second_part_is_added_or_its_loss_is_told(mmevent):
    Path('a.xml').write_text(CVAT)
    import_labels(mmevent, 'a.xml', '--classes', 'car', '--only-frames', 0, 1)
    import_labels(mmevent, 'a.xml', '--classes', 'car', '--only-frames', 3, 4, '--add')
    assert read_boxes('b_bbox.npy')[['t', 'track_id']].tolist() == [
        (TIMES[1], 7),
        (TIMES[3], 15),
    ] and empty_frames() == [0, 4]
    assert '1 other frames' in import_labels(mmevent, 'a.xml', '--classes', 'car', '--only-frames', 3, 4).err
    assert 'same recording' in import_labels(mmevent, 'a.xml', '--classes', 'car', '--out', 'b_bbox.csv', status=1).err


def test_labels_of_another_video_or_with_two_names_for_an_id_are_questioned(mmevent):
    Path('a.xml').write_text(CVAT.replace('</job>', '<source>street.mp4</source></job>'))
    Path('a.json').write_text(studio_video().replace('drive', 'street'))
    Path('a.csv').write_text('t,x,y,w,h,class_id,class_name\n5,1,1,9,9,0,car\n6,1,1,9,9,0,bus\n')
    for name, doubt in {'a.xml': 'street.mp4', 'a.json': 'street.mp4', 'a.csv': 'disagree'}.items():
        assert doubt in import_labels(mmevent, name, '--classes', 'car', 'bus').err


@pytest.mark.parametrize('name', ['labels.txt', 'drive_1.txt'])
def test_mot_of_2015_under_any_name(mmevent, name):
    Path(name).write_text('2,1,10,10,20,20,1,-5.3,12.1,0\n')
    import_labels(mmevent, name)
    assert read_boxes('b_bbox.npy').tolist() == [(TIMES[1], 10, 10, 20, 20, 0, 1, 1)]


@pytest.mark.parametrize(('clock', 'offset'), [('shifted', 200_000), ('file', -200_000)])
def test_detections_on_the_other_clock_reach_their_frames_and_every_frame_is_listed(mmevent, clock, offset):
    FrameTable('drive', (200, 100), 40_000, 40_000, TIMES, clock, time_shift=200_000).write(Path('frames.json'))
    write_boxes('a_bbox.npy', make_boxes(np.add(TIMES[::7], offset), [(1, 2, 30, 40)] * 2, 0, 0.8))
    assert (
        'two clocks'
        in mmevent('labels', 'export', 'a_bbox.npy', '--frames', '.', '--format', 'coco', '--out', 'a.json').err
    )
    import_labels(mmevent, 'a.json')
    assert read_boxes('b_bbox.npy')['t'].tolist() == TIMES[::7] and empty_frames() == [1, 2, 3, 4, 5, 6]


def test_real_tracks_survive_beside_untracked_boxes(mmevent):
    corners = [(left, 2, left + 9, 40) for left in range(0, 80, 20)]
    write_boxes('a_bbox.npy', make_boxes([TIMES[0]] * 3 + [TIMES[1]], corners, 0, track_id=[0, 0, 4, 4]))
    mmevent('labels', 'export', 'a_bbox.npy', '--frames', '.', '--format', 'cvat', '--out', 'a.xml')
    import_labels(mmevent, 'a.xml')
    assert np.sort(read_boxes('b_bbox.npy'), order='x')['track_id'].tolist() == [5, 6, 4, 4]


def test_classes_in_another_order_than_the_detections_are_questioned(mmevent):
    Path('a_bbox.csv').write_text(f't,x,y,w,h,class_id,class_name\n{TIMES[0]},1,1,9,9,1,bus\n')
    export = ['labels', 'export', 'a_bbox.csv', '--frames', '.', '--format', 'cvat', '--out', 'a.xml', '--classes']
    assert "'bus' has the id 1" in mmevent(*export, 'bus', 'car').err
    assert not mmevent(*export, 'car', 'coach').err
