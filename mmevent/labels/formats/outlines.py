"""The boxes around the shapes that labelling tools draw."""

import math
from collections.abc import Iterable, Sequence
from itertools import product

from mmevent.utils.errors import InputError

Corners = tuple[float, float, float, float]
NO_BOX: Corners = (math.nan, math.nan, math.nan, math.nan)
"""The corners of a shape that gives no box."""


def enclosing(points: Iterable[Sequence[float]]) -> Corners:
    """Give the corners of the smallest box that holds these points."""
    xs, ys = zip(*points)
    return min(xs), min(ys), max(xs), max(ys)


def rotated(corners: Corners, degrees: float, pivot: tuple[float, float] | None = None) -> Corners:
    """The box around one that is turned clockwise, about ``pivot`` or else about its centre."""
    if pivot is None:
        pivot = (corners[0] + corners[2]) / 2, (corners[1] + corners[3]) / 2
    # As complex numbers, points turn by a multiplication.
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    centre = complex(*pivot)
    points = [(complex(x, y) - centre) * turn + centre for x, y in product(corners[::2], corners[1::2])]
    return enclosing((point.real, point.imag) for point in points)


def around_points(points: Sequence[Sequence[float]]) -> Corners:
    """The box around points, or ``NO_BOX`` if it would have no area."""
    if not points:
        return NO_BOX
    left, top, right, bottom = enclosing(points)
    if left == right or top == bottom:
        return NO_BOX
    return left, top, right, bottom


def around_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Corners:
    """The box around an ellipse that is turned about its centre, which is at ``x`` and ``y``."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    across = math.hypot(radius_x * cos, radius_y * sin)
    down = math.hypot(radius_x * sin, radius_y * cos)
    return around_points([(x - across, y - down), (x + across, y + down)])


def _around_spans(spans: Iterable[tuple[int, int]], width: int) -> Corners:
    """The box around spans of pixels, each given by its first and last pixel, which are counted row by row."""
    if width < 1:
        raise InputError('A mask has no width. Export the labels again.')
    points = []
    for first, last in spans:
        top, left = divmod(first, width)
        bottom, right = divmod(last, width)
        if top != bottom:
            left = 0
            right = width - 1
        points += [(left, top), (right + 1, bottom + 1)]
    return around_points(points)


def around_runs(runs: Iterable[int], width: int) -> Corners:
    """The box around a mask, given row by row as the lengths of its runs. The first run is outside the mask."""
    spans = []
    position = 0
    for number, length in enumerate(runs):
        if number % 2 and length:
            spans.append((position, position + length - 1))
        position += length
    return _around_spans(spans, width)


class _Bits:
    """Reads numbers of any width in bits from bytes, the highest bit first."""

    def __init__(self, data: Sequence[int]) -> None:
        self._digits = ''.join(f'{byte:08b}' for byte in bytes(list(data)))
        self._position = 0

    def take(self, count: int) -> int:
        start = self._position
        self._position += count
        if self._position > len(self._digits):
            raise InputError('A brush stroke is cut short. Export the labels again.')
        return int(self._digits[start : self._position], 2)


def around_brush(packed: Sequence[int], width: int) -> Corners:
    """The box around a brush stroke of Label Studio, which packs the four channels of a picture into runs of bits."""
    bits = _Bits(packed)
    total = bits.take(32)
    value_bits = bits.take(5) + 1
    length_bits = [bits.take(4) + 1 for _ in range(4)]
    spans = []
    position = 0
    while position < total:
        is_repeated = bits.take(1)
        length = bits.take(length_bits[bits.take(2)]) + 1
        pieces = [length] if is_repeated else [1] * length
        for piece in pieces:
            # A pixel is painted if its last channel, the opacity, is set.
            first = position // 4
            last = (position + piece) // 4 - 1
            if bits.take(value_bits) and first <= last:
                spans.append((first, last))
            position += piece
    return _around_spans(spans, width)
