"""One of our detectors as a teacher."""

import numpy as np
import pytest

from mmevent import Events, auto_label, export_model, infer_files, read_boxes, write_dat
from mmevent.events.windows import Window
from mmevent.labels.boxes import corners_of
from mmevent.labels.model_labels import model_labels_of
from mmevent.runtime.picture_input import PictureInput
from mmevent.runtime.settings import DetectionSettings, HasSettings
from mmevent.runtime.stream import FrameDetections, FrameStream
from mmevent.utils.errors import InputError
from mmevent.workflows.auto_label.checkpoint_teacher import OTHER_CLASS, CheckpointTeacher
from mmevent.workflows.auto_label.sources import SourceOptions, open_source
from mmevent.workflows.auto_label.teacher import View
from mmevent.workflows.auto_label.teachers import TeacherOptions, build_teacher
from tests.helpers import PERIOD, as_rows, random_events

SIZE = (200, 30)
UNIX = 1_600_000_000_000_000


class LatestEvent(HasSettings):
    """It puts a box on each frame's latest event. Its class is the polarity, and its score counts frames."""

    def __init__(self, **settings):
        self.settings = DetectionSettings(('darker', 'brighter'), PERIOD, Window(PERIOD), **settings)

    def stream(self, size, tracker=None):
        return LatestEventStream(self, size, tracker, None)


class LatestEventStream(FrameStream):
    def _detect(self, time, state):
        events = self._buffer.load(0, np.array([time]), None).of_frame(0)[-1:]
        corners = np.c_[events.x, events.y, events.x + 1, events.y + 1].astype(np.float32)
        if self._picture is not None:
            corners[:, [0, 2]] = self._picture.pixels[0].argmax() + np.array([0, 1])
        count = (state or 0) + 1
        scores = np.full(len(events), count / 100, np.float32)
        return FrameDetections(time, corners, scores, events.p.astype(np.int64), scores), count


def moving_dot(folder, zero=0, **options):
    """A brightening dot that has moved to pixel n after n times 5 ms."""
    steps = np.arange(1, 101)
    events = Events(zero + 5000 * steps, steps, np.full(100, 7), np.ones(100))
    path = folder / 'dot.npy'
    np.save(path, np.rec.fromarrays(as_rows(events).T, names=list('txyp')))
    return open_source('dot', path, SourceOptions(sensor_size=SIZE, **options))


@pytest.mark.parametrize('zero', [0, UNIX])
def test_every_view_puts_a_moving_object_where_it_is_at_that_time(tmp_path, zero):
    source = moving_dot(tmp_path, zero)
    teacher = CheckpointTeacher(LatestEvent(), 'dot', backwards=True)
    times = teacher.times(source).tolist()
    assert times == [zero + PERIOD * number for number in range(1, 11)]
    assert len(teacher.views) == 4
    for view in teacher.views:
        seen = list(teacher.look(source, view))
        assert [each.time for each in seen] == sorted(times, reverse=view.reversed)
        for count, each in enumerate(seen, 1):
            x = (each.time - zero) // 5000
            assert each.corners.tolist() == [[x, 7, x + 1, 8]]
            assert each.labels.tolist() == [0 if view.reversed else 1]
            assert each.scores[0] == pytest.approx(count / 100)  # The pass has a memory of its own.
        resumed = list(teacher.look(source, view, done=6))
        assert [(each.time, each.scores[0]) for each in resumed] == [(each.time, each.scores[0]) for each in seen[6:]]


def test_classes_go_by_name_and_the_period_thins_the_frames(tmp_path):
    source = moving_dot(tmp_path, period=3 * PERIOD)
    teacher = CheckpointTeacher(LatestEvent(), 'dot', ['Brighter'], backwards=True)
    seen = list(teacher.look(source, View()))
    assert [(each.time // PERIOD, each.labels.tolist()) for each in seen] == [(3, [0]), (6, [0]), (9, [0])]
    assert [len(each.labels) for each in teacher.look(source, View(reversed=True))] == [0, 0, 0]
    assert source.ledger[OTHER_CLASS] == 3
    with pytest.raises(InputError, match='Choose --classes from darker, brighter'):
        CheckpointTeacher(LatestEvent(), 'dot', ['car'])
    with pytest.raises(InputError, match='multiple'):
        teacher.describe(moving_dot(tmp_path, period=70_000))
    with pytest.raises(InputError, match='--backwards is for a detector of ours'):
        build_teacher('motion', TeacherOptions(['car'], backwards=True))


def test_pictures_are_mirrored_with_the_events(tmp_path):
    import cv2

    picture = np.zeros(SIZE[::-1], np.uint8)
    picture[:, 33] = 255
    (tmp_path / 'pictures').mkdir()
    for number in range(5):
        cv2.imwrite(str(tmp_path / f'pictures/{number}.png'), picture)
    source = moving_dot(tmp_path, pictures=tmp_path / 'pictures', fps=10)
    detector = LatestEvent(picture_input=PictureInput())
    teacher = CheckpointTeacher(detector, 'dot')
    assert teacher.describe(source)['looks_at'] == 'events and pictures'
    for view in (View(), View(mirrored=True)):
        assert {each.corners[0, 0] for each in teacher.look(source, view)} == {33}
    with pytest.raises(InputError, match='cannot run backwards'):
        CheckpointTeacher(detector, 'dot', backwards=True)


def test_files_are_opened_in_the_model_s_unit_unless_the_user_gives_one(tmp_path):
    events = random_events(500, SIZE, 1, 500)
    np.save(tmp_path / 'walk.npy', np.rec.fromarrays(as_rows(events).T, names=list('txyp')))
    teacher = CheckpointTeacher(LatestEvent(time_unit='ms'), 'dot')
    for unit, frames in [(None, 10), ('us', 1)]:
        with pytest.warns(UserWarning, match='sure of no object'):
            made = auto_label(
                tmp_path / 'walk.npy', tmp_path / f'{unit}', teacher=teacher, sensor_size=SIZE, time_unit=unit
            )
        assert len(model_labels_of(made.paths['walk']).times) == frames


@pytest.mark.parametrize('suffix', ['.pth', pytest.param('.onnx', marks=pytest.mark.slow)])
def test_the_plain_pass_gives_the_boxes_of_infer(trained, tmp_path, mmevent, suffix):
    model = trained / 'model.pth'
    if suffix == '.onnx':
        export_model(model, tmp_path / 'model.onnx')
        model = tmp_path / 'model.onnx'
    whole = open_source('walk', trained / 'data/test/simulated_000_td.dat', SourceOptions()).events
    path = tmp_path / 'data/walk_td.dat'
    write_dat(path, whole.read(0, 12 * PERIOD), whole.size)
    (inferred,) = infer_files(model, path, tmp_path / 'inferred', no_video=True)
    expected = read_boxes(inferred.paths[0])
    teacher = build_teacher(str(model), TeacherOptions())
    seen = list(teacher.look(open_source('walk', path, SourceOptions()), View()))
    assert len(expected)
    np.testing.assert_array_equal([each.time for each in seen for _ in each.scores], expected['t'])
    np.testing.assert_array_equal(np.concatenate([each.scores for each in seen]), expected['class_confidence'])
    np.testing.assert_array_equal(np.concatenate([each.labels for each in seen]), expected['class_id'])
    np.testing.assert_allclose(np.concatenate([each.corners for each in seen]), corners_of(expected), atol=1e-4)

    out = tmp_path / 'labels'
    flags = ['--classes', 'ball', 'box', '--backwards', '--cleaning', 'drop_below=0.01']
    mmevent('labels', 'auto', path, '--teacher', model, *flags, '--out', out)
    labels = read_boxes(out / 'walk_bbox.npy')
    best = expected[expected['class_confidence'].argmax()]
    found = labels[(labels['t'] == best['t']) & (abs(labels['x'] - best['x']) < 4)]
    assert 1 - best['class_id'] in found['class_id']
    assert model_labels_of(out / 'walk_bbox.npy').labeller.teacher == model.name
