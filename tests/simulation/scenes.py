"""Small scenes for the sensor's tests."""

import cv2
import numpy as np

from mmevent import Events
from mmevent.simulation import SensorSettings, simulate_events

CLEAN = SensorSettings.load('clean')


def texture(size, seed=0, grain=3.0):
    """Smooth random shapes from black to white."""
    values = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=size[::-1]), (0, 0), grain)
    return (120 + 55 * values / values.std()).clip(0, 255).astype(np.uint8)


def pan(size, shifts, period=40_000, seed=0, grain=3.0):
    """Timed pictures of a texture that has moved left by each of these numbers of pixels."""
    wide = texture((size[0] + max(shifts), size[1]), seed, grain)
    return [(index * period, wide[:, shift : shift + size[0]]) for index, shift in enumerate(shifts)]


def events_of(timed_pictures, settings=CLEAN, **options):
    return Events.concatenate(list(simulate_events(timed_pictures, settings, **options)))


def columns(events):
    return np.stack([events.t, events.x, events.y, events.p])


def counts(events, size):
    """The number of events of each pixel, as (OFF and ON, height, width)."""
    found = np.zeros((2, size[1], size[0]), int)
    np.add.at(found, (events.p, events.y, events.x), 1)
    return found
