"""What ``detect`` says about a model that carries pictures forward."""

import warnings

import pytest

from mmevent import DataWarning, build_model, detect
from tests.fusion_cases import fusion_config
from tests.helpers import random_events

EVENTS = random_events(500, stop=40_000)
UNSUITED = [
    ({'setup.representation': dict(type='TimeSurface')}, 'TimeSurface holds ages'),
    ({'setup.layout.window': 150_000}, 'a window of 150,000 us comes every 50,000 us'),
    ({'setup.layout.window': 20_000}, 'a window of 20,000 us comes every 50,000 us'),
    ({'setup.layout.window_events': 1000}, 'the last 1,000 events'),
    ({'model.data_preprocessor.mean': 0.5}, "preprocessor's mean"),
]


def run(options, carries=True, pictures=False):
    model = build_model(fusion_config(), {**options, 'model.backbone.carry_pictures': carries})
    detect(model, EVENTS, sensor_size=(304, 240), pictures=pictures)


@pytest.mark.parametrize(('options', 'cause'), UNSUITED)
def test_frames_that_do_not_count_each_event_once_are_told(options, cause):
    with pytest.warns(DataWarning, match=f'carry_pictures needs .*{cause}'):
        run(options)


def test_counts_and_models_that_do_not_carry_get_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        run({'model.data_preprocessor.std': 2})
        run({'setup.layout.window': 150_000}, carries=False)


def test_events_in_memory_are_told_how_to_get_pictures():
    with pytest.warns(DataWarning, match='Give some with pictures='):
        run({}, pictures=None)
