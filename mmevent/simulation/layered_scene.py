"""A generated scene of textured sheets, which move separately in front of each other."""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from mmevent.events import Size
from mmevent.simulation.scene_events import Step
from mmevent.simulation.textures import CUT_OUTS, SIDE, TEXTURES, cut_out, texture
from mmevent.utils.seeds import derive_seed

_LEAD = 2
"""For how many frames the scene has been moving at time 0."""
_WARM_UP_FRAMES = (2, 1, 0.4, 0.15, 0)
_SPEEDS = (0.65, 5)
"""The range of a motion's usual speed, in pixels a frame."""
_PIXELS_A_STEP = 0.8
_STEPS_A_FRAME = (2, 8)
_DARKEST = 4.0
_WHITE = 255.0


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng: np.random.Generator, frames: int, columns: int) -> np.ndarray:
    """Draw smooth random curves with a spread of about 1."""
    periods = rng.uniform(8, 80, (3, 1, columns))
    phases = rng.random((3, 1, columns))
    return 0.8 * np.sin(2 * np.pi * (np.arange(frames)[:, None] / periods + phases)).sum(0)


def _motion(rng: np.random.Generator, frames: int) -> np.ndarray:
    """Draw each frame's shift in x and y, its turn and its zoom."""
    speed = _log_uniform(rng, *_SPEEDS)
    moves = _wander(rng, frames, 4) * speed * np.array([0.75, 0.6, 0.004, 0.003])
    return moves * _pace(rng, frames)


def _pace(rng: np.random.Generator, frames: int) -> np.ndarray:
    """Draw a factor on each frame's motion: 0 in a pause, and small in a frame that was cut short."""
    pace = np.ones((frames, 1))
    is_short = rng.random(frames) < 0.06
    pace[is_short] = rng.random((is_short.sum(), 1))
    for start in np.flatnonzero(rng.random(frames) < 0.008):
        pace[start : start + rng.integers(2, 14)] = 0
    return pace


class _Sheet:
    """An endless plane of one mirrored texture. One in front of another is cut out."""

    def __init__(self, rng: np.random.Generator, moves: np.ndarray, contrast: float, is_cut_out: bool) -> None:
        level = np.log(55) + 0.55 * contrast * rng.normal()
        if is_cut_out and rng.random() < 0.5:
            contrast *= 0.25  # Plain objects show only their outlines.
        brightness = np.exp(texture(int(rng.integers(TEXTURES))) * np.float32(contrast) + np.float32(level))
        self._grey = _DARKEST + (_WHITE - _DARKEST) * np.tanh(brightness / _WHITE)
        self._cover = None
        if is_cut_out:
            self._cover = cut_out(int(rng.integers(CUT_OUTS)))
        angle = np.pi / 2 * rng.integers(4) + rng.normal(0, 0.15)
        scale = _log_uniform(rng, 0.7, 1.7)
        # As complex numbers, a view shows the texture's point ``place + axis * pixel``.
        zooms = np.cumsum(moves[:, 3]).clip(-0.4, 0.4)
        self._axes = scale * np.exp(zooms + 1j * (angle + np.cumsum(moves[:, 2])))
        shifts = self._axes * (moves[:, 0] + 1j * moves[:, 1])
        self._places = complex(*rng.uniform(0, SIDE, 2)) + np.cumsum(shifts)
        self._frames = np.arange(len(moves))

    def draw(self, frame: float, size: Size, behind: np.ndarray | None) -> np.ndarray:
        axis = complex(np.interp(frame, self._frames, self._axes))
        corner = complex(np.interp(frame, self._frames, self._places)) - axis * complex(*size) / 2
        matrix = np.array([[axis.real, -axis.imag, corner.real], [axis.imag, axis.real, corner.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        grey = cv2.warpAffine(self._grey, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        if behind is None or self._cover is None:
            return grey
        cover = cv2.warpAffine(self._cover, matrix, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        return behind + cover * (grey - behind)


class LayeredScene:
    """A background and up to two sheets of objects, seen by a camera that mostly moves.

    Args:
        size: The sensor's.
        seed: Decides all that is seen.
        frames: How many frames the scene lasts.
        period: The microseconds of a frame.
    """

    def __init__(self, size: Size, seed: int, frames: int, period: int) -> None:
        self.size = size
        self._period = period
        rng = np.random.default_rng(derive_seed(seed, 'layered scene'))
        length = _LEAD + frames + 1
        camera = _motion(rng, length)
        objects = int(rng.choice(3, p=[0.3, 0.5, 0.2]))
        if objects and rng.random() < 0.12:
            camera[:] = 0
        motions = [camera]
        for _ in range(objects):
            motions.append(camera * rng.uniform(0.5, 1.3) + _motion(rng, length) * rng.uniform(0.1, 0.8))
        pace = _pace(rng, length)
        contrast = _log_uniform(rng, 0.55, 1.7)
        self._sheets = [_Sheet(rng, moves * pace, contrast, depth > 0) for depth, moves in enumerate(motions)]
        self._speeds = np.max([np.hypot(moves[:, 0], moves[:, 1]) for moves in motions], axis=0) * pace[:, 0]
        # Real pixels follow the light with a delay, and real lamps flicker.
        self._lag = period * _log_uniform(rng, 0.01, 0.3)
        self._light = np.ones(length)
        if rng.random() < 0.1:
            self._light -= rng.uniform(0, 0.2) * rng.random(length)

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        times = [start - round(frames * self._period) for frames in _WARM_UP_FRAMES]
        for begin in range(start, stop, self._period):
            speed = self._speeds.take(_LEAD + begin // self._period + 1, mode='clip')
            count = int(np.clip(np.ceil(speed / _PIXELS_A_STEP), *_STEPS_A_FRAME))
            times += [begin + self._period * step // count for step in range(1, count + 1)]
        seen = self._grey_at(times[0])
        yield times[0], seen, False
        for before, time in pairwise(times):
            share = float(1 - np.exp((before - time) / self._lag))
            seen = seen + share * (self._grey_at(time) - seen)
            yield time, seen, False

    def picture_at(self, time: int) -> np.ndarray:
        return np.rint(self._grey_at(time)).astype(np.uint8)

    def _grey_at(self, time: int) -> np.ndarray:
        frame = _LEAD + time / self._period
        grey = self._sheets[0].draw(frame, self.size, None)
        for sheet in self._sheets[1:]:
            grey = sheet.draw(frame, self.size, grey)
        return grey * float(np.interp(frame, np.arange(len(self._light)), self._light))
