"""Where ``mmevent simulate`` puts the labels of videos and stills, in each format."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    export_labels,
    make_boxes,
    open_events,
    write_boxes,
)
from mmevent.io.pictures import pictures_of
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.formats.opening import SUFFIXES_OF
from mmevent.labels.frame_table import FrameTable
from tests.helpers import dataset
from tests.labels.walk import written
from tests.simulation.clips import (
    COUNT,
    SIZE,
    TIMES,
    WALK,
    assert_boxes_hold_their_events,
    boxes_beside,
    empty_times_beside,
    simulate,
    square,
    write_mot,
    write_pictures,
    write_video,
    xywh,
    yolo_row,
)

pytestmark = [pytest.mark.filterwarnings('error::mmevent.DataWarning'), pytest.mark.usefixtures('with_a_video')]


def coco(images, annotations, **more):
    return dict(
        images=images, annotations=annotations, categories=[dict(id=9, name='van'), dict(id=3, name='car')], **more
    )


def test_labels_do_not_drift_at_29_97_pictures_a_second():
    write_video('long.mkv', 30_000 / 1001, 700)
    (path,) = simulate('long.mkv', labels=write_mot('gt.txt', range(700))).paths
    np.testing.assert_allclose(boxes_beside(path)['t'], np.arange(700) * 1001e6 / 30_000, atol=30, rtol=0)
    assert_boxes_hold_their_events(path, 33_366, 699)


def test_a_stated_rate_moves_events_and_labels_alike():
    simulate(labels=write_mot('gt.txt'), fps=250)
    assert boxes_beside(WALK)['t'].tolist() == list(range(0, 48_000, 4000))
    assert_boxes_hold_their_events(WALK, 4000)


@pytest.mark.parametrize('format', SUFFIXES_OF)
def test_every_format_of_labels_lands_on_its_pictures(format):
    FrameTable('walk', SIZE, 50_000, 50_000, TIMES, video='walk.avi').write(Path('frames.json'))
    write_boxes('drawn_bbox.npy', make_boxes(TIMES, [square(number) for number in range(COUNT)], 1, track_id=4))
    suffix = dict(cvat='.xml', coco='.json', csv='.csv', metavision='.txt').get(format, '.zip')
    if format == 'label-studio':
        suffix = '.json'
    export_labels('drawn_bbox.npy', f'export{suffix}', 'frames.json', ['car', 'van'], format=format)
    simulate(labels=f'export{suffix}', classes=['car', 'van'])
    assert_boxes_hold_their_events(WALK)
    assert set(boxes_beside(WALK)['class_id']) == {1}


def test_a_box_file_keeps_its_flags_and_its_empty_frames():
    boxes = make_boxes([99_999, 150_000, 9_000_000], [square(2), square(3), square(4)], 0, ignore=[False, True, False])
    write_boxes('drawn_bbox.npy', boxes)
    written({'drawn_empty.json': dict(times=[200_000])}, '.')
    with pytest.warns(DataWarning, match='1 of 3 boxes before the first picture or after the last'):
        simulate(labels='drawn_bbox.npy')
    found = boxes_beside(WALK)
    assert found['t'].tolist() == [100_000, 150_000] and is_ignored(found).tolist() == [False, True]
    assert empty_times_beside(WALK) == [200_000]


def test_mot_that_counts_from_0():
    write_mot('gt.txt', first=0)
    with pytest.raises(InputError, match='--count-from 0'):
        simulate(labels='gt.txt')
    simulate(labels='gt.txt', count_from=0)
    assert_boxes_hold_their_events(WALK)


def test_labels_of_pictures_that_ffmpeg_numbered_from_1():
    files = {f'{number + 1:06d}.txt': yolo_row(number) for number in range(COUNT)}
    with pytest.raises(InputError, match='--count-from 1'):
        simulate(labels=written(files))
    simulate(labels='export', count_from=1)
    assert_boxes_hold_their_events(WALK)
    Path('export/000012.txt').unlink()
    with pytest.warns(DataWarning, match='taken for the second'):
        simulate(labels='export')


def test_picture_files_find_their_labels_by_name():
    write_pictures('walk', [f'shot {number + 95}.png' for number in range(COUNT)])
    files = {f'shot {number + 95}.txt': yolo_row(number) for number in range(2, 8)}
    simulate('walk', labels=written({**files, 'shot 104.txt': '', 'other.txt': yolo_row(0)}), fps=20)
    assert_boxes_hold_their_events(WALK, count=6)
    assert empty_times_beside(WALK) == [450_000]
    (recording,) = dataset('out').recordings
    assert recording.frame_times[recording.labelled].tolist() == [*TIMES[2:8], 450_000]
    with pytest.raises(InputError, match='names none of the pictures'):
        simulate('walk', labels=written({'0.txt': yolo_row(0), '1.txt': ''}, 'numbered'), fps=20)


def test_pictures_without_a_box_are_empty_unless_the_user_says_not():
    write_mot('gt.txt', [0, 3, 6, 9])
    with pytest.warns(DataWarning, match='one picture in 3'):
        simulate(labels='gt.txt')
    assert empty_times_beside(WALK) == [time for time in TIMES if time % 150_000]
    simulate(labels='gt.txt', no_empty=True)
    assert empty_times_beside(WALK) == []
    with pytest.warns(DataWarning, match='no box after picture 2 of 12'):
        simulate(labels=write_mot('gt.txt', range(3)))


def test_labels_of_a_larger_video():
    write_mot('big/gt/gt.txt', scale=2)
    with pytest.warns(DataWarning, match='outside the pictures.*--label-size'):
        simulate(labels='big/gt/gt.txt', no_empty=True)
    simulate(labels='big/gt/gt.txt', label_size=(128, 96))
    assert_boxes_hold_their_events(WALK)
    Path('big/seqinfo.ini').write_text('[Sequence]\nimWidth=128\nimHeight=96\n')
    assert_boxes_hold_their_events(simulate(out='again', labels='big/gt/gt.txt').paths[0])


def test_boxes_follow_the_size():
    write_mot('gt.txt')
    simulate(labels='gt.txt', size=(32, 24))
    assert open_events(WALK).size == (32, 24)
    assert_boxes_hold_their_events(WALK)
    with pytest.warns(DataWarning, match='32x24 would keep their shape'):
        simulate(labels='gt.txt', size=(32, 48))
    assert_boxes_hold_their_events(WALK)


@pytest.mark.parametrize('source', ['data', 'data/annotations/train.json'])
def test_coco_vid_over_picture_files(source):
    write_pictures('data/train/walk', [f'{number}.png' for number in range(COUNT)])
    images = [dict(id=k, video_id=1, frame_id=k + 1, file_name=f'walk/{k}.png') for k in reversed(range(COUNT))]
    images[0]['labelled'] = False
    boxes = [dict(image_id=k, category_id=9, bbox=xywh(k), instance_id=5, iscrowd=int(k == 4)) for k in range(10)]
    written({'annotations/train.json': coco(images, boxes, videos=[dict(id=1, name='walk')])}, 'data')
    with pytest.raises(InputError, match='Give --fps'):
        simulate(source)
    assert simulate(source, fps=20).classes == ['car', 'van']
    assert_boxes_hold_their_events(WALK, count=9)
    found = boxes_beside(WALK)
    assert set(found[['class_id', 'track_id']].tolist()) == {(1, 5)}
    assert np.flatnonzero(is_ignored(found)).tolist() == [0, 4] and empty_times_beside(WALK) == [TIMES[10]]


@pytest.mark.parametrize('given', [dict(source='a.json'), dict(labels='a.json'), dict(source='.', labels='a.json')])
def test_coco_vid_over_a_video_file(given):
    images = [dict(id=k, video_id=1, frame_id=k, file_name='any.jpg', width=128, height=96) for k in (3, 7, 8)]
    boxes = [dict(image_id=k, category_id=3, bbox=xywh(k, 2)) for k in (3, 7)]
    written({'a.json': coco(images, boxes, videos=[dict(id=1, file_name='walk.avi')])}, '.')
    simulate(**given)
    assert_boxes_hold_their_events(WALK, count=2)
    assert empty_times_beside(WALK) == [TIMES[8]]


def write_stills(root, splits):
    still = np.full((120, 160), 40, np.uint8)
    still[45:75, 60:100] = 220
    images = [dict(id=k, file_name=f'{k}.png', width=320, height=240) for k in (1, 2)]
    for split in splits:
        written(
            {
                f'annotations/instances_{split}.json': coco(
                    images, [dict(image_id=1, category_id=9, bbox=[120, 90, 80, 60])]
                )
            },
            root,
        )
        Path(root, split).mkdir()
        for image in images:
            cv2.imwrite(f'{root}/{split}/{image["file_name"]}', still)


def test_the_boxes_of_stills_move_with_them():
    write_stills('data', ['train2017', 'val2017'])
    made = simulate('data', steps=None, size=(80, 60), duration=0.5, keep_pictures=20)
    assert [path.as_posix() for path in made.paths] == [f'out/{s}/{k}_td.dat' for s in ('train', 'val') for k in '12']
    path = made.paths[0]
    boxes = boxes_beside(path)
    assert boxes['t'].tolist() == TIMES[1:11] and set(boxes['class_id']) == {1} and np.ptp(boxes['x']) > 1
    for corners, shown in zip(corners_of(boxes), list(pictures_of(path))[1:]):
        rows, columns = np.nonzero(shown > 130)
        np.testing.assert_allclose(corners, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=3)
    events = open_events(path).read()
    left, top = corners_of(boxes).min(0)[:2] - 8
    assert len(events) > 100 and events.x.min() > left and events.y.min() > top and events.t[-1] <= 500_000
    assert empty_times_beside(made.paths[1]) == TIMES[1:11]


def test_one_still_and_a_folder_of_stills_give_the_same():
    write_stills('data', ['val'])
    options = dict(labels='data/annotations/instances_val.json', steps=None, size=(40, 30), duration=0.2)
    (alone,) = simulate('data/val/1.png', 'alone', **options).paths
    among_others = simulate('data/val', **options).paths[0]
    assert alone.read_bytes() == among_others.read_bytes()
    np.testing.assert_array_equal(boxes_beside(alone), boxes_beside(among_others))
