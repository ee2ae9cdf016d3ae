"""Labels that count pictures stay on their own, whatever becomes of the others."""

import warnings
from pathlib import Path

import numpy as np
import pytest

from mmevent import InputError, simulate_recordings
from mmevent.datasets.layouts.simulated_coco import SimulatedCocoLayout
from mmevent.labels.boxes import corners_of
from tests.helpers import dataset
from tests.labels.walk import written
from tests.simulation.clips import (
    COUNT,
    SIZE,
    boxes_beside,
    empty_times_beside,
    square,
    write_mot,
    write_pictures,
    write_video,
    xywh,
    yolo_row,
)

WALK = 'out/walk_td.dat'
ALL = list(range(COUNT))
WITHOUT_4 = [number for number in ALL if number != 4]


@pytest.fixture(autouse=True)
def _with_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures('walk', [f'f{number + 1}.png' for number in ALL])
    write_mot('gt.txt')


def simulate(source, labels='gt.txt', **options):
    """Give the summary and the warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        warnings.simplefilter('ignore', ResourceWarning)  # Other tests' files may be collected meanwhile.
        made = simulate_recordings(source, 'out', labels=labels, sensor='clean', steps=1, find_cuts=False, **options)
    return '\n'.join([*made.summary, *(str(each.message) for each in caught)])


def write_list(ticks=ALL, numbers=ALL):
    Path('walk.txt').write_text(''.join(f'{tick / 20:.2f} walk/f{k + 1}.png\n' for tick, k in zip(ticks, numbers)))
    return 'walk.txt'


def write_track(last=COUNT - 1):
    """Write a track of CVAT whose left side is at the number of its frame."""
    keys = ''.join(f'<box frame="{k}" xtl="{k}" ytl="0" xbr="{k + 8}" ybr="9"/>' for k in (0, last))
    Path('cvat.xml').write_text(f'<annotations><track id="0" label="car">{keys}</track></annotations>')
    return dict(labels='cvat.xml', classes=['car'])


def yolo(name):
    return written({name.format(number + 1): yolo_row(number) for number in ALL})


def assert_boxes(numbers, ticks):
    boxes = boxes_beside(WALK)
    assert boxes['t'].tolist() == [50_000 * tick for tick in ticks]
    np.testing.assert_allclose(corners_of(boxes), [square(number) for number in numbers], atol=0.01)


@pytest.mark.parametrize(('name', 'count_from'), [(None, None), ('{:04d}.txt', 1), ('f{}.txt', None), ('f{}.txt', 1)])
@pytest.mark.parametrize('fault', ['missing', 'repeated time'])
def test_a_list_keeps_counting_a_picture_that_is_dropped(fault, name, count_from):
    if fault == 'missing':
        Path('walk/f5.png').unlink()
        write_list()
    else:
        write_list([0, 1, 2, 3, 3, *range(5, COUNT)])
    labels = 'gt.txt'
    if name:
        labels = yolo(name)
    said = simulate('walk.txt', labels, count_from=count_from)
    assert_boxes(WITHOUT_4, WITHOUT_4)
    assert 'Boxes dropped: 1 of pictures that are missing or dropped' in said and 'other recordings' not in said
    assert empty_times_beside(WALK) == []


def test_a_track_is_filled_in_by_the_numbers_of_its_frames():
    write_list()
    Path('walk/f5.png').unlink()
    for source, fps in (('walk.txt', None), ('walk', 20)):
        simulate(source, fps=fps, overwrite=True, **write_track())
        np.testing.assert_allclose(boxes_beside(WALK)['x'], WITHOUT_4, atol=0.01)
    with pytest.raises(InputError, match=r'are 0 to 11\. Give the labels of these pictures'):
        simulate('walk.txt', **write_track(COUNT))
    with pytest.raises(InputError, match='all of pictures that are missing'):
        simulate('walk.txt', write_mot('gt.txt', [4]))


def test_labels_with_times_need_no_numbers():
    swapped = [1, 0, *ALL[2:]]
    Path('gt.csv').write_text('t,x,y,w,h,class_id\n' + ','.join(map(str, [350_000, *xywh(7), 0])))
    simulate(write_list(swapped, swapped), 'gt.csv')
    assert_boxes([7], [7])


def test_a_list_out_of_order():
    swapped = [0, 1, 3, 2, *ALL[4:]]
    simulate(write_list(swapped))
    assert_boxes(swapped, ALL)
    with pytest.raises(InputError, match=r'either order\. Sort them by time'):
        simulate(write_list(swapped, swapped))
    simulate('walk.txt', yolo('f{}.txt'))
    assert_boxes(ALL, ALL)


def test_a_folder_with_a_gap():
    Path('walk/f5.png').unlink()
    said = simulate('walk', write_mot('gt.txt', range(10)), fps=20)
    assert_boxes(WITHOUT_4[:9], range(9))
    assert "go by the files' numbers" in said
    assert 'f6.png follows f4.png' in simulate('walk', None, fps=20)


def test_a_folder_that_begins_late():
    for number in (1, 2, 3):
        Path(f'walk/f{number}.png').unlink()
    assert 'Boxes dropped: 3 of pictures that are missing' in simulate('walk', fps=20)
    assert_boxes(ALL[3:], range(9))
    with pytest.raises(InputError, match=r'Only 1 of the 4 pictures .* put the missing files back'):
        simulate('walk', write_mot('gt.txt', range(4)), fps=20)
    with pytest.raises(InputError, match='--count-from 0 or --count-from 1'):
        simulate('walk', fps=20, **write_track())
    simulate('walk', fps=20, count_from=1, **write_track())
    np.testing.assert_allclose(boxes_beside(WALK)['x'], ALL[3:], atol=0.01)


@pytest.mark.parametrize('numbers', [range(4021, 4021 + COUNT), range(0, 5 * COUNT, 5)])
def test_labels_that_can_only_count_the_pictures_one_after_the_other(numbers):
    write_pictures('shots/walk', [f'DSC_{number}.png' for number in numbers])
    said = simulate('shots/walk', fps=20)
    assert 'so they count the pictures one after the other' in said and 'earlier times' not in said
    assert_boxes(ALL, ALL)


def test_coco_vid_over_picture_files_keeps_a_gap():
    images = [dict(id=k, video_id=1, frame_id=k, file_name=f'walk/f{k + 1}.png') for k in WITHOUT_4]
    boxes = [dict(image_id=k, category_id=1, bbox=xywh(k)) for k in WITHOUT_4]
    about = dict(categories=[dict(id=1, name='car')], videos=[dict(id=1, name='walk')])
    written({'train.json': dict(images=images, annotations=boxes, **about)}, '.')
    simulate('train.json', None, fps=20)
    assert_boxes(WITHOUT_4, WITHOUT_4)
    layout = dict(type=SimulatedCocoLayout, sensor_size=SIZE, fps=20)
    (recording,) = dataset('.', split='train', layout=layout).recordings
    assert recording.boxes['t'].tolist() == [50_000 * number for number in WITHOUT_4[1:]]


@pytest.mark.parametrize('stated', [{}, dict(framesCount=24, duration=0.6)])
@pytest.mark.parametrize('fps', [None, 10, 240])
def test_label_studio_goes_by_the_rate_of_the_video_itself(fps, stated):
    keys = [dict(frame=k, time=k / 40, x=k - 1, y=0, width=10, height=10, enabled=k == 1) for k in (1, 21)]
    result = dict(id='a', type='videorectangle', value=dict(labels=['car'], sequence=keys, **stated))
    written({'ls.json': [dict(data=dict(video='walk.avi'), annotations=[dict(result=[result])])]}, '.')
    simulate(write_video('walk.avi'), 'ls.json', classes=['car'], fps=fps)
    np.testing.assert_allclose(boxes_beside(WALK)['x'], np.arange(11) * 0.02 * SIZE[0], atol=0.01)


def test_a_number_may_follow_any_one_word():
    said = simulate(write_video('walk.avi'), yolo('out{}.txt'), count_from=1)
    assert_boxes(ALL, ALL)
    assert 'dropped' not in said
    written({'run20.txt': ''})
    with pytest.raises(InputError, match='may be of two videos'):
        simulate('walk.avi', 'export', count_from=1)
    written({'walk_3.txt': yolo_row(2)})
    simulate('walk.avi', 'export', count_from=1)
    assert_boxes([2], [2])


def test_times_in_whole_milliseconds_find_their_pictures():
    Path('gt.csv').write_text('t,x,y,w,h,class_id\n33,1,1,9,9,0\n50,1,1,9,9,0\n367,1,1,9,9,0\n')
    said = simulate(write_video('walk.avi', 30), 'gt.csv', label_time_unit='ms')
    assert boxes_beside(WALK)['t'].tolist() == [33_333, 50_000, 366_667]
    assert 'Label times moved: 2 from whole milliseconds' in said
