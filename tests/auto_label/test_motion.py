"""The teacher motion, on simulated scenes and on the real samples."""

import sys
import warnings

import numpy as np
import pytest

from mmevent import Events, auto_label, read_boxes, write_dat
from mmevent.labels.boxes import corner_overlaps, corners_of
from mmevent.utils.errors import DataWarning, InputError
from mmevent.workflows.auto_label.motion.motion_teacher import MotionTeacher
from mmevent.workflows.auto_label.sources import SourceOptions, open_source
from mmevent.workflows.auto_label.teacher import View
from tests.helpers import run
from tools.benchmarks.auto_labels_road import tally_labels, true_cars

SIZE = (240, 180)
DURATION = 1_200_000
MOVING_CAMERA = 'at which the camera seems to move'


class Scene:
    """Simulated events of boxes that move steadily. Places are in pixels of a 240x180 sensor, times ``zoom``."""

    def __init__(self, size=SIZE, duration=DURATION):
        self.size = size
        self.zoom = size[1] / SIZE[1]
        self.duration = duration
        self.random = np.random.default_rng(0)
        self.parts = []
        self.objects = []

    def fire(self, corners, rate, speed=(0, 0), polarity=None, during=None):
        """Let each pixel of a moving box fire ``rate`` times a second, at random."""
        start, stop = during or (0, self.duration)
        near, far = np.reshape(corners, (2, 2)) * self.zoom
        count = int(rate * np.prod(far - near) * (stop - start) / 1e6)
        t = self.random.integers(start, stop, count)
        places = self.random.uniform(near, far, (count, 2)) + np.outer(t / 1e6, speed) * self.zoom
        p = self.random.integers(2, size=count)
        if polarity is not None:
            p[:] = polarity
        is_inside = ((places >= 0) & (places < self.size)).all(1)
        self.parts.append(Events(t[is_inside], *places[is_inside].astype(int).T, p[is_inside]))
        return self

    def add(self, corners, speed, rate=25):
        self.objects.append((corners, speed))
        return self.fire(corners, rate, speed)

    def add_noise(self, rate, during=None):
        return self.fire([0, 0, *np.divide(self.size, self.zoom)], rate, during=during)

    def write(self, folder):
        write_dat(folder / 'scene_td.dat', Events.concatenate(self.parts).sorted(), self.size)
        return folder / 'scene_td.dat'

    def label(self, folder, **options):
        with warnings.catch_warnings():
            warnings.simplefilter('error', DataWarning)
            return read_boxes(
                auto_label(self.write(folder), folder / 'out', teacher='motion', **options).paths['scene']
            )

    def check(self, boxes, period=50_000, least_overlap=0.7):
        """Each object has a kept box at each time, and nothing else has one."""
        kept = boxes[~boxes['ignore']]
        for time in range(period, self.duration + 1, period):
            truth = [np.add(corners, np.tile(speed, 2) * time / 1e6) for corners, speed in self.objects]
            overlaps = corner_overlaps(np.array(truth) * self.zoom, corners_of(kept[kept['t'] == time]))
            assert overlaps.shape == (len(truth), len(truth)), time
            assert overlaps.max(1).min() >= least_overlap, time


def two_objects(size=SIZE, **options):
    return Scene(size, **options).add([10, 20, 40, 40], (90, 10)).add([190, 110, 210, 160], (-70, 0))


@pytest.mark.parametrize(
    ('size', 'noise', 'period'),
    [(SIZE, 0, 50_000), (SIZE, 1, 500_000), (SIZE, 5, 50_000), ((641, 479), 0.5, 100_000), ((1280, 720), 0.2, 200_000)],
)
def test_objects_are_found_at_any_size_noise_and_period(tmp_path, size, noise, period):
    scene = two_objects(size).add_noise(noise)
    boxes = scene.label(tmp_path, period=period)
    scene.check(boxes, period, 0.6)
    assert len(set(boxes['track_id'][~boxes['ignore']])) == 2


def test_hot_pixels_a_lamp_and_a_noisy_corner_get_no_box(tmp_path):
    scene = two_objects().fire([20, 120, 50, 150], 200).fire([170, 0, 240, 70], 5)
    for x, y in scene.random.integers(0, 178, (30, 2)):
        scene.fire([x, y, x + 2, y + 1], 1000)
    scene.check(scene.label(tmp_path), least_overlap=0.6)


def test_noise_that_rises_for_a_while_gets_no_box(tmp_path):
    scene = two_objects().add_noise(4, during=(400_000, 800_000))
    scene.check(scene.label(tmp_path))


def test_a_lamp_that_is_lit_for_a_part_of_a_long_recording_gets_no_box(tmp_path):
    scene = Scene(duration=40_000_000).add([10, 20, 30, 40], (5, 0))
    scene.fire([100, 100, 115, 115], 100, during=(20_000_000, 40_000_000))
    scene.check(scene.label(tmp_path, period=2_000_000), 2_000_000, 0.5)


def test_the_two_edges_of_a_plain_object_give_one_box(tmp_path):
    scene = Scene().add_noise(0.2)
    for left, top in [(10, 20), (90, 20), (30, 100)]:
        scene.objects.append(([left, top, left + 40, top + 30], (80, 0)))
        scene.fire([left, top, left + 1, top + 30], 300, (80, 0), 0)
        scene.fire([left + 39, top, left + 40, top + 30], 300, (80, 0), 1)
    scene.check(scene.label(tmp_path))


def walkers():
    scene = Scene()
    for left in (10, 50, 90):
        scene.add([left, 20, left + 14, 60], (60, 0))
    return scene


def test_two_who_walk_together_are_split(tmp_path):
    scene = walkers().add([20, 100, 34, 140], (60, 0)).add([36, 100, 50, 140], (60, 0))
    scene.check(scene.label(tmp_path), least_overlap=0.6)


def test_the_parts_of_one_object_are_joined(tmp_path):
    scene = walkers().add([100, 120, 114, 160], (60, 0)).add([140, 100, 154, 140], (60, 0))
    scene.fire([20, 100, 34, 116], 25, (60, 0)).fire([20, 125, 34, 140], 25, (60, 0))
    scene.objects.append(([20, 100, 34, 140], (60, 0)))
    scene.check(scene.label(tmp_path))


def test_a_rare_shape_is_ignored_and_faint_motion_scores_lower(tmp_path):
    scene = walkers().fire([20, 100, 80, 150], 25, (60, 0), during=(500_000, 600_000))
    boxes = scene.fire([150, 20, 164, 60], 4, (60, 0)).label(tmp_path)
    at_once = boxes[boxes['t'] == 550_000]
    rare = at_once[at_once['y'] > 80]
    faint = at_once[at_once['x'] > 170]
    clear = at_once[(at_once['y'] < 80) & (at_once['x'] < 170)]
    assert len(rare) == 1 and 0.3 < rare['class_confidence'][0] < 0.5
    assert faint['class_confidence'].max() < 0.88 < clear['class_confidence'].min()


def test_a_moving_camera_gets_a_warning(tmp_path):
    scene = Scene(duration=300_000)
    for x, y in scene.random.uniform(0, SIZE, (80, 2)):
        scene.fire([x, y, x + 4, y + 15], 40, (-60, 0))
    with pytest.warns(DataWarning) as heard:
        auto_label(scene.write(tmp_path), tmp_path / 'out', teacher='motion')
    assert sum(MOVING_CAMERA in str(warning.message) for warning in heard) == 1


def test_near_objects_are_not_taken_for_a_moving_camera(tmp_path):
    scene = Scene(duration=300_000).add([10, 10, 90, 90], (60, 0)).add([140, 90, 220, 170], (0, -60))
    scene.check(scene.label(tmp_path))


@pytest.mark.parametrize('size', [(1, 1), (7, 3), SIZE])
def test_a_single_event_gives_no_box(tmp_path, size):
    write_dat(tmp_path / 'one_td.dat', Events([1000], [0], [0], [1]), size)
    with pytest.warns(DataWarning, match='sure of no object'):
        made = auto_label(tmp_path / 'one_td.dat', tmp_path / 'out', teacher='motion')
    assert not len(read_boxes(made.paths['one']))


def test_a_resumed_pass_sees_the_same(tmp_path):
    source = open_source('scene', walkers().add_noise(1).write(tmp_path), SourceOptions(period=70_000))
    whole = list(MotionTeacher().look(source, View()))
    np.testing.assert_equal(list(MotionTeacher().look(source, View(), 9)), whole[9:])
    assert [sighting.time for sighting in whole] == list(range(70_000, DURATION, 70_000))


def test_several_classes_are_refused(tmp_path):
    with pytest.raises(InputError, match='cannot tell car from person'):
        auto_label(walkers().write(tmp_path), tmp_path / 'out', teacher='motion', classes=['car', 'person'])


@pytest.mark.slow
def test_the_cars_on_the_real_road_are_found_without_torch_or_a_warning(shared, tmp_path):
    road = shared / 'samples/road'
    program = (
        'import sys; sys.modules.update(torch=None, mmengine=None); from mmevent.cli import main; sys.exit(main())'
    )
    words = ['labels', 'auto', road / 'road.aedat4', '--teacher', 'motion', '--classes', 'car', '--out', tmp_path]
    assert 'warning' not in run([sys.executable, '-c', program, *map(str, words)]).lower()
    counts = tally_labels(tmp_path / 'road_bbox.npy', true_cars(road))
    assert counts.found >= 0.85 * 147
    assert counts.other_kept + counts.ignored <= 35


@pytest.mark.parametrize('name', ['dat/gen1_street_td.dat', 'mug/events.h5', 'pedro/numpy/val/frame0000009.npy'])
def test_real_moving_cameras_get_a_warning(shared, name):
    size = {'dat': None, 'mug': (240, 180), 'pedro': (346, 260)}[name.split('/')[0]]
    source = open_source('sample', shared / 'samples' / name, SourceOptions(200_000, size))
    with pytest.warns(DataWarning, match=MOVING_CAMERA):
        list(MotionTeacher().look(source, View()))
