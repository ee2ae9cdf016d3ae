"""The random path of a camera over a still picture. It needs only the picture's size, and not its pixels."""

import math
from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.utils.errors import InputError, check_range
from mmevent.utils.seeds import derive_seed
from mmevent.utils.typecheck import conform

_SHORTEST_MOVE = 100_000
SMALLEST_SIDE = 2
"""A box is not visible with fewer pixels than this across."""
_SAMPLED_PHASES = np.linspace(0, 1, 65)
"""Where a move is sampled to measure its length."""


@dataclass(frozen=True)
class MotionSettings:
    """How a camera moves over a still picture. A pair is the range from which a value is drawn.

    Args:
        speed: The mean speed of a move, in sensor pixels a second, at the corner of the view that moves most.
        zoom: The magnification. At 1 the view is as large as fits into the picture, so it has little room to move.
        turn: The largest tilt to either side, in degrees.
        move: Microseconds that one move lasts. A move that runs out of room ends sooner.
        pause: Microseconds that one pause lasts.
        pause_chance: The chance that a pause follows a move.
        min_visible: A box is visible while this share of it is in view, or while it fills this share of the view.

    Example:
        >>> restless = MotionSettings(speed=(100, 300), pause_chance=0)
    """

    speed: tuple[float, float] = (20.0, 150.0)
    zoom: tuple[float, float] = (1.0, 1.5)
    turn: float = 4.0
    move: tuple[int, int] = (300_000, 1_200_000)
    pause: tuple[int, int] = (100_000, 500_000)
    pause_chance: float = 0.5
    min_visible: float = 0.25

    def __post_init__(self) -> None:
        self._check_pair('speed', 0.1, 10_000)
        self._check_pair('zoom', 1, 20)
        self._check_pair('move', 1_000, 10**9)
        self._check_pair('pause', 1_000, 10**9)
        for name, highest in dict(turn=45, pause_chance=1, min_visible=1).items():
            check_range(name, conform(name, getattr(self, name), float), 0, highest)
        if self.zoom[1] == 1:
            raise InputError(f'zoom={self.zoom!r} leaves the view no room to move. Let it reach above 1.')

    def _check_pair(self, name: str, lowest: float, highest: float) -> None:
        pair = getattr(self, name)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f'{name}={pair!r} must be a pair: (lowest, highest).')
        for value in pair:
            check_range(name, conform(name, value, float), lowest, highest)
        if pair[0] > pair[1]:
            raise InputError(f'{name}={pair!r} must have its lower value first.')
        object.__setattr__(self, name, tuple(pair))


@dataclass(frozen=True)
class _Leg:
    """A move along a Bezier curve through four poses, or a pause, whose poses are all the same.

    A pose is the view's centre in the picture, the picture pixels to a sensor pixel, and the tilt in radians.
    """

    start: int
    stop: int
    poses: np.ndarray
    step_times: np.ndarray

    def pose_at(self, time: int) -> np.ndarray:
        phase = (time - self.start) / (self.stop - self.start)
        return _along(self.poses, np.array([phase]))[0]


def _along(poses: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Give the poses at these shares of a move's time. The move starts and ends gently."""
    done = phases * phases * (3 - 2 * phases)
    left = 1 - done
    weights = np.stack([3 * left * left * done, 3 * left * done * done, done**3], axis=1)
    return poses[0] + weights @ (poses[1:] - poses[0])  # In this form a pause has no rounding errors.


def cut_to_view(corners: np.ndarray, size: Size, min_visible: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut (N, 4) boxes to a view, and tell whether each is visible by the rule of ``MotionSettings``."""
    shown = corners.clip(0, size * 2)
    sides = shown[:, 2:] - shown[:, :2]
    whole_area = np.minimum((corners[:, 2:] - corners[:, :2]).prod(axis=1), math.prod(size))
    is_enough = sides.prod(axis=1) >= min_visible * whole_area
    return shown.astype(np.float32), is_enough & (sides.min(axis=1) >= SMALLEST_SIDE)


class CameraPath:
    """A view of ``size`` that shifts, zooms, tilts and pauses, for ever, and never looks past the picture's edge.

    The poses at which the view fits form a convex set. So a Bezier curve between such poses stays inside too.

    Attributes:
        start: When the camera began to move, which is a little before time 0.
        widest_scale: The picture's pixels to one of the view's, at a zoom of 1.
    """

    def __init__(self, picture_size: Size, size: Size, seed: int, settings: MotionSettings | None = None) -> None:
        self.settings = settings or MotionSettings()
        self.size = check_size(size)
        self._picture_half = np.array(picture_size) / 2
        self._half = np.array(self.size) / 2
        self._corners = (self._half[0] * np.array([-1, 1, 1, -1])) + 1j * (self._half[1] * np.array([-1, -1, 1, 1]))
        self._turn = math.radians(self.settings.turn)
        self._reach = self._half + self._half[::-1] * math.sin(self._turn)
        self.widest_scale = float((self._picture_half / self._reach).min())
        self._rng = np.random.default_rng(derive_seed('camera path', seed))

        first = self._move(0, self._draw_poses(1)[0])
        # Time 0 lies within the first move, or the first frame would show nothing.
        lead = round(first.stop * self._rng.uniform(0.15, 0.4))
        self.start = -lead
        self._legs = [_Leg(-lead, first.stop - lead, first.poses, first.step_times - lead)]
        self._stops = [self._legs[0].stop]

    def to_picture(self, time: int) -> np.ndarray:
        """Give the 2x3 map from the view to the picture. A pixel's corner, not its centre, has whole coordinates."""
        x, y, scale, angle = self._legs[self._leg_number(time)].pose_at(time)
        cos = scale * math.cos(angle)
        sin = scale * math.sin(angle)
        linear = np.array([[cos, -sin], [sin, cos]])
        return np.column_stack([linear, np.array([x, y]) - linear @ self._half])

    def boxes_at(self, corners: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        """Give the picture's (N, 4) boxes as the view shows them, cut to its edges, and whether each is visible."""
        matrix = self.to_picture(time)
        to_view = np.linalg.inv(matrix[:, :2])
        centres = ((corners[:, :2] + corners[:, 2:]) / 2 - matrix[:, 2]) @ to_view.T
        # An object seldom fills its box's corners. The box around the tilted ellipse within stays tight.
        halves = np.sqrt(((corners[:, 2:] - corners[:, :2]) / 2) ** 2 @ (to_view**2).T)
        return cut_to_view(np.hstack([centres - halves, centres + halves]), self.size, self.settings.min_visible)

    def step_times(self, start: int, stop: int) -> np.ndarray:
        """Give ``start``, ``stop`` and times between them, such that nothing moves over about a pixel a step."""
        legs = self._legs_between(start, stop)
        times = np.concatenate([leg.step_times for leg in legs])
        return np.unique([start, *times[(times > start) & (times < stop)], stop]).astype(np.int64)

    def _legs_between(self, start: int, stop: int) -> list[_Leg]:
        check_range('stop', stop, start)
        last = self._leg_number(stop)
        return self._legs[self._leg_number(start) : last + 1]

    def _leg_number(self, time: int) -> int:
        """Find the leg that holds ``time``. Legs are always drawn in order, so earlier calls change nothing."""
        check_range('time', time, self.start)
        while self._stops[-1] <= time:
            self._extend()
        return bisect_right(self._stops, time)

    def _extend(self) -> None:
        """Add a move, and perhaps a pause before it."""
        start = self._stops[-1]
        pose = _along(self._legs[-1].poses, np.ones(1))[0]
        if self._rng.random() < self.settings.pause_chance:
            stop = start + round(self._rng.uniform(*self.settings.pause))
            self._legs.append(_Leg(start, stop, np.tile(pose, (4, 1)), np.array([stop])))
            self._stops.append(stop)
        self._legs.append(self._move(self._stops[-1], pose))
        self._stops.append(self._legs[-1].stop)

    def _draw_poses(self, count: int) -> np.ndarray:
        scales = self.widest_scale / self._rng.uniform(*self.settings.zoom, count)
        room = self._picture_half - scales[:, None] * self._reach
        centres = self._picture_half + room * self._rng.uniform(-1, 1, (count, 2))
        return np.column_stack([centres, scales, self._rng.uniform(-self._turn, self._turn, count)])

    def _move(self, start: int, pose: np.ndarray) -> _Leg:
        speed = math.exp(self._rng.uniform(*np.log(self.settings.speed))) / 1e6
        duration = self._rng.uniform(*self.settings.move)
        poses = np.vstack([pose, self._draw_poses(3)])
        length = self._distances(poses)[-1]
        if length > speed * duration:
            poses = pose + (poses - pose) * (speed * duration / length)
        distances = self._distances(poses)
        duration = round(min(duration, max(distances[-1] / speed, _SHORTEST_MOVE)))
        marks = np.linspace(0, distances[-1], math.ceil(distances[-1]) + 1)[1:-1]
        offsets = np.rint(np.interp(marks, distances, _SAMPLED_PHASES) * duration).astype(np.int64)
        return _Leg(start, start + duration, poses, start + np.append(offsets, duration))

    def _distances(self, poses: np.ndarray) -> np.ndarray:
        """Measure how many sensor pixels the fastest corner has covered at each sampled phase of a move."""
        x, y, scale, angle = _along(poses, _SAMPLED_PHASES).T
        corners = (x + 1j * y)[:, None] + (scale * np.exp(1j * angle))[:, None] * self._corners
        steps = np.abs(np.diff(corners, axis=0)).max(axis=1) / scale[1:]
        return np.concatenate([[0], np.cumsum(steps)])
