"""Fitting the sensor: to simulated recordings, whose sensor is known, and to real ones."""

import runpy

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, Events, InputError, open_events, write_dat
from mmevent.io.pictures import open_pictures
from mmevent.simulation import SensorSettings, fit_sensor
from tests.helpers import ROOT
from tests.simulation.scenes import CLEAN, events_of, pan, texture

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
SIZE = (80, 60)
PERIOD = 100_000


def half_moving(shifts):
    """The upper half of the scene pans, and the lower half is still."""
    still = texture((SIZE[0], 30), 5)
    return [(time, np.vstack([grey, still])) for time, grey in pan((SIZE[0], 30), shifts, PERIOD)]


def record(folder, film, events, size=SIZE):
    (folder / 'pictures').mkdir()
    for index, (_, grey) in enumerate(film):
        cv2.imwrite(str(folder / f'pictures/{index:03d}.png'), grey)
    write_dat(folder / 'camera_td.dat', events, size)
    return open_events(folder / 'camera_td.dat'), open_pictures(folder / 'pictures', fps=1e6 / PERIOD)


@pytest.mark.parametrize(
    'flaws',
    [
        dict(on_threshold=0.2, off_threshold=0.3, log_offset=5, leak_rate=0, shot_noise_rate=1.5, hot_pixel_share=0),
        dict(
            on_threshold=0.15, off_threshold=0.12, log_offset=40, leak_rate=3, shot_noise_rate=1, hot_pixel_share=0.01
        ),
    ],
)
def test_a_known_sensor_is_found_again(tmp_path, flaws):
    true = SensorSettings(mismatch=0.015, hot_pixel_rate=300, **flaws)
    film = half_moving(range(0, 50, 2))
    fit = fit_sensor(*record(tmp_path, film, events_of(film, true, seed=7, quiet_start=not true.leak_rate)))
    found = fit.settings
    assert found.log_offset == true.log_offset
    # In so short a recording, a strong leak depends on how the pixels began, and that shifts ON against OFF.
    tolerance = 0.2 if true.leak_rate else 0.05
    thresholds = np.array([[each.on_threshold, each.off_threshold] for each in (found, true)])
    assert thresholds[0] == pytest.approx(thresholds[1], rel=tolerance)
    assert thresholds[0].sum() == pytest.approx(thresholds[1].sum(), rel=0.06)
    assert (found.leak_rate, found.shot_noise_rate) == pytest.approx((true.leak_rate, true.shot_noise_rate), rel=0.15)
    assert found.hot_pixel_share == pytest.approx(true.hot_pixel_share, rel=0.1)
    assert not true.hot_pixel_share or found.hot_pixel_rate == pytest.approx(300, rel=0.15)
    assert fit.event_ratio == pytest.approx(1, abs=0.02) and fit.correlation > 0.9
    assert (fit.start, fit.stop, fit.picture_count) == (0, 24 * PERIOD, 25)
    assert 'Fitted on 25 pictures over 2.40 s' in fit.summary()[0]


def test_of_a_long_recording_the_busiest_stretch_is_used(tmp_path, monkeypatch):
    monkeypatch.setattr('mmevent.simulation.recorded_stretch._LONGEST_STRETCH', 8)
    film = half_moving([0] * 20 + list(range(0, 16, 2)) + [14] * 12)
    file, pictures = record(tmp_path, film, events_of(film, CLEAN.changed(shot_noise_rate=0.5)))
    fit = fit_sensor(file, pictures)
    assert fit.picture_count == 8 and 17 * PERIOD <= fit.start <= 22 * PERIOD
    fit = fit_sensor(file, pictures, 21 * PERIOD, 25 * PERIOD)
    assert (fit.start, fit.stop) == (21 * PERIOD, 25 * PERIOD)


def test_a_scene_that_is_nowhere_still_keeps_the_default_noise_and_says_so(tmp_path):
    film = pan(SIZE, range(0, 12, 2), PERIOD)
    with pytest.warns(DataWarning, match='nowhere still'):
        fit = fit_sensor(*record(tmp_path, film, events_of(film)))
    assert fit.settings.leak_rate == SensorSettings().leak_rate


def test_a_recording_that_cannot_support_a_fit_is_refused(tmp_path):
    film = half_moving(range(0, 12, 2))
    events = events_of(film)
    rng = np.random.default_rng(0)
    still = half_moving([0] * 6)
    grainy = [(time, (grey + rng.normal(0, 1.5, grey.shape)).clip(0, 255).astype(np.uint8)) for time, grey in still]
    noise = events_of(still, CLEAN.changed(shot_noise_rate=5))
    cases = [
        ('no motion in its pictures', grainy, noise, SIZE),
        ('correlate at only', film, noise, SIZE),
        ('polarity is not inverted', film, Events(events.t, events.x, events.y, 1 - events.p), SIZE),
        ('0 OFF events', film, events[events.p == 1], SIZE),
        ('0 of 6 lie among the events', film, Events(events.t + 10**7, events.x, events.y, events.p), SIZE),
        ('needs 4 pictures, but 3 of 3', film[:3], events, SIZE),
        ('has no events', film, Events.empty(), SIZE),
        ('homography', film, events, (90, 60)),
    ]
    for number, (message, pictures, recorded, size) in enumerate(cases):
        (tmp_path / str(number)).mkdir()
        file, pictures = record(tmp_path / str(number), pictures, recorded, size)
        with pytest.raises(InputError, match=message) as refusal:
            fit_sensor(file, pictures)
        assert 'camera_td.dat' in str(refusal.value)
    with pytest.raises(InputError, match='has no pictures'):
        fit_sensor(file, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ('fitted', 'measured'), [(range(59), range(59)), (range(30), range(29, 59)), (range(29, 59), range(30))]
)
def test_the_fitted_sensor_gives_the_real_events_of_a_road(shared, fitted, measured):
    measure = runpy.run_path(str(ROOT / 'tools/benchmarks/sensor_fit.py'))['measure']
    path = shared / 'samples/road/road.aedat4'
    file, pictures = open_events(path), open_pictures(path)
    fit = fit_sensor(file, pictures, pictures.times[fitted[0]], pictures.times[fitted[-1]])
    ratio, correlation = measure(file, pictures, measured, fit.settings)
    assert 0.8 < ratio < 1.25 and correlation >= 0.88
    if fitted == measured:
        assert (fit.event_ratio, fit.correlation) == pytest.approx((ratio, correlation), abs=0.015)
        assert 0.002 < fit.settings.leak_rate < 0.005 and fit.settings.shot_noise_rate < 0.001


@pytest.mark.slow
def test_the_still_top_of_the_road_is_refused(shared, tmp_path):
    path = shared / 'samples/road/road.aedat4'
    events, pictures = open_events(path).read(), open_pictures(path)
    top = events[(events.y < 60) & (events.t > pictures.times[0])]
    slowed = Events((top.t - pictures.times[0]) * 5 // 2, top.x, top.y, top.p)
    with pytest.raises(InputError, match='something moves'):
        fit_sensor(*record(tmp_path, [(0, grey[:60]) for grey in pictures], slowed, (346, 60)))
