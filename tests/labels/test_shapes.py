"""Each shape of each tool becomes the right box, or at least keeps its frame from becoming background."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays

from mmevent.labels.formats.outlines import around_runs
from tests.labels.walk import (
    coco,
    cvat_picture,
    cvat_track,
    cvat_video,
    imported,
    labelme,
    region,
    studio,
    voc,
    written,
)

pytestmark = pytest.mark.usefixtures('walk')

TURNED, CENTRE, OUTLINE = (55, 15, 65, 75), (48, 36, 80, 60), (32, 24, 96, 48)
POINTS, PAIRS = '32,24;96,24;64,48', [[32, 24], [96, 24], [64, 48]]
PERCENT = [[25, 25], [75, 25], [50, 50]]
RECTANGLE = dict(x=25, y=25, width=50, height=25)
CUBOID = (
    'xtl1="32" ytl1="30" xbl1="32" ybl1="48" xtr1="80" ytr1="30" xbr1="80" ybr1="48" '
    'xtl2="48" ytl2="24" xbl2="48" ybl2="42" xtr2="96" ytr2="24" xbr2="96" ybr2="42"'
)
JOINTS = '<points points="32,24"/><points points="96,48" outside="0"/><points points="0,0" outside="1"/>'
ROTATION = '<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>'
WEB_POLYGON = ''.join(f'<pt><x>{x}</x><y>{y}</y></pt>' for x, y in PAIRS)
WEB_OBJECTS = (
    f'<object><name>car</name><polygon>{WEB_POLYGON}</polygon></object>'
    f'<object><name>car</name><deleted>1</deleted><polygon>{WEB_POLYGON}</polygon></object>'
)


def brush(*runs):
    """Runs of pixels as Label Studio packs them. The first is not painted."""
    bits = f'{4 * sum(runs):032b}{7:05b}' + '1111' * 4
    for position, length in enumerate(runs):
        bits += f'100{4 * length - 1:016b}{255 * (position % 2):08b}'
    bits += '0' * (-len(bits) % 8)
    return [int(bits[start : start + 8], 2) for start in range(0, len(bits), 8)]


def yolo(*rows, **files):
    return {'walk_000000.txt': '\n'.join(rows), **{name.replace('_', '.'): text for name, text in files.items()}}


SHAPES = {
    'cvat box': (cvat_picture('<box label="car" xtl="30" ytl="40" xbr="90" ybr="50" rotation="90"/>'), TURNED),
    'cvat ellipse': (cvat_picture('<ellipse label="car" cx="60" cy="45" rx="30" ry="5" rotation="90"/>'), TURNED),
    'cvat polyline': (cvat_picture(f'<polyline label="car" points="{POINTS}"/>'), OUTLINE),
    'cvat points': (cvat_picture(f'<points label="car" points="{POINTS}"/>'), OUTLINE),
    'cvat cuboid': (cvat_picture(f'<cuboid label="car" {CUBOID}/>'), OUTLINE),
    'cvat skeleton': (cvat_picture(f'<skeleton label="car">{JOINTS}</skeleton>'), OUTLINE),
    'cvat mask': (
        cvat_picture('<mask label="car" rle="5, 2, 2, 2, 1" left="10" top="20" width="4" height="3"/>'),
        (11, 21, 13, 23),
    ),
    'coco rotated': ({'a.json': coco(dict(bbox=[30, 40, 60, 10], attributes=dict(rotation=90)))}, TURNED),
    'coco polygon': ({'a.json': coco(dict(bbox=[], segmentation=[[32, 24, 96, 24, 64, 48]]))}, OUTLINE),
    'coco mask': (
        {'a.json': coco(dict(segmentation=dict(size=[96, 128], counts=[2900, 20, 76, 20])))},
        (30, 20, 32, 40),
    ),
    'coco key points': ({'a.json': coco(dict(keypoints=[32, 24, 2, 0, 0, 0, 96, 48, 1]))}, OUTLINE),
    'studio polygon': (studio(region('polygonlabels', points=PERCENT, polygonlabels=['car'])), OUTLINE),
    'studio ellipse': (
        studio(region('ellipselabels', x=50, y=37.5, radiusX=25, radiusY=12.5, ellipselabels=['car'])),
        OUTLINE,
    ),
    'studio brush': (
        studio(region('brushlabels', rle=brush(259, 4, 123, 2, 11900), brushlabels=['car'])),
        (2, 2, 7, 4),
    ),
    'studio region in parts': (
        studio(
            region('rectangle', **RECTANGLE),
            region('choices', **RECTANGLE, choices=['parked']),
            region('labels', **RECTANGLE, labels=['car']),
            dict(type='relation', from_id='a', to_id='a'),
        ),
        OUTLINE,
    ),
    'studio signed address': (
        studio(region('labels', **RECTANGLE, labels=['car']), source='https://x.example/walk_000000.bmp?sig=a/b'),
        OUTLINE,
    ),
    'voc rotated': (voc(ROTATION), TURNED),
    'voc scaled': (voc(size=(256, 192), corners=(64, 48, 192, 96)), OUTLINE),
    'labelme backwards': (labelme(dict(shape_type='Rectangle ', points=[[96, 48], [32, 24]])), OUTLINE),
    'labelme polygon': (labelme(dict(points=PAIRS)), OUTLINE),
    'labelme circle': (labelme(dict(shape_type='circle', points=[[50, 40], [53, 44]])), (45, 35, 55, 45)),
    'labelme parts': (
        labelme(dict(points=[[32, 24], [40, 24], [40, 30]], group_id=3), dict(points=[[96, 48], [90, 40]], group_id=3)),
        OUTLINE,
    ),
    'labelme xml': ({'walk_000000.xml': f'<annotation>{WEB_OBJECTS}</annotation>'}, OUTLINE),
    'yolo triangle': (yolo('0 0.25 0.25 0.75 0.25 0.5 0.5'), OUTLINE),
    'yolo polygon at the bottom': (yolo('0 0.25 0.25 0.75 0.25 0.75 0.5 0.5 1'), (32, 24, 96, 96)),
    'yolo pose': (yolo('0 .5 .5 .25 .25 .45 .45 .55 .55', data_yaml='kpt_shape: [2, 2]\nnames: [car]'), CENTRE),
    'yolo pose without its yaml': (yolo('0 .5 .5 .25 .25 .45 .45 2 .55 .55 1'), CENTRE),
}


@pytest.mark.parametrize('name', SHAPES)
def test_a_shape_becomes_the_box_around_it(name):
    files, corners = SHAPES[name]
    result = imported(written(files))
    assert (result.found, result.empty, result.warnings) == ([(0, *corners)], [], '')


@pytest.mark.parametrize(
    ('row', 'corners', 'score', 'track'),
    [
        ('0 .5 .5 .25 .25 .75', CENTRE, 0.75, 0),
        ('0 .5 .5 .25 .25 4', CENTRE, 1, 4),
        ('0 .5 .5 .25 .25 .75 1', CENTRE, 0.75, 1),
        ('0 .5 .5 .25 .25 .75 12', CENTRE, 0.75, 12),
        ('0 .25 .25 .75 .25 .5 .5 .75', OUTLINE, 0.75, 0),
        ('0 .25 .25 .75 .25 .5 .5 .75 3', OUTLINE, 0.75, 3),
        ('0 .25 .25 .75 .25 .5 .5 3', OUTLINE, 1, 3),
    ],
)
def test_what_follows_a_yolo_shape(row, corners, score, track):
    result = imported(written(yolo(row)))
    assert result.found == [(0, *corners)] and result.boxes[['class_confidence', 'track_id']].tolist() == [
        (score, track)
    ]


def test_a_score_of_1_among_others_is_no_track():
    assert not imported(written(yolo('0 .5 .5 .25 .25 1', '0 .2 .2 .1 .1 0.5'))).boxes['track_id'].any()


WITHOUT_BOX = {
    'cvat point': cvat_picture('<points label="car" points="5,5"/>'),
    'cvat level line': cvat_picture('<polyline label="car" points="5,5;50,5"/>'),
    'cvat flat box': cvat_picture('<box label="car" xtl="5" ytl="5" xbr="5" ybr="9"/>'),
    'cvat unknown': cvat_picture('<spline label="car"/>'),
    'cvat tag': cvat_picture('<tag label="car"/>'),
    'coco packed mask': {'a.json': coco(dict(segmentation=dict(size=[96, 128], counts='abc')))},
    'studio key point': studio(region('keypointlabels', x=5, y=5, width=1, keypointlabels=['car'])),
    'studio choice': studio(region('choices', choices=['car'])),
    'labelme point': labelme(dict(shape_type='point', points=[[5, 5]])),
    'labelme flag': labelme(flags=dict(car=True, night=False)),
    'yolo line': yolo('0 .1 .5 .2 .5 .3 .5', classes_txt='car'),
}


@pytest.mark.parametrize('name', WITHOUT_BOX)
def test_what_is_left_out_keeps_its_frame_from_the_background_unless_it_is_skipped(name):
    result = imported(written(WITHOUT_BOX[name]))
    assert (result.found, result.empty) == ([], []) and 'They stay unlabelled' in result.warnings
    result = imported('export', skip=['Car'])
    assert (result.empty, result.warnings) == ([0], '')


def test_a_region_without_a_class_is_no_background():
    result = imported(written(studio(region('rectangle', **RECTANGLE))))
    assert result.empty == [] and 'needs a class' in result.warnings


def test_in_a_video_only_the_frames_of_what_is_left_out_stay_unlabelled():
    others = [frame for frame in range(40) if not 2 <= frame <= 6]
    assert imported(written(cvat_video(cvat_track(0, [2, 6], 'points', 'points="5,5"')), 'cvat')).empty == others
    span = region('timelinelabels', ranges=[dict(start=3, end=7)], timelinelabels=['car'])
    assert imported(written(studio(span, source='walk.mp4'), 'studio')).empty == others


@pytest.mark.parametrize('twin', ['choices', 'timelinelabels'])
@pytest.mark.parametrize('name', ['a', 'b'])
def test_a_twin_of_a_video_region_adds_no_box(twin, name):
    sequence = [dict(RECTANGLE, frame=1, enabled=True), dict(RECTANGLE, frame=3, enabled=False)]
    value = dict(sequence=sequence, labels=['car'])
    results = [region(twin, name, **value), region('videorectangle', 'a', **value)]
    assert imported(written(studio(*results, source='walk.mp4'))).found == [(frame, *OUTLINE) for frame in range(3)]


@pytest.mark.parametrize('kind', ['coco', 'voc', 'yolo'])
def test_padded_pictures(kind):
    files = dict(
        coco={'a.json': coco(dict(bbox=[50, 180, 150, 50]), size=(640, 640))},
        voc=voc(size=(640, 640), corners=(50, 180, 200, 230)),
        yolo=yolo(f'0 {125 / 640} {205 / 640} {150 / 640} {50 / 640}'),
    )[kind]
    guessed = imported(written(files))
    assert guessed.found == [(0, 10, 27, 40, 34.5)] and ('--resized letterbox' in guessed.warnings) == (kind != 'yolo')
    assert imported('export', resized='stretch').warnings == ''
    assert imported('export', resized='letterbox').found == [(0, 10, 20, 40, 30)]
    assert imported('export', resized='crop').found == [(0, 23.5, 27, 46, 34.5)]
    told = imported(written({'README.roboflow.txt': '* Resize to 640x640 (Fit (black edges))'}))
    assert (told.found, told.warnings) == ([(0, 10, 20, 40, 30)], '')


def test_a_box_where_the_edges_would_be_proves_a_stretch():
    content = coco(dict(bbox=[50, 180, 150, 50]), dict(bbox=[50, 20, 150, 60]), size=(640, 640))
    result = imported(written({'a.json': content}))
    assert result.found[1] == (0, 10, 3, 40, 12) and result.warnings == ''


@given(arrays(bool, (5, 7)))
def test_the_box_around_any_mask(mask):
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    corners = around_runs(np.diff(changes, prepend=0, append=mask.size).tolist(), 7)
    ys, xs = np.nonzero(mask)
    if mask.any():
        assert corners == (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1)
    else:
        assert np.isnan(corners).all()
