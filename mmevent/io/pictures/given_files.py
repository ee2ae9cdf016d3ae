"""Image files that the caller has listed, at an even rate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.io.pictures.image_files import ImageFiles
from mmevent.io.pictures.pictures import Pictures
from mmevent.io.pictures.source import times_of_numbers
from mmevent.utils.ledger import Ledger


class _GivenFiles(ImageFiles):
    def __init__(self, paths: Sequence[Path], times: np.ndarray) -> None:
        self._paths = paths
        self._times = times

    def _list(self, ledger: Ledger) -> tuple[Sequence[Path], np.ndarray]:
        return self._paths, self._times


def pictures_from_files(paths: Sequence[Path], fps: float = 1, *, numbers: Sequence[int] | None = None) -> Pictures:
    """Give these files in this order, with picture k at k / fps seconds. Their ``numbers`` may skip some."""
    name = paths[0].parent
    if len(paths) == 1:
        name = paths[0]
    if numbers is None:
        numbers = range(len(paths))
    return Pictures(name, _GivenFiles(paths, times_of_numbers(np.array(numbers), fps)))
