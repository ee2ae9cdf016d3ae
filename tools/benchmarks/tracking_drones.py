"""Simulated drones for ``tracking.py``: small boxes that fly fast, turn and cross, and a detector's false boxes."""

import numpy as np

from mmevent import make_boxes

SENSOR = np.array([1280, 720])
TIMES = 50_000 * np.arange(1, 401)
DRONES = 8


def flights(slowest: float, fastest: float, seed: int) -> np.ndarray:
    """The labels of drones that are 8 to 20 pixels wide. The speeds are in their own widths a frame."""
    rng = np.random.default_rng(seed)
    widths = rng.uniform(8, 20, DRONES)
    sizes = np.c_[widths, widths * rng.uniform(0.6, 1, DRONES)]
    steps = widths * rng.uniform(slowest, fastest, DRONES)
    places = rng.uniform(0, SENSOR, (DRONES, 2))
    headings = rng.uniform(0, 2 * np.pi, DRONES)
    turns = np.zeros(DRONES)
    corners = []
    for _ in TIMES:
        turns = 0.9 * turns + rng.normal(0, 0.05, DRONES)
        swerves = (rng.random(DRONES) < 0.02) * rng.uniform(-np.pi / 2, np.pi / 2, DRONES)
        headings += turns + swerves
        # Near an edge, a drone steers towards the middle.
        inwards = np.arctan2(*(SENSOR / 2 - places).T[::-1])
        is_near_edge = (np.abs(places / SENSOR - 0.5) > 0.35).any(1)
        headings += is_near_edge * np.angle(np.exp(1j * (inwards - headings))).clip(-0.4, 0.4)
        places = places + steps[:, None] * np.c_[np.cos(headings), np.sin(headings)]
        corners.append(np.c_[places - sizes / 2, places + sizes / 2])
    ids = np.tile(np.arange(1, DRONES + 1), len(TIMES))
    return make_boxes(TIMES.repeat(DRONES), np.concatenate(corners), 0, track_id=ids)


def with_false_boxes(boxes: np.ndarray, per_frame: int, seed: int) -> np.ndarray:
    """Add boxes of a drone's size at random places. Half of them are strong enough to start a track."""
    rng = np.random.default_rng([seed, 1])
    count = per_frame * len(TIMES)
    places = rng.uniform(0, SENSOR, (count, 2))
    widths = rng.uniform(8, 20, count)
    sizes = np.c_[widths, widths * rng.uniform(0.6, 1, count)]
    false = make_boxes(rng.choice(TIMES, count), np.c_[places, places + sizes], 0, rng.uniform(0.1, 0.7, count))
    joined = np.concatenate([boxes, false], dtype=boxes.dtype)
    return joined[np.argsort(joined['t'], kind='stable')]
