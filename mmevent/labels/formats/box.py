"""One box of a labelling tool's file."""

from typing import Any, NamedTuple

from mmevent.labels.formats.outlines import Corners

_OTHER_NAMES = dict(track='track_id', ignore='ignored')


class _Fields(NamedTuple):
    time: int
    corners: Corners
    label: str | int
    track_id: int = 0
    ignored: bool = False
    score: float = 1.0


class Box(_Fields):
    """A box in the sensor's pixels, at a time in microseconds.

    Attributes:
        label: The class's name, or its number from 0 in a file without names.
        track_id: 0 for a box that belongs to no track. It may also be called ``track``.
        ignored: Whether the box is neither an object to find nor background. It may also be called ``ignore``.
    """

    __slots__ = ()

    def __new__(cls, *values: Any, **named: Any) -> 'Box':
        return super().__new__(cls, *values, **_by_field(named))

    def _replace(self, **named: Any) -> 'Box':
        return super()._replace(**_by_field(named))

    @property
    def track(self) -> int:
        return self.track_id

    @property
    def ignore(self) -> bool:
        return self.ignored

    @property
    def xywh(self) -> list[float]:
        """The top-left corner and the size, rounded for writing."""
        left, top, right, bottom = self.corners
        return [round(value, 4) for value in (left, top, right - left, bottom - top)]


def _by_field(named: dict[str, Any]) -> dict[str, Any]:
    return {_OTHER_NAMES.get(name, name): value for name, value in named.items()}
