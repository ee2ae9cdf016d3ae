"""The record that tells a model's labels from a person's, and all that reads it."""

import json
import warnings

import numpy as np
import pytest

from mmevent import DataWarning, InputError, declare_empty_frames, inspect_path, make_boxes, score_files, write_boxes
from mmevent.datasets.layouts import LabelRules, PropheseeLayout
from mmevent.labels.model_labels import (
    Labeller,
    model_labels_of,
    read_label_files,
    real_labels,
    record_file,
    write_record,
)
from tests.helpers import random_events
from tests.io import writers

WORDS = 'model-labelled by motion, looking at events'


def write_mixed(path, model=(50_000, 100_000), model_empty=(150_000,), person=(200_000,), person_empty=(250_000,)):
    times = sorted([*model, *person])
    scores = [0.9 if time in model else 1 for time in times]
    write_boxes(path, make_boxes(times, [[2, 2, 12, 12]] * len(times), 0, scores))
    declare_empty_frames(path, [*model_empty, *person_empty])
    write_record(path, Labeller('motion', 'events', ['car']), read_label_files(path), np.array([*model, *model_empty]))
    return path


def test_a_persons_frames_are_told_from_the_models(tmp_path):
    path = write_mixed(tmp_path / 'a_bbox.npy')
    assert model_labels_of(path).times.tolist() == [50_000, 100_000, 150_000]
    assert real_labels(path).boxes['t'].tolist() == [200_000]
    assert real_labels(path).empty.times.tolist() == [250_000]
    assert json.loads(record_file(path).read_text())['person_times'] == [200_000, 250_000]


def test_a_frame_that_is_drawn_anew_is_a_persons_and_one_that_a_program_moved_is_not(tmp_path):
    path = write_mixed(tmp_path / 'a_bbox.npy')
    boxes = np.load(path)
    boxes['x'][:2] += 1
    boxes['class_confidence'][0] = 1
    write_boxes(path, boxes)
    assert real_labels(path).boxes['t'].tolist() == [50_000, 200_000]


def test_a_record_of_other_labels_is_named_and_not_believed(tmp_path):
    path = write_mixed(tmp_path / 'a_bbox.npy', model_empty=(), person_empty=())
    write_boxes(path, make_boxes(50_000, [[1, 1, 9, 9]], 0))
    with pytest.warns(DataWarning, match='is of other labels'):
        assert len(real_labels(path).boxes) == 1


@pytest.mark.parametrize(('text', 'message'), [('{"version": 2}', 'Upgrade'), ('{"vers', 'cannot be read')])
def test_a_record_that_cannot_be_read_is_refused(tmp_path, text, message):
    path = write_mixed(tmp_path / 'a_bbox.npy')
    record_file(path).write_text(text)
    with pytest.raises(InputError, match=message):
        real_labels(path)


def recording_of(folder, **options):
    events = random_events(2000)
    events.t = np.linspace(0, 1_000_000, 2000).astype(np.int64)
    writers.dat(folder / 'a_td.dat', events)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', DataWarning)
        return next(PropheseeLayout(**options).recordings(folder, '', LabelRules()))


def test_the_layouts_options_for_a_persons_files_leave_a_models_alone(tmp_path):
    write_mixed(tmp_path / 'a_bbox.npy')
    recording = recording_of(tmp_path, label_time_unit='ms', all_frames_labelled=True)
    assert recording.frame_times[recording.labelled].tolist() == [50_000, 100_000, 150_000, 200_000, 250_000]
    assert recording.frame_times[recording.labelled_by_model].tolist() == [50_000, 100_000, 150_000]
    split = inspect_path(tmp_path)['splits']['']
    assert (split['labels'], split['model_labelled_frames']) == (WORDS, 3)


def test_thinning_to_the_frames_keeps_a_persons_labels(tmp_path):
    person = [260_000, 530_000, 710_000]
    model = [time for time in range(20_000, 1_000_000, 25_000) if time not in person]
    write_mixed(tmp_path / 'a_bbox.npy', model, (), person, ())
    recording = recording_of(tmp_path, frame_period=100_000)
    assert recording.frame_times[recording.labelled & ~recording.labelled_by_model].tolist() == person


def test_score_warns_once_and_names_the_labeller(tmp_path):
    for name in 'ab':
        write_mixed(tmp_path / f'{name}_bbox.npy')
    with pytest.warns(DataWarning) as caught:
        result = score_files(tmp_path, tmp_path, 'coco')
    assert [WORDS in str(warning.message) for warning in caught] == [True]
    assert result.provenance == dict(labels=WORDS)
