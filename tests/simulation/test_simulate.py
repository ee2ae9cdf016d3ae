"""``mmevent simulate``, on videos and labels that the tests write."""

import json
import os
import sys
import tracemalloc
from pathlib import Path

import cv2
import numpy as np
import pytest

from mmevent import (
    DataWarning,
    InputError,
    export_labels,
    init_config,
    make_boxes,
    open_events,
    simulate_recordings,
    write_boxes,
)
from mmevent.io.pictures import pictures_of
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.formats.opening import SUFFIXES_OF
from mmevent.labels.frame_table import FrameTable
from tests.helpers import assert_same_events, dataset, run
from tests.labels.walk import written
from tests.simulation.clips import (
    COUNT,
    SIZE,
    assert_boxes_hold_their_events,
    boxes_beside,
    empty_times_beside,
    picture,
    square,
    write_mot,
    write_pictures,
    write_video,
    xywh,
    yolo_row,
)

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
TIMES = [50_000 * number for number in range(COUNT)]
WALK = 'out/walk_td.dat'


@pytest.fixture(autouse=True)
def _with_a_video(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video('walk.avi')


def simulate(source='walk.avi', out='out', **options):
    return simulate_recordings(source, out, **{'sensor': 'clean', 'steps': 1, **options})


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob('[!.]*') if path.is_file())


def coco(images, annotations, **more):
    return dict(
        images=images, annotations=annotations, categories=[dict(id=9, name='van'), dict(id=3, name='car')], **more
    )


def test_the_command_writes_a_recording_that_init_takes(mmevent):
    write_mot('gt.txt')
    line = 'simulate walk.avi --labels gt.txt --classes car van --sensor clean --steps 1 --seed 3 --out out'
    printed = mmevent(*line.split()).out
    assert names_in('out') == ['classes.txt', 'walk_bbox.npy', 'walk_simulation.json', 'walk_td.dat']
    count = len(open_events(WALK))
    assert f'Simulated 1 recording of 64x48: {count:,} events in 0.55 s.' in printed
    assert 'Labels: 12 boxes (12 car), of which 1 are ignored.' in printed
    assert_boxes_hold_their_events(WALK)
    boxes = boxes_beside(WALK)
    assert boxes['t'].tolist() == TIMES and set(boxes['track_id']) == {7}
    assert np.flatnonzero(is_ignored(boxes)).tolist() == [0]
    record = json.loads(Path('out/walk_simulation.json').read_text())
    assert (record['version'], record['simulated'], record['seed'], record['events']) == (1, True, 3, count)
    assert record['sensor']['leak_rate'] == 0 and record['source'] == str(Path('walk.avi').absolute())
    with pytest.warns(DataWarning):  # There is one recording, and no van.
        assert "classes=['car', 'van']" in init_config('out', 'convlstm_demo', 'mine.py').text


def test_init_warns_of_lists_of_classes_that_disagree():
    write_mot('gt.txt')
    simulate(out='data/train', labels='gt.txt', classes=['car', 'van'])
    simulate(out='data/val', labels='gt.txt', classes=['van'])
    with pytest.warns(DataWarning) as caught:
        assert "classes=['class_0']" in init_config('data', 'convlstm_demo', 'mine.py').text
    assert 'one class id two names' in str(caught[0].message)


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


def test_parts_have_each_label_once_and_leave_no_gap():
    paths = simulate(labels=write_mot('gt.txt'), picture_range=(1, 10), split=0.2).paths
    assert [path.name for path in paths] == ['walk_000001_td.dat', 'walk_000005_td.dat', 'walk_000009_td.dat']
    assert [boxes_beside(path)['t'].tolist() for path in paths] == [TIMES[1:5], TIMES[5:9], TIMES[9:11]]
    assert [is_ignored(boxes_beside(path)).sum() for path in paths] == [1, 0, 0]
    for path, count in zip(paths, (3, 4, 2)):
        assert_boxes_hold_their_events(path, count=count)
    simulate(picture_range=(10, 11))
    with pytest.warns(DataWarning, match='walk_000001_td.dat is from an earlier run'):
        simulate()


def test_kept_pictures_are_found_again_and_leave_with_the_labels():
    simulate(labels=write_mot('gt.txt'), keep_pictures=5)
    pictures = pictures_of(WALK)
    assert pictures.times.tolist() == [0, 200_000, 400_000]
    np.testing.assert_array_equal(np.atleast_3d(pictures.read(1))[..., 0], picture(4))
    assert len(dataset('out').recordings) == 1
    simulate()
    assert names_in('out') == ['walk_simulation.json', 'walk_td.dat']


def test_unix_times_stay_as_the_second_clock():
    start = 1_700_000_000
    write_pictures('walk', [f'{number}.png' for number in range(COUNT)])
    Path('walk.txt').write_text(''.join(f'{start + 0.25 + k / 20:.2f} walk/{k}.png\n' for k in range(COUNT)))
    simulate('walk.txt', labels=write_mot('gt.txt'), keep_pictures=1)
    assert open_events(WALK).time_shift == -start * 10**6
    assert boxes_beside(WALK)['t'][0] == pictures_of(WALK).times[0] == 250_000
    assert_boxes_hold_their_events(WALK)
    assert dataset('out').recordings[0].source.shift == 0


def test_a_recording_gives_its_own_pictures():
    simulate(keep_pictures=20)
    (again,) = simulate(WALK, 'again').paths
    assert_same_events(open_events(again).read(), open_events(WALK).read())
    with pytest.raises(InputError, match='has no pictures'):
        simulate(again, 'third')
    with pytest.raises(InputError, match='overwrite the input'):
        simulate(WALK, overwrite=True)


def test_a_folder_of_videos_with_a_folder_of_labels():
    for name in ('a/walk.avi', 'b/walk.avi', 'run.avi'):
        write_video(f'videos/{name}')
    write_mot('labels/a/walk_gt.txt')
    write_mot('labels/run/gt/gt.txt')
    with pytest.warns(DataWarning, match='no labels for 1 of 3 videos'):
        simulate('videos', labels='labels')
    assert [name for name in names_in('out') if '_bbox' in name] == ['a/walk_bbox.npy', 'run_bbox.npy']
    assert_boxes_hold_their_events('out/a/walk_td.dat')
    assert len(open_events('out/b/walk_td.dat'))


def test_the_seed_and_the_name_decide_the_noise():
    write_video('videos/walk.avi')
    write_video('videos/another.avi')
    another, among_others = simulate('videos', 'all', sensor='noisy').paths
    assert simulate(sensor='noisy').paths[0].read_bytes() == among_others.read_bytes() != another.read_bytes()
    assert simulate(sensor='noisy', seed=1).paths[0].read_bytes() != among_others.read_bytes()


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


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(source='missing.mp4'), 'does not exist'),
        (dict(labels='missing.txt'), 'does not exist'),
        (dict(source='a.json'), 'not COCO JSON'),
        (dict(source='b.json'), "lacks 'id'"),
        (dict(labels='gt.txt'), 'frame 13, but the pictures of walk are 1 to 12'),
        (dict(classes=['car']), 'Give --labels too'),
        (dict(fps=0), '--fps'),
        (dict(fps=float('nan')), '--fps'),
        (dict(steps=0), '--steps'),
        (dict(size=(0, 4)), '--size'),
        (dict(keep_pictures=-1), '--keep-pictures'),
        (dict(picture_range=(3, 12)), 'LAST=12'),
        (dict(picture_range=(3, 3)), 'LAST=3'),
        (dict(duration=1), 'is for still pictures'),
        (dict(name='../up'), '--name'),
        (dict(sensor='loud'), 'presets'),
        (dict(like='walk.avi'), 'Give one of them'),
        (dict(like='walk.avi', sensor=None), 'has no pictures'),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message):
    written({'a.json': [1], 'b.json': dict(images=[{}])}, '.')
    write_mot('gt.txt', range(COUNT + 1))
    with pytest.raises(InputError, match=message):
        simulate(**options)
    assert not list(Path('out').glob('*'))


def test_other_results_and_corrected_labels_stay():
    simulate(labels=write_mot('gt.txt'), classes=['car'])
    with pytest.raises(InputError, match='was simulated from'):
        simulate(write_video('other/walk.avi'))
    with pytest.raises(InputError, match='has the classes car'):
        simulate(name='second', labels='gt.txt', classes=['van'])
    simulate(name='second', labels='gt.txt', classes=['car', 'van'])
    simulate(labels='gt.txt', classes=['car'])
    assert Path('out/classes.txt').read_text() == 'car\nvan\n'
    write_boxes('out/walk_bbox.npy', boxes_beside(WALK)[:3])
    with pytest.raises(InputError, match='has been changed'):
        simulate(labels='gt.txt')
    with pytest.warns(DataWarning, match='so it stays'):
        simulate()
    assert len(boxes_beside(WALK)) == 3
    simulate(labels='gt.txt', overwrite=True)
    assert len(boxes_beside(WALK)) == COUNT


def test_a_damaged_picture_leaves_the_earlier_recording_whole():
    write_pictures('walk', [f'{number}.png' for number in range(COUNT)])
    content = simulate('walk', fps=20).paths[0].read_bytes()
    Path('walk/7.png').write_bytes(b'cut')
    with pytest.raises(InputError, match=r'7\.png is truncated'):
        simulate('walk', fps=10)
    assert Path(WALK).read_bytes() == content
    assert sorted(os.listdir('out')) == ['.mmevent-written', 'walk_simulation.json', 'walk_td.dat']  # noqa: PTH208


def test_a_scene_cut_gives_events_only_on_request():
    rng = np.random.default_rng(0)
    Path('cut').mkdir()
    for number in range(2):
        cv2.imwrite(f'cut/{number}.png', cv2.resize(rng.integers(256, size=(12, 16), dtype=np.uint8), (128, 96)))
    with pytest.warns(DataWarning) as caught:
        made = simulate('cut', fps=20)
    assert made.events == 0 and 'scene cut' in ' '.join(made.summary) and 'no events' in str(caught[-1].message)
    assert simulate('cut', fps=20, find_cuts=False).events > 1000


@pytest.mark.slow
def test_a_sensor_like_a_real_one_is_saved_and_gives_the_same_again(shared, mmevent):
    road = shared / 'samples/road/road.aedat4'
    printed = mmevent('simulate', road, '--like', road, '--out', 'out').out
    assert 'correlate at 0.9' in printed and '--sensor out/sensor.json' in printed
    assert 0.8 < len(open_events('out/road_td.dat')) / len(open_events(road)) < 1.25
    mmevent('simulate', road, '--sensor', 'out/sensor.json', '--out', 'again')
    assert Path('again/road_td.dat').read_bytes() == Path('out/road_td.dat').read_bytes()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_events():
    write_video('long.avi', count=600)
    simulate()
    tracemalloc.start()
    (path,) = simulate('long.avi', size=(256, 192)).paths
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


@pytest.mark.slow
def test_it_needs_no_torch():
    blocked = 'import sys; sys.modules.update(dict.fromkeys(["torch", "mmengine", "mmcv", "mmdet"]))'
    words = ['simulate', 'walk.avi', '--labels', str(write_mot('gt.txt')), '--keep-pictures', '2', '--out', 'out']
    run([sys.executable, '-c', f'{blocked}; from mmevent.cli import main; sys.exit(main({words}))'])
    assert len(boxes_beside(WALK)) == COUNT


@pytest.mark.slow
def test_real_sources(shared):
    samples = shared / 'samples'
    made = simulate(samples / 'coco128', 'stills', steps=None, size=(64, 48), duration=0.1)
    assert len(made.paths) == 128 and len(made.classes) == 80
    simulate(samples / 'walking', 'walking', fps=20, find_cuts=False)  # Event frames can look like cuts.
    for split in ('train', 'test'):
        stated = json.loads((samples / f'walking/annotations/{split}.json').read_text())['annotations']
        assert sum(len(each.boxes) for each in dataset('walking', split).recordings) == len(stated)
    (path,) = simulate(samples / 'road/road.aedat4', keep_pictures=100).paths
    real_times = pictures_of(samples / 'road/road.aedat4').times
    np.testing.assert_array_equal(pictures_of(path).times - open_events(path).time_shift, real_times)
