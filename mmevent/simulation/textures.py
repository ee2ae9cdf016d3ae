"""Generated textures and cut-outs, with the edges, flat parts and fine grain that real scenes have."""

import string
from functools import lru_cache

import cv2
import numpy as np

from mmevent.utils.seeds import derive_seed

SIDE = 160
TEXTURES = 1000
CUT_OUTS = 300
_CHARACTERS = list(string.ascii_letters + string.digits)


def _clouds(rng: np.random.Generator, finest: int, roughness: float) -> np.ndarray:
    """Add up noise of several sizes. With a ``roughness`` of 1, the fine sizes are as strong as the coarse ones."""
    total = np.zeros((SIDE, SIDE), np.float32)
    cells = 3
    strength = 1.0
    while cells * finest <= SIDE:
        noise = rng.standard_normal((cells, cells), np.float32)
        total += strength * cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
        cells *= 2
        strength *= roughness
    return (total - total.mean()) / total.std()


def _draw_shape(canvas: np.ndarray, rng: np.random.Generator, radius: float, grey: int) -> None:
    centre = rng.uniform(0, SIDE, 2)
    angle = rng.uniform(0, 180)
    if rng.random() < 0.5:  # Much of what people build is upright.
        angle = 90.0 * rng.integers(2)
    box = (tuple(centre), (2 * radius, 2 * radius * rng.uniform(0.15, 1)), angle)
    kind = rng.random()
    if kind < 0.35:
        cv2.ellipse(canvas, box, grey, -1, cv2.LINE_AA)
    elif kind < 0.65:
        cv2.fillPoly(canvas, [cv2.boxPoints(box).astype(np.int32)], grey, cv2.LINE_AA)
    else:
        corners = (centre + rng.normal(0, radius, (rng.integers(3, 6), 2))).astype(np.int32)
        if kind < 0.85:
            cv2.fillPoly(canvas, [corners], grey, cv2.LINE_AA)
        else:
            cv2.polylines(canvas, [corners], False, grey, int(rng.integers(1, 4)), cv2.LINE_AA)


def _draw_print(canvas: np.ndarray, rng: np.random.Generator) -> None:
    scale = rng.uniform(0.3, 1)
    left, top = rng.integers(0, SIDE * 3 // 4, 2).tolist()
    grey = int(rng.choice([20, 235]))
    for line in range(rng.integers(1, 5)):
        text = ''.join(rng.choice(_CHARACTERS, rng.integers(3, 12)))
        place = (left, top + round(line * 30 * scale))
        cv2.putText(canvas, text, place, cv2.FONT_HERSHEY_SIMPLEX, scale, grey, 1 + int(scale > 0.6), cv2.LINE_AA)


def _draw_stripes(canvas: np.ndarray, rng: np.random.Generator) -> None:
    start = rng.uniform(0, SIDE, 2)
    along = rng.normal(0, 30, 2)
    gap = rng.uniform(4, 16)
    across = np.array([-along[1], along[0]]) * gap / np.hypot(*along)
    grey = int(rng.integers(256))
    thickness = max(round(gap * rng.uniform(0.1, 0.5)), 1)
    for number in range(rng.integers(3, 10)):
        ends = np.array([start, start + along]) + number * across
        cv2.polylines(canvas, [ends.astype(np.int32)], False, grey, thickness, cv2.LINE_AA)


def _softened(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bend the straight edges a little, and blur them as a lens does."""
    rows, columns = np.indices((SIDE, SIDE), np.float32)
    bend = float(rng.choice([0, 1, 3]))
    columns += bend * _clouds(rng, 4, 0.6)
    rows += bend * _clouds(rng, 4, 0.6)
    bent = cv2.remap(picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return cv2.GaussianBlur(bent, (0, 0), rng.uniform(0.4, 0.8))


@lru_cache(TEXTURES)
def texture(number: int) -> np.ndarray:
    """Give a square of log brightness, with a mean of 0 and a spread of about 1."""
    rng = np.random.default_rng(derive_seed('texture', number))
    canvas = np.full((SIDE, SIDE), rng.integers(256), np.uint8)
    count = int(np.exp(rng.uniform(np.log(6), np.log(250))))
    for order in range(count):
        radius = 60 / (1 + order) ** 0.5 * rng.uniform(0.4, 1.3)
        _draw_shape(canvas, rng, radius, int(np.clip(rng.normal(128, 60), 0, 255)))
    if rng.random() < 0.3:
        _draw_print(canvas, rng)
    if rng.random() < 0.4:
        _draw_stripes(canvas, rng)
    picture = canvas.astype(np.float32) / 55
    grainy_parts = np.clip(2 * _clouds(rng, 20, 0.7) + rng.normal(0, 1.5), 0, 1)
    picture += rng.uniform(0, 0.9) * grainy_parts * _clouds(rng, 1, rng.uniform(0.7, 1.3))
    picture += rng.uniform(0, 0.3) * _clouds(rng, 1, rng.uniform(0.4, 0.8))
    return _softened(picture - picture.mean(), rng)


@lru_cache(CUT_OUTS)
def cut_out(number: int) -> np.ndarray:
    """Give a square that is 1 inside some shapes, and 0 between them."""
    rng = np.random.default_rng(derive_seed('cut-out', number))
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    cover = rng.uniform(0.12, 0.4)
    largest = rng.uniform(15, 50)
    while canvas.mean() < 255 * cover:
        _draw_shape(canvas, rng, largest * rng.uniform(0.3, 1), 255)
    return _softened(canvas.astype(np.float32) / 255, rng)
