"""Simulating a sequence of pictures: filling in by optical flow, scene cuts, and what decides the events."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count, islice

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, Events, InputError
from mmevent.io.pictures import open_pictures
from mmevent.simulation import Sensor, SensorSettings, simulate_events
from mmevent.simulation.interpolation import FlowFinder, GreyPicture, Transition
from mmevent.simulation.video_events import SCENE_CUT
from mmevent.utils.ledger import Ledger
from tests.simulation.scenes import CLEAN, columns, counts, events_of, pan, texture

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
NOISY = SensorSettings.load('noisy')


@pytest.mark.parametrize('size', [(90, 60), (131, 99), (258, 195)])
@pytest.mark.parametrize('is_turned', [False, True])
def test_flow_gives_a_slow_video_the_events_of_a_fast_one(size, is_turned):
    fast = pan(size, range(17), 10_000)
    if is_turned:
        fast = [(time, grey.T) for time, grey in fast]
        size = size[::-1]

    def miss(events):
        """The share of events that fall in another 20 ms, or on another pixel, than the fast video's."""
        wrong = 0
        for start in range(0, 160_000, 20_000):
            found, true = (
                counts(each[(each.t > start) & (each.t <= start + 20_000)], size) for each in (events, truth)
            )
            wrong += np.abs(found - true)[:, 8:-8, 8:-8].sum()
        return wrong / len(truth)

    truth = events_of(fast, steps=1)
    assert miss(events_of(fast[::8])) < 0.1
    assert miss(events_of(fast[::8], steps=8, optical_flow=False)) > 0.4


@pytest.mark.parametrize(('shift', 'steps', 'pieces'), [(0, None, [1]), (6, None, [6, 7]), (6, 3, [3]), (6, 1, [1])])
def test_the_number_of_steps_follows_the_motion_or_the_caller(shift, steps, pieces):
    assert len(list(simulate_events(pan((90, 60), [0, shift]), CLEAN, steps=steps))) in pieces


def test_there_are_no_more_steps_than_microseconds():
    assert len(list(simulate_events(pan((90, 60), [0, 6], period=2), CLEAN, steps=5))) == 2


@pytest.mark.parametrize('size', [(90, 60), (258, 195)])
def test_a_picture_in_between_lies_on_the_way_to_a_fraction_of_a_pixel(size):
    scene = texture((size[0] + 20, size[1] + 20), grain=5)

    def view(share):
        return cv2.getRectSubPix(scene, size, (size[0] / 2 + 9.5 + 6 * share, size[1] / 2 + 9.5 - 5 * share))

    transition = Transition(GreyPicture(0, view(0)), GreyPicture(1, view(1)), FlowFinder())
    for share in (0.1, 0.45, 0.7):
        assert np.abs(transition.moved(share) - view(share))[6:-6, 6:-6].mean() < 0.7


def test_a_still_background_is_not_dragged_along():
    film = []
    for index in range(4):
        grey = texture((256, 192))
        grey[80:112, 60 + 6 * index : 92 + 6 * index] = texture((32, 32), 1)
        film.append((index * 40_000, grey))
    events = events_of(film)
    assert len(events) > 1000
    assert events.y.min() >= 80 and events.y.max() < 112 and events.x.min() >= 60 and events.x.max() < 112


@pytest.mark.parametrize('size', [(1, 1), (5, 3), (300, 9), (9, 300), (700, 33), (47, 31)])
def test_filling_in_works_at_any_size_and_keeps_each_pixels_sum(size):
    greys = np.random.default_rng(0).integers(256, size=(3, size[1], size[0]), dtype=np.uint8)
    film = list(zip([0, 1000, 2000], greys))
    falls, rises = counts(events_of(film, steps=4, find_cuts=False), size)
    assert np.abs(np.log(greys[2] + 8.0) - np.log(greys[0] + 8.0) - 0.25 * (rises - falls)).max() < 0.2501
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', DataWarning)  # Some of these random pictures count as cuts.
        assert events_of(film).is_sorted()


@pytest.mark.parametrize('steps', [None, 1, 4])
def test_a_scene_cut_gives_no_events_and_is_told_to_the_ledger(steps):
    before, after = pan((128, 96), [0, 2], grain=5), pan((128, 96), [0, 2], seed=1, grain=5)
    film = [*before, *((time + 80_000, grey) for time, grey in after)]
    ledger = Ledger('film.mp4')
    with pytest.warns(DataWarning, match=r'film\.mp4: dropped 1 picture change at a scene cut.*0\.080 s'):
        events = events_of(film, steps=steps, ledger=ledger)
    assert ledger[SCENE_CUT] == 1
    assert not ((events.t > 40_000) & (events.t <= 80_000)).any()
    assert (events.t > 80_000).sum() == pytest.approx(len(events_of(after, steps=steps)), rel=0.5)
    assert len(events_of(film, steps=steps, find_cuts=False)) > 2 * len(events)


def test_noise_goes_on_through_a_cut():
    film = [(0, texture((128, 96), 0, 5)), (100_000, texture((128, 96), 1, 5))]
    with pytest.warns(DataWarning, match='scene cut'):
        events = events_of(film, CLEAN.changed(shot_noise_rate=2))
    assert len(events) == pytest.approx(128 * 96 * 0.1 * 2 * (1 - 0.75 * 120 / 255), rel=0.1)


def test_a_fast_pan_a_change_of_light_and_a_new_object_are_no_cuts():
    scene = texture((128, 96), grain=5)
    covered = scene.copy()
    covered[:60, :80] = texture((80, 60), 1, 5)
    pairs = [(scene, scene // 3), (scene, np.full_like(scene, 255)), (scene, covered)]
    pairs += [[grey for _, grey in pan((128, 96), [0, shift], grain=5)] for shift in (12, 40)]
    for first, second in pairs:
        assert len(events_of([(0, first), (40_000, second)])) > 1000


def test_threads_change_no_event():
    film = pan((400, 300), [0, 5, 7])
    before = cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)
        expected = columns(events_of(film, NOISY, seed=3))
        cv2.setNumThreads(5)
        with ThreadPoolExecutor(3) as pool:
            for events in pool.map(lambda _: events_of(film, NOISY, seed=3), range(3)):
                np.testing.assert_array_equal(columns(events), expected)
    finally:
        cv2.setNumThreads(before)


def test_how_the_pictures_arrive_changes_no_event():
    film = pan((90, 60), range(0, 21, 3))
    expected = columns(events_of(film, NOISY))

    def through_one_array():
        array = np.empty((60, 90), np.uint8)
        for time, grey in film:
            array[:] = grey
            yield np.int64(time), array

    in_colour = [(time, np.dstack([grey] * 3)) for time, grey in film]
    for pictures in (chain(film[:2], film[2:3], film[3:]), through_one_array(), in_colour):
        np.testing.assert_array_equal(columns(events_of(pictures, NOISY)), expected)
    beginning = columns(events_of(film[:4], NOISY))
    np.testing.assert_array_equal(beginning, expected[:, expected[0] <= film[3][0]])
    sensor = Sensor(NOISY, (90, 60))
    one_by_one = Events.concatenate([sensor.see(grey, time) for time, grey in film])
    np.testing.assert_array_equal(columns(one_by_one), columns(events_of(film, NOISY, steps=1)))


def test_colour_is_blue_first():
    black = np.zeros((1, 2, 3), np.uint8)
    blue_and_red = np.array([[[255, 0, 0], [0, 0, 255]]], np.uint8)
    assert counts(events_of([(0, black), (1000, blue_and_red)], steps=1), (2, 1))[1].tolist() == [[6, 9]]


def test_an_endless_video_streams_and_an_empty_one_gives_nothing():
    endless = ((index * 1000, np.full((2, 2), index % 2 * 100, np.uint8)) for index in count())
    assert all(islice(simulate_events(endless, CLEAN, steps=1), 5))
    assert not list(simulate_events([], CLEAN))


@pytest.mark.parametrize(
    ('second', 'steps', 'message'),
    [
        ((10, np.zeros((5, 6))), None, 'at 10 us is 6x5, but the first is 6x4'),
        ((0, np.zeros((4, 6))), None, 'must rise'),
        ((10, np.zeros((3, 4, 6))), None, 'A picture must be'),
        ((10, np.zeros((4, 6))), 0, 'steps=0'),
        ((10, np.zeros((4, 6))), 2.5, 'steps=2.5'),
    ],
)
def test_bad_input_is_refused(second, steps, message):
    with pytest.raises(InputError, match=message):
        events_of([(0, np.zeros((4, 6))), second], steps=steps)


@pytest.mark.slow
@pytest.mark.parametrize('name', ['pets', 'intel_cars', 'intel_people'])
def test_real_videos_have_no_cut(shared, name):
    pictures = open_pictures(shared / f'samples/video/{name}.mp4')
    assert sum(map(len, simulate_events(zip(pictures.times, pictures), CLEAN, steps=1)))
