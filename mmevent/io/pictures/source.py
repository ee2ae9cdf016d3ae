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


def even_times(count: int, fps: float) -> np.ndarray:
    """The times of ``count`` pictures, of which picture k is at k / fps seconds."""
    check_range('fps', fps, 0.0001, 1_000_000)
    return np.rint(np.arange(count) * (1e6 / fps)).astype(np.int64)
