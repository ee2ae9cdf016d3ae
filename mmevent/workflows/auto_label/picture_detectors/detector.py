"""What a teacher needs of a picture detector, and the choices that all of them share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmevent.events.events import Size

LEAST_SCORE = 0.01


class Found(NamedTuple):
    """The boxes in one picture, in its pixels. ``labels`` are positions in the user's classes."""

    corners: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


class Trust(NamedTuple):
    """What a kind of detector's scores mean: a box under ``doubtful`` is noise, and one from ``sure`` on is a label."""

    doubtful: float
    sure: float


class PictureDetector(Protocol):
    """A loaded detector that answers in the user's classes."""

    trust: Trust
    batch_size: int

    def describe(self) -> dict[str, Any]:
        """Say which model this is, with all that decides its boxes, as plain data."""

    def detect(self, pictures: Sequence[np.ndarray], wanted_side: int | None = None) -> list[Found]:
        """Find the objects in BGR pictures that all have one size.

        A detector that takes any size brings their shorter side to ``wanted_side``, unless the user has set a size.
        """


def with_shorter_side(size: Size, shorter_side: float) -> Size:
    """A size of the same shape, whose shorter side has this many pixels."""
    scale = shorter_side / min(size)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def default_size(picture: Size, wanted_side: int, shorter_limit: int, longer_limit: float) -> Size:
    """The size at which a detector is shown a picture, if it was trained on any size within these limits."""
    return with_shorter_side(picture, min(wanted_side, shorter_limit, longer_limit * min(picture) / max(picture)))


def chosen_only(corners: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Found:
    """Keep the boxes of the user's classes, which have a label from 0, without those that score next to nothing."""
    is_kept = (labels >= 0) & ~(scores < LEAST_SCORE)  # The cleaner reports scores that are not finite.
    return Found(corners[is_kept].astype(np.float32), scores[is_kept].astype(np.float32), labels[is_kept])
