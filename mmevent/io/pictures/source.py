"""What a format of pictures offers: their times, and each picture as it is stored."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from mmevent.utils.errors import InputError, check_range
from mmevent.utils.ledger import Ledger

NONE_RECORDED = 'It has no pictures. Record it again, with the frames among the outputs.'
GIVE_RATE = '--fps on the command line, or fps= to open_pictures'


class NoTimesError(InputError):
    """Pictures that state neither their times nor their rate."""


class NoPicturesError(InputError):
    """A sound file or folder that holds no pictures."""


class Exposures(NamedTuple):
    """The middle and the end of each exposure, in microseconds and in the stored order."""

    times: np.ndarray
    ends: np.ndarray


class Listing(NamedTuple):
    """How a source counts its pictures, those that are dropped included.

    Attributes:
        names: The file of each picture that it lists. It is empty where they are all in one file.
        places: For each picture that is kept, its place among those that are listed.
        frame_rate: The rate that a video states, whichever is used in its place.
    """

    names: list[str]
    places: np.ndarray
    frame_rate: float | None = None


class PictureSource(ABC):
    """The stored pictures of one camera. Making one is cheap, and it can be pickled."""

    @abstractmethod
    def exposures(self, ledger: Ledger) -> Exposures:
        """Find the times of all pictures, and tell ``ledger`` of any that are left out."""

    @abstractmethod
    def read(self, position: int) -> np.ndarray:
        """Decode the picture at ``position`` of ``exposures``: grey, BGR or BGRA, in 8 or 16 bits."""

    def name_of(self, position: int) -> str:
        """The words that name one picture in a message."""
        return f'picture {position}'

    def listing(self, positions: np.ndarray) -> Listing:
        """Say where the source itself counts the pictures at these ``positions`` of ``exposures``."""
        return Listing([], positions)


def even_times(count: int, fps: float) -> np.ndarray:
    """The times of ``count`` pictures, of which picture k is at k / fps seconds."""
    return times_of_numbers(np.arange(count), fps)


def times_of_numbers(numbers: np.ndarray, fps: float) -> np.ndarray:
    """The times of the pictures with these ``numbers``, where picture k is at k / fps seconds."""
    check_range('fps', fps, 0.0001, 1_000_000)
    return np.rint(numbers * (1e6 / fps)).astype(np.int64)
