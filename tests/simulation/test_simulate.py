"""``mmevent simulate``, on videos that the tests write: its sources, options and files."""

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
    init_config,
    open_events,
    write_boxes,
)
from mmevent.io.pictures import pictures_of
from mmevent.labels.boxes import is_ignored
from tests.helpers import assert_same_events, dataset, run
from tests.labels.walk import written
from tests.simulation.clips import (
    COUNT,
    TIMES,
    WALK,
    assert_boxes_hold_their_events,
    boxes_beside,
    picture,
    simulate,
    write_mot,
    write_pictures,
    write_video,
)

pytestmark = [pytest.mark.filterwarnings('error::mmevent.DataWarning'), pytest.mark.usefixtures('with_a_video')]


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob('[!.]*') if path.is_file())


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
