"""What a picture detector is shown, and where its boxes end up. The detector here finds red rectangles."""

import importlib.util
from itertools import product

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mmengine.runner import Runner

from mmevent import DataWarning, InputError, auto_label, load_config, open_events, read_boxes
from mmevent.apis.reconstruction import iter_reconstructions
from mmevent.labels.boxes import corners_of, is_ignored
from mmevent.labels.model_labels import read_label_files
from mmevent.workflows.auto_label.picture_detectors.class_choice import ClassChoice
from mmevent.workflows.auto_label.picture_detectors.detector import Found, Trust, default_size
from mmevent.workflows.auto_label.picture_teacher import PictureTeacher
from mmevent.workflows.auto_label.sources import SourceOptions, open_source
from mmevent.workflows.auto_label.teacher import View
from mmevent.workflows.auto_label.unseen_regions import bounds_of, unseen_regions
from tests.auto_label.picture_cases import SENSOR, picture_with, write_events, write_recording

pytestmark = pytest.mark.filterwarnings('ignore:Frames come at', 'ignore:.*kept 5 of 10 label times')
TIMES = [31_000, 118_000, 243_000, 322_000, 447_000, 529_000, 651_000, 738_000, 860_000, 941_000]
CORNERS = [(10 + 3 * step, 20, 30 + 3 * step, 50) for step in range(len(TIMES))]


class RedFinder:
    trust = Trust(0.3, 0.5)
    batch_size = 3

    def __init__(self):
        self.shown = []

    def describe(self):
        return {'teacher': 'red'}

    def detect(self, pictures, wanted_side):
        self.wanted_side = wanted_side
        self.shown += pictures
        found = []
        for picture in pictures:
            is_red = (picture[..., 2] > 147) & (picture[..., 0] < 100)
            corners = np.array([bounds_of(is_red)] if is_red.any() else [], np.float32).reshape(-1, 4)
            found.append(Found(corners, np.full(len(corners), 0.9), np.zeros(len(corners), int)))
        return found


def red_teacher(**options):
    return PictureTeacher(RedFinder(), ClassChoice.parse(['thing=red', 'other']), **options)


def label(recording, teacher=None, out=None, **options):
    made = auto_label(recording, out or recording.parent / 'labels', teacher=teacher or red_teacher(), **options)
    [labelled] = made.recordings
    return read_boxes(labelled.path), '\n'.join(labelled.summary)


@pytest.fixture
def walk(tmp_path):
    return write_recording(tmp_path / 'train', [picture_with(corners) for corners in CORNERS], TIMES)


def test_both_passes_give_one_box_at_each_pictures_own_time(walk):
    teacher = red_teacher()
    boxes, summary = label(walk, teacher)
    assert boxes['t'].tolist() == TIMES and not is_ignored(boxes).any()
    np.testing.assert_array_equal(corners_of(boxes), CORNERS)
    plain, mirrored = teacher.detector.shown[:10], teacher.detector.shown[10:]
    np.testing.assert_array_equal(np.flip(plain, 2), mirrored)
    assert 'the pictures' in summary and teacher.detector.wanted_side == 480


def test_a_period_thins_the_pictures_and_the_mirror_can_be_spared(walk):
    teacher = red_teacher(mirror=False)
    assert label(walk, teacher, period=300_000)[0]['t'].tolist() == TIMES[::3]
    assert len(teacher.detector.shown) == 4


def first_clip(recording, frame_period=50_000):
    """The recording as training sees it, without augmentation."""
    setup = dict(frame_period=frame_period, sensor_size=SENSOR, classes=('thing', 'other'), clip_length=64)
    options = {f'setup.{key}': value for key, value in setup.items()}
    loader = load_config('convlstm_demo', dict(options, data_root=str(recording.parents[1]))).train_dataloader
    loader.dataset.pipeline = [step for step in loader.dataset.pipeline if not step.type.startswith(('Clip', 'Event'))]
    loader.update(num_workers=0, persistent_workers=False)
    return next(iter(Runner.build_dataloader(loader, 0)))['data_samples'][0]


@pytest.mark.parametrize(('frame_period', 'step'), [(20_000, 1), (50_000, 1), (100_000, 1), (200_000, 2)])
def test_training_gets_the_labels_at_any_frame_period(walk, frame_period, step):
    label(walk, out=walk.parent)
    sample = first_clip(walk, frame_period)
    assert np.asarray(sample.frame_times)[sample.gt_instances.frame_inds].tolist() == TIMES[::step]
    assert np.sum(sample.labelled) == len(TIMES[::step])
    np.testing.assert_allclose(sample.gt_instances.bboxes, CORNERS[::step])


@pytest.mark.parametrize('look_at', ['pictures', 'reconstruction'])
def test_a_resumed_pass_sees_the_rest_of_the_same_pictures(walk, look_at):
    source = open_source('walk', walk, SourceOptions(period=200_000))
    whole, resumed = red_teacher(look_at=look_at), red_teacher(look_at=look_at)
    times = [sighting.time for sighting in whole.look(source, View(mirrored=True))]
    assert times == whole.times(source).tolist()
    assert [sighting.time for sighting in resumed.look(source, View(mirrored=True), done=2)] == times[2:]
    np.testing.assert_array_equal(resumed.detector.shown, whole.detector.shown[2:])


def test_without_pictures_a_reconstruction_is_shown(tmp_path):
    recording = write_events(tmp_path / 'bare_td.dat', last=200_000, size=(346, 260))
    teacher = red_teacher(mirror=False)
    with pytest.warns(DataWarning, match='sure of no object'):
        assert 'a reconstruction' in label(recording, teacher, period=100_000)[1]
    expected = list(iter_reconstructions(open_events(recording), [100_000, 200_000]))
    np.testing.assert_array_equal(np.array(teacher.detector.shown)[..., 1], expected)
    assert teacher.detector.wanted_side == 195
    with pytest.raises(InputError, match=r'bare_td\.dat has no pictures'):
        label(recording, red_teacher(look_at='pictures'))


def test_a_second_camera_is_shown_in_full_detail_and_what_it_misses_is_ignored(tmp_path):
    """It has four pixels for each of the sensor's, is mirrored, and sees only x from 16 to 80 and y from 8 on."""
    homography = [[-0.25, 0, 79.375], [0, 0.25, 7.625], [0, 0, 1]]
    pictures = [picture_with((41, 50, 102, 151), (256, 300))] * len(TIMES)
    teacher = red_teacher()
    recording = write_recording(tmp_path / 'train', pictures, TIMES, homography=homography)
    boxes, _ = label(recording, teacher, out=recording.parent)
    np.testing.assert_array_equal(teacher.detector.shown[0], pictures[0][:224, ::-1])
    np.testing.assert_allclose(corners_of(boxes[~is_ignored(boxes)]), [(54.5, 20.5, 69.75, 45.75)] * len(TIMES))
    for time, class_id in product(TIMES, (0, 1)):
        ignored = corners_of(boxes[is_ignored(boxes) & (boxes['t'] == time) & (boxes['class_id'] == class_id)])
        assert sorted(ignored.tolist()) == [[0, 0, 16, 64], [0, 0, 96, 8], [80, 0, 96, 64]]
    assert len(first_clip(recording).ignored_instances) == 6 * len(TIMES)


@given(st.floats(-45, 45), st.integers(30, 120), st.integers(30, 120), st.integers(20, 76))
def test_the_regions_cover_what_a_turned_camera_misses(angle, width, height, centre):
    outline = cv2.boxPoints(((centre, 32), (width, height), angle)).astype(np.int32)
    seen = cv2.fillConvexPoly(np.zeros(SENSOR[::-1], np.uint8), outline, 1)
    covered = np.zeros_like(seen)
    for left, top, right, bottom in unseen_regions(seen > 0).astype(int):
        covered[top:bottom, left:right] = 1
    assert not cv2.erode(1 - (seen | covered), np.ones((3, 3)), borderValue=0).any()
    assert (seen & covered).sum() <= 0.3 * seen.sum()


def test_a_homography_the_wrong_way_round_and_another_clock_are_refused(tmp_path):
    pictures = [picture_with(CORNERS[0])] * 2
    far = write_recording(tmp_path / 'a', pictures, TIMES, homography=[[1, 0, 500], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(InputError, match='wholly outside the sensor'), pytest.warns(DataWarning):
        label(far)
    with pytest.raises(InputError, match='time_offset'):
        label(write_recording(tmp_path / 'b', pictures, TIMES, time_offset=9_000_000))


def test_pictures_after_the_last_event_and_damaged_ones_stay_unlabelled(tmp_path):
    recording = write_recording(tmp_path, [picture_with(each) for each in CORNERS], TIMES, time_offset=500_000)
    (tmp_path / 'images/walk_2.png').write_bytes(b'damaged')
    with pytest.warns(DataWarning) as caught:
        boxes, _ = label(recording)
    assert (boxes['t'] - 500_000).tolist() == [31_000, 118_000, 322_000, 447_000, 529_000]
    said = ' '.join(str(each.message) for each in caught)
    assert '4 of 10 label times of pictures from before or after the events' in said
    assert '1 of 10 pictures that cannot be read' in said


@pytest.mark.slow
def test_the_labels_of_a_plain_folder_go_through_simulate(tmp_path, mmevent):
    (tmp_path / 'clip').mkdir()
    for number, corners in enumerate(CORNERS):
        cv2.imwrite(str(tmp_path / f'clip/{number:03}.png'), picture_with(corners))
    with pytest.raises(InputError, match='no events to reconstruct'):
        label(tmp_path / 'clip', red_teacher(look_at='reconstruction'), fps=10)
    label(tmp_path / 'clip', fps=10, period=200_000)
    labels = '--labels', tmp_path / 'labels/clip_bbox.npy', '--classes', 'thing', 'other'
    mmevent('simulate', tmp_path / 'clip', '--fps', 10, *labels, '--out', tmp_path / 'simulated')
    boxes = read_boxes(tmp_path / 'simulated/clip_bbox.npy')
    np.testing.assert_allclose(corners_of(boxes[boxes['t'] == 400_000]), [CORNERS[4]])
    assert not len(read_label_files(tmp_path / 'simulated/clip_bbox.npy').empty.times)


@pytest.mark.parametrize(
    ('picture', 'shown'),
    [((384, 288), (640, 480)), ((800, 600), (800, 600)), ((1440, 1080), (1067, 800)), ((100, 1000), (133, 1333))],
)
def test_small_pictures_grow_and_large_ones_shrink_to_the_detectors_limits(picture, shown):
    assert default_size(picture, max(min(picture), 480), 800, 1333) == shown


def test_classes_are_joined_and_found_in_any_spelling():
    choice = ClassChoice.parse(['Person', 'vehicle = CAR, truck,', 'traffic_light'])
    assert choice.names == ('Person', 'vehicle', 'traffic_light')
    known = ['N/A', 'truck', 'person', 'bus', 'car', 'traffic light']
    assert choice.labels_of(known, 'model').tolist() == [-1, 1, 0, -1, 1, 2]
    with pytest.raises(InputError, match=r"class 'cars'. Did you mean 'car'\? It knows: bus, car, person, traffic l"):
        ClassChoice.parse(['cars']).labels_of(known, 'model')


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--classes', 'car', 'vehicle=Car,bus'], "has 'Car' twice"),
        (['--classes', 'vehicle='], 'is not complete'),
        (['--classes', 'car,bus'], 'Put spaces between classes'),
        ([], 'Say what facebook/detr-resnet-50 should find'),
        (['--classes', 'car', '--detector-size', '5'], 'detector_size=5 is out of range'),
        (['--classes', 'car', '--config', 'convlstm_demo'], 'Leave out --config'),
        (['--teacher', 'motion', '--classes', 'car', '--look-at', 'pictures'], 'not for motion'),
        (['--teacher', 'motion', '--classes', 'vehicle=car,bus'], 'Only a picture detector joins'),
        (['--classes', 'car'], 'needs the extra "teachers": pip install'),
    ],
)
def test_mistakes_are_found_before_anything_is_fetched(walk, mmevent, monkeypatch, options, message):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, 'find_spec', lambda name: None if name == 'transformers' else find_spec(name))
    command = 'labels', 'auto', walk, '--teacher', 'facebook/detr-resnet-50', '--out', walk.parent / 'labels'
    assert message in mmevent(*command, *options, status=1).err
