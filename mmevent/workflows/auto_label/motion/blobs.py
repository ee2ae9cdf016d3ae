"""Blobs: the connected places that move, each with the pixels that fired in it."""

from typing import NamedTuple

import cv2
import numpy as np

from mmevent.events.packed import kernel
from mmevent.workflows.auto_label.motion.activity import Activity

_LEAST_CELLS = 5
_TRIM = 0.01
"""This share of a blob's pixels may lie beyond each side of its box."""
_FRINGE = 0.35
"""Pixels with less than this share of their blob's mean strength are its trail or its shadow."""
_FAIR_MASS = 5.0
"""A blob of this mass has the certainty 0.5."""
_CUTS = 13
"""How many places are tried along each side."""
_FAR = 2**30
_PURE = 0.8
"""A blob may be one edge of a plain object if this share of its pixels have one polarity."""
_EDGE_TOLERANCE = 0.3
_LONGEST_BODY = 4.0
"""The two edges of a plain object are at most so many times their length apart."""
_VALLEY = 1.5
"""A blob is cut only along a line that is emptier than the fullest on each side by so many standard deviations."""


@kernel
def _profiles(pixels: np.ndarray, axis: int, start: int, stop: int) -> np.ndarray:
    """Count, in each column and in each row, those of the pixels that lie in [start, stop) along ``axis``."""
    length = 0
    for index in range(len(pixels)):
        length = max(length, pixels[index, 0] + 2, pixels[index, 1] + 2)
    profiles = np.zeros((2, length), np.int64)
    for index in range(len(pixels)):
        if start <= pixels[index, axis] < stop:
            profiles[0, pixels[index, 0]] += 1
            profiles[1, pixels[index, 1]] += 1
    return profiles


@kernel
def _fill_box(profiles: np.ndarray, corners: np.ndarray) -> None:
    """Set the corners around the pixels that were counted, without the few outermost."""
    for axis in range(2):
        count = profiles[axis].sum()
        left_out = int(_TRIM * count)
        reached = 0
        for place in range(profiles.shape[1]):
            if reached <= left_out:
                corners[axis] = place
            if reached < count - left_out:
                corners[axis + 2] = place + 1
            reached += profiles[axis, place]


@kernel
def _fill_cuts(pixels: np.ndarray, corners: np.ndarray, cuts: np.ndarray) -> int:
    """Fill a row of ``cuts`` for each thin place, as ``Blob.cuts`` describes them, and give their number."""
    count = 0
    for axis in range(2):
        start, stop = corners[axis], corners[axis + 2]
        profile = _profiles(pixels, axis, start, stop)[axis]
        smooth = np.zeros(len(profile), np.int64)
        for place in range(start, stop):
            smooth[place] = profile[place - 1] + profile[place] + profile[place + 1]
        for step in range(_CUTS):
            line = int(start + (0.2 + 0.6 * step / (_CUTS - 1)) * (stop - start))
            if line == start:
                continue
            lower_peak = min(smooth[:line].max(), smooth[line:].max())
            if smooth[line] <= lower_peak - _VALLEY * lower_peak**0.5:
                cuts[count, 0] = axis
                cuts[count, 1] = line
                _fill_box(_profiles(pixels, axis, start - _FAR, line), cuts[count, 2:6])
                _fill_box(_profiles(pixels, axis, line, stop + _FAR), cuts[count, 6:])
                count += 1
    return count


class Blob(NamedTuple):
    """Pixels that seem to belong to one object.

    Attributes:
        pixels: (N, 3) x, y, and 1 for ON or 0 for OFF.
        mass: The sum of its cells' strength beyond what they need to count as moving.
        corners: Its box, as x1, y1, x2, y2.
    """

    pixels: np.ndarray
    mass: float
    corners: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, mass: float) -> 'Blob':
        corners = np.zeros(4, np.int64)
        _fill_box(_profiles(pixels, 0, 0, _FAR), corners)
        return cls(pixels, mass, corners)

    @property
    def certainty(self) -> float:
        """How clearly something moves here, from 0 to 1."""
        return self.mass / (self.mass + _FAIR_MASS)

    def joined(self, other: 'Blob') -> 'Blob':
        return Blob.of(np.concatenate([self.pixels, other.pixels]), self.mass + other.mass)

    def cuts(self) -> np.ndarray:
        """Give a row for each line along which the blob is thin: the axis, the place, and both parts' corners."""
        cuts = np.zeros((2 * _CUTS, 10), np.int64)
        return cuts[: _fill_cuts(self.pixels, self.corners, cuts)]

    def parts(self, cut: np.ndarray) -> list['Blob']:
        """Divide the blob by one row of ``cuts``."""
        is_before = self.pixels[:, cut[0]] < cut[1]
        mass = self.mass * np.count_nonzero(is_before) / len(is_before)
        return [Blob(self.pixels[is_before], mass, cut[2:6]), Blob(self.pixels[~is_before], self.mass - mass, cut[6:])]


def find_blobs(activity: Activity, strength: np.ndarray) -> list[Blob]:
    """Give the blobs of the cells whose ``strength`` is above 1."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats((strength > 1).view(np.uint8))
    cell = activity.cell
    blobs = []
    for label, (left, top, width, height, area) in enumerate(stats.tolist()):
        if label == 0 or area < _LEAST_CELLS:
            continue
        cells = np.s_[top : top + height, left : left + width]
        inside = strength[cells] * (labels[cells] == label)
        fired = activity.fired[top * cell : (top + height) * cell, left * cell : (left + width) * cell]
        rows, columns = np.nonzero(fired)
        strengths = inside[rows // cell, columns // cell]
        if not strengths.any():
            continue
        is_core = strengths >= _FRINGE * strengths.sum() / np.count_nonzero(strengths)
        x = columns[is_core] + left * cell
        y = rows[is_core] + top * cell
        blobs.append(Blob.of(np.stack([x, y, activity.is_on[y, x]], 1), float(inside.sum() - area)))
    return _with_edges_joined(blobs)


def _with_edges_joined(blobs: list[Blob]) -> list[Blob]:
    """Join the front and the back of each plain object, which are alike, but one is all ON and the other all OFF."""
    on_shares = np.array([np.count_nonzero(blob.pixels[:, 2]) / len(blob.pixels) for blob in blobs])
    on = np.flatnonzero(on_shares >= _PURE)
    off = np.flatnonzero(on_shares <= 1 - _PURE)
    if not len(on) or not len(off):
        return blobs
    corners = np.array([blob.corners for blob in blobs])
    sides = corners[:, 2:] - corners[:, :2]
    larger = np.maximum(sides[on, None], sides[off])
    lengths = larger.max(2)
    offsets = np.abs(corners[on, None, :2] - corners[off, :2])
    is_alike = np.abs(sides[on, None] - sides[off]).max(2) <= _EDGE_TOLERANCE * lengths
    is_abreast = (offsets <= _EDGE_TOLERANCE * larger).any(2) | (offsets < larger).all(2)
    distances = offsets.max(2)
    rows, columns = np.nonzero(is_alike & is_abreast & (distances <= _LONGEST_BODY * lengths))
    nearest_first = np.argsort(distances[rows, columns], kind='stable')
    single = dict(enumerate(blobs))
    whole = []
    for first, second in zip(on[rows[nearest_first]].tolist(), off[columns[nearest_first]].tolist()):
        if first in single and second in single:
            whole.append(single.pop(first).joined(single.pop(second)))
    return [*single.values(), *whole]
