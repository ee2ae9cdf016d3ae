"""A COCO file gives the same boxes through a dataset and through ``labels import``."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, InputError
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.formats.box import Box
from tests.helpers import dataset, pipeline
from tests.labels.walk import CLASSES, TIMES, imported, written

pytestmark = pytest.mark.usefixtures('walk')
BBOX = dict(bbox=[30, 40, 60, 10])
PLAIN = dict(corners=[30, 40, 90, 50], class_id=0, track_id=0, ignored=False, score=1)


def content(*annotations, **about_the_first_image):
    """Two pictures of one video. An annotation is on the first, unless it says otherwise."""
    images = [dict(id=n, video_id=1, frame_id=n, file_name=f'walk_00000{n}.png', width=128, height=96) for n in (0, 1)]
    images[0].update(about_the_first_image)
    annotations = [dict(image_id=0, category_id=1) | each for each in annotations]
    categories = [dict(id=1, name='car'), dict(id='p', name=' Person')]
    return dict(images=images, categories=categories, annotations=annotations)


def by_dataset(file):
    written({'train.json': file}, 'data')
    for image in file['images']:
        cv2.imwrite(f'data/{image["file_name"]}', np.zeros((96, 128, 3), np.uint8))
    options = dict(pipeline=pipeline(representation=None), metainfo=dict(classes=CLASSES))
    recording = dataset(Path('data').absolute(), 'train', layout='coco', **options).recordings[0]
    return recording.boxes, np.flatnonzero(recording.labelled).tolist()


def by_import(file):
    result = imported(Path(written({'train.json': file}), 'train.json'))
    if result.warnings:
        warnings.warn(result.warnings, DataWarning, stacklevel=1)
    return result.boxes, sorted({*result.empty, *(TIMES.index(time) for time in result.boxes['t'])})


both_routes = pytest.mark.parametrize('read', [by_dataset, by_import])


@both_routes
@pytest.mark.parametrize(
    ('annotation', 'expected'),
    [
        (dict(bbox=['30', '40,0', 60, 10], image_id='0.0', score=None, attributes=[]), {}),
        (dict(BBOX, category_id='p'), dict(class_id=1)),
        (dict(BBOX, attributes=dict(rotation=90)), dict(corners=[55, 15, 65, 75])),
        (dict(bbox=[0, 0, 0, 0], segmentation=[[30, 40, 90, 40, 60, 50]]), {}),
        (dict(keypoints=[30, 40, 2, 0, 0, 0, 90, 50, 1]), {}),
        (dict(segmentation=dict(size=[96, 128], counts=[2900, 20, 76, 20])), dict(corners=[30, 20, 32, 40])),
        (dict(BBOX, score=0.25), dict(score=0.25)),
        (dict(BBOX, ignored=True), dict(ignored=True)),
        (dict(BBOX, iscrowd=0, attributes=dict(iscrowd='true')), dict(ignored=True)),
        (dict(BBOX, track_id=7, instance_id=3), dict(track_id=7)),
        (dict(BBOX, track_id=None, instance_id=3), dict(track_id=3)),
        (dict(BBOX, instance_id='van'), dict(track_id=2**31)),
        (dict(BBOX, instance_id=-2), {}),
    ],
)
@pytest.mark.filterwarnings('ignore:.*marked as ignored')
def test_one_annotation(read, annotation, expected):
    boxes, labelled = read(content(annotation))
    assert labelled == [0, 1] and len(boxes) == 1
    found = dict(
        corners=corners_of(boxes)[0].round(3).tolist(),
        class_id=boxes['class_id'][0],
        track_id=boxes['track_id'][0],
        ignored=is_ignored(boxes)[0],
        score=boxes['class_confidence'][0],
    )
    assert found == PLAIN | expected


@both_routes
@pytest.mark.parametrize(('stated', 'expected'), [([0, 1], [1, 2]), ([1, 2], [1, 2]), ([0, 0], [0, 0])])
def test_a_track_0_is_a_track_unless_it_is_twice_in_a_frame(read, stated, expected):
    boxes, _ = read(content(*(dict(bbox=[9 * n, 2, 9, 9], instance_id=each) for n, each in enumerate(stated))))
    assert boxes['track_id'].tolist() == expected


@both_routes
@pytest.mark.parametrize('shape', [dict(bbox=[3, 4, 0, 9]), dict(segmentation=dict(size=[96, 128], counts='abc'))])
def test_a_picture_with_only_a_shape_that_gives_no_box_is_no_background(read, shape):
    with pytest.warns(DataWarning, match='no box|flat'):
        boxes, labelled = read(content(shape, dict(BBOX, image_id=1)))
    assert (len(boxes), labelled) == (1, [1])


@both_routes
@pytest.mark.parametrize('spelling', ['labelled', 'labeled'])
def test_an_unlabelled_picture_has_no_boxes(read, spelling):
    assert read(content(dict(BBOX, image_id=1), **{spelling: False}))[1] == [1]
    with pytest.raises(InputError, match=r'train\.json.*image 0 has boxes, but "labelled": false'):
        read(content(BBOX, **{spelling: False}))


@both_routes
@pytest.mark.parametrize(
    ('file', 'message'),
    [
        (content(BBOX, id=1), 'Two pictures have the id 1'),
        (content(dict(BBOX, category_id=9)), 'image 0 and category 9'),
        (content(dict(bbox=[1, 2, None, 3, 4])), 'image 0 has the bbox'),
        (content(dict(BBOX, iscrowd='maybe')), "iscrowd is 'maybe'"),
    ],
)
def test_a_fault_gets_the_same_message(read, file, message):
    with pytest.raises(InputError, match=rf'train\.json.*{message}'):
        read(file)


def test_a_box_takes_and_gives_both_names_of_its_track_and_its_flag():
    box = Box(5, (0, 0, 9, 9), 'car', track=3, ignore=True)
    assert (box.track_id, box.ignored) == (box.track, box.ignore) == (3, True)
    assert box._replace(track=4, ignore=False) == Box(5, (0, 0, 9, 9), 'car', track_id=4)
