"""The simulated sensor: its events against the model's own arithmetic, and its settings."""

import doctest
import importlib
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmevent import Events, InputError
from mmevent.simulation import Sensor, SensorSettings
from tests.helpers import ROOT, named_examples
from tests.simulation.scenes import CLEAN, columns, counts, pan

SIZE = (80, 50)


def watch(settings, timed_pictures, seed=0, **options):
    sensor = Sensor(settings, timed_pictures[0][1].shape[::-1], seed, **options)
    return Events.concatenate([sensor.see(grey, time) for time, grey in timed_pictures])


def flat(greys, period, size=SIZE):
    return [(index * period, np.full(size[::-1], grey, np.uint8)) for index, grey in enumerate(greys)]


@st.composite
def films(draw):
    shape = draw(st.tuples(st.integers(2, 8), st.integers(1, 5), st.integers(1, 20)))
    greys = draw(arrays(np.uint8, shape) | arrays(np.float32, shape, elements=st.floats(0, 255, width=32)))
    gaps = draw(arrays(np.int64, shape[0], elements=st.integers(1, 20) | st.integers(1, 10**7)))
    times = draw(st.sampled_from([0, -(10**6), 1_589_163_147_365_215])) + np.cumsum(gaps)
    return list(zip(times.tolist(), greys))


@given(films(), st.floats(0.02, 1), st.floats(0.02, 1), st.floats(0.1, 100))
def test_without_noise_each_pixels_events_add_up_to_its_change_in_brightness(film, on, off, offset):
    size = film[0][1].shape[::-1]
    sensor = Sensor(CLEAN.changed(on_threshold=on, off_threshold=off, log_offset=offset), size)
    previous, first = film[0]
    assert not len(sensor.see(first, previous))
    told = np.zeros(first.shape)
    for time, grey in film[1:]:
        events = sensor.see(grey, time)
        assert events.is_sorted() and ((previous < events.t) & (events.t <= time)).all()
        falls, rises = counts(events, size)
        told += on * rises - off * falls
        untold = np.log(grey.astype(float) + offset) - np.log(first.astype(float) + offset) - told
        assert (-off - 1e-4 < untold).all() and (untold < on + 1e-4).all()
        previous = time


def test_each_event_comes_where_the_line_between_two_pictures_crosses_its_threshold():
    first, second = np.random.default_rng(0).integers(256, size=(2, 50, 80), dtype=np.uint8)
    events = watch(CLEAN.changed(on_threshold=0.05, off_threshold=0.07), [(1000, first), (101_000, second)])
    assert len(events) > 40_000 and len(np.unique(events.t)) > 30_000
    events = events[np.lexsort((events.t, events.x, events.y))]
    pixels = events.y * 80 + events.x
    number = np.arange(len(events)) - np.searchsorted(pixels, pixels) + 1
    change = (np.log(second + 8.0) - np.log(first + 8.0))[events.y, events.x]
    assert ((change > 0) == events.p).all()
    crossing = 1000 + 100_000 * number * np.where(events.p, 0.05, 0.07) / np.abs(change)
    np.testing.assert_allclose(events.t, crossing + 0.5, atol=2, rtol=0)


def test_the_refractory_period_puts_events_off_and_loses_none():
    film = flat([10, 250, *[250] * 20], 1000, (1, 1))
    events = watch(CLEAN.changed(refractory_period=700), film)
    assert len(events) == len(watch(CLEAN, film)) == 10
    assert np.diff(events.t).tolist() == [700] * 9


def test_noise_keeps_the_refractory_period_too():
    settings = SensorSettings(refractory_period=3000, shot_noise_rate=100, hot_pixel_share=0.1, hot_pixel_rate=1000)
    events = watch(settings, pan((20, 10), range(0, 40, 2), 5000))
    events = events[np.lexsort((events.t, events.x, events.y))]
    is_same_pixel = (np.diff(events.x) == 0) & (np.diff(events.y) == 0)
    assert np.diff(events.t)[is_same_pixel].min() == 3000


def test_mismatch_is_fixed_for_each_pixel_and_has_the_given_spread():
    events = watch(CLEAN.changed(mismatch=0.03), flat([20, 250], 10**6))
    events = events[np.lexsort((events.t, events.x, events.y))]
    firsts = np.unique(events.y * SIZE[0] + events.x, return_index=True)[1]
    thresholds = events.t[firsts] / 1e6 * np.log(258 / 28)
    assert thresholds.mean() == pytest.approx(0.25, abs=0.002) and thresholds.std() == pytest.approx(0.03, rel=0.05)
    np.testing.assert_allclose(events.t[firsts + 1], 2 * events.t[firsts], atol=3)


def test_the_leak_gives_on_events_at_its_rate():
    events = watch(CLEAN.changed(leak_rate=2), flat([100] * 41, 500_000))
    assert events.p.all() and len(events) / 4000 / 20 == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(('grey', 'rate'), [(0, 8), (255, 2)])
@pytest.mark.parametrize('pictures', [2, 501])
def test_shot_noise_is_a_poisson_process_that_falls_with_brightness(grey, rate, pictures):
    events = watch(CLEAN.changed(shot_noise_rate=8), flat([grey] * pictures, 10**6 // (pictures - 1)))
    totals = counts(events, SIZE).sum(axis=0)
    assert totals.mean() == pytest.approx(rate, rel=0.04) and totals.var() == pytest.approx(rate, rel=0.1)
    assert events.p.mean() == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(np.histogram(events.t, 4, (0, 10**6))[0], len(events) / 4, rtol=0.08)


def test_a_shot_empties_its_pixel():
    """So a slow ramp, which shots interrupt all the time, never reaches a threshold."""
    ramp = watch(CLEAN.changed(shot_noise_rate=300), flat([20, 250], 10**6, (10, 10)))
    assert (
        abs(2 * int(ramp.p.sum()) - len(ramp))
        < 3 * np.sqrt(len(ramp))
        < len(watch(CLEAN, flat([20, 250], 1, (10, 10))))
    )


def test_hot_pixels_have_their_share_and_rate_and_one_polarity_each():
    found = counts(watch(CLEAN.changed(hot_pixel_share=0.05, hot_pixel_rate=100), flat([100] * 3, 500_000)), SIZE)
    assert np.count_nonzero(found) == np.count_nonzero(found.sum(axis=0)) == 200
    assert found.sum() / 200 == pytest.approx(100, rel=0.06) and found[0].any() and found[1].any()


def test_without_a_quiet_start_a_small_change_fires_its_share_of_the_pixels_at_once():
    film = flat([100, 110], 1000)
    assert not len(watch(CLEAN, film))
    assert len(watch(CLEAN, film, quiet_start=False)) / 4000 == pytest.approx(np.log(118 / 108) / 0.5, rel=0.1)


def test_the_seed_decides_the_events_and_the_type_of_the_pictures_does_not():
    noisy = SensorSettings.load('noisy')
    film = pan(SIZE, range(6))
    expected = columns(watch(noisy, film, 1))
    for kind in (np.uint8, np.float32, np.float64, np.int64):
        same = [(time, np.asfortranarray(grey, kind)) for time, grey in film]
        np.testing.assert_array_equal(columns(watch(noisy, same, 1)), expected)
    assert not np.array_equal(columns(watch(noisy, film, 2)), expected)


@pytest.mark.parametrize(
    ('grey', 'time', 'message'),
    [
        (np.zeros((3, 2)), 20, r'3x2, and needs grey pictures of shape \(2, 3\), not \(3, 2\)'),
        (np.full((2, 3), np.nan), 20, 'from 0 to 255'),
        (np.full((2, 3), -9), 20, 'from 0 to 255'),
        (np.full((2, 3), 1023, np.uint16), 20, 'from 0 to 255'),
        (np.zeros((2, 3)), 10, 'must rise'),
        (np.zeros((2, 3)), 10.04, 'whole microseconds'),
        (np.zeros((2, 3)), 10**12, 'many hours apart'),
    ],
)
def test_a_bad_picture_is_refused_and_leaves_the_sensor_as_it_was(grey, time, message):
    sensor = Sensor(CLEAN, (3, 2))
    sensor.see(np.full((2, 3), 50), 10)
    with pytest.raises(InputError, match=message):
        sensor.see(grey, time)
    assert len(sensor.see(np.full((2, 3), 150), 20)) == 24


def test_settings_come_back_from_their_file(tmp_path):
    settings = SensorSettings.draw(np.random.default_rng(0), log_offset=np.float32(5))
    settings.save(tmp_path / 'sensor.json')
    assert SensorSettings.load(tmp_path / 'sensor.json') == settings
    assert json.loads((tmp_path / 'sensor.json').read_text())['version'] == 1
    (tmp_path / 'own.json').write_text('{"on_threshold": 0.4}\r\n', encoding='utf-8-sig')
    assert SensorSettings.load(str(tmp_path / 'own.json')) == SensorSettings(on_threshold=0.4)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (None, 'nor one of the presets default, clean, noisy'),
        ('{"version": 2}', 'Upgrade mmevent'),
        ('{"threshold": 0.2}', "'threshold' is not known.*on_threshold"),
        ('{"on_threshold": 0}', 'on_threshold=0 is out of range'),
        ('{"leak_rate": "1"}', 'leak_rate'),
        ('{"leak_rate": NaN}', 'leak_rate'),
        ('{"refractory_period": 0.0005}', 'whole microseconds'),
        ('[1]', 'cannot be read'),
        ('{"on_thr', 'cannot be read'),
    ],
)
def test_a_bad_file_of_settings_is_named(tmp_path, text, message):
    if text:
        (tmp_path / 'sensor.json').write_text(text)
    with pytest.raises(InputError, match=rf'sensor\.json.*{message}'):
        SensorSettings.load(tmp_path / 'sensor.json')


def test_drawn_sensors_cover_their_range():
    rng = np.random.default_rng(0)
    drawn = [SensorSettings.draw(rng, thresholds=(0.2, 0.4), noise=0) for _ in range(100)]
    means = [np.sqrt(each.on_threshold * each.off_threshold) for each in drawn]
    assert 0.2 <= min(means) < 0.21 and 0.38 < max(means) <= 0.4
    assert not any(each.leak_rate or each.shot_noise_rate or each.hot_pixel_share for each in drawn)
    with pytest.raises(InputError, match='thresholds'):
        SensorSettings.draw(rng, thresholds=(0.4, 0.2))


@pytest.mark.parametrize('name', ['sensor', 'sensor_settings', 'video_events'])
def test_the_examples_in_the_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(f'mmevent.simulation.{name}'))
    assert attempted and not failed


def test_the_manuals_example_and_its_table_of_presets(tmp_path, monkeypatch):
    page = ROOT / 'docs/reference/sensor.md'
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(named_examples(page)['sensor.py'], variables)
    assert len(variables['events']) > 1000 and SensorSettings.load('sensor.json').on_threshold == 0.3
    for name in vars(CLEAN):
        (row,) = [line for line in page.read_text().splitlines() if re.match(rf'\| [^|]*`{name}`', line)]
        for preset, cell in zip(['default', 'clean', 'noisy'], row.split('|')[3:]):
            assert not cell.strip() or float(cell) == getattr(SensorSettings.load(preset), name)
