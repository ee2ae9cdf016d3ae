"""Image files that the caller has listed, at an even rate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.io.pictures.image_files import ImageFiles
from mmevent.io.pictures.pictures import Pictures
from mmevent.io.pictures.source import even_times
from mmevent.utils.ledger import Ledger


class _GivenFiles(ImageFiles):
    def __init__(self, paths: Sequence[Path], fps: float) -> None:
        self._paths = paths
        self._fps = fps

    def _list(self, ledger: Ledger) -> tuple[Sequence[Path], np.ndarray]:
        return self._paths, even_times(len(self._paths), self._fps)


def pictures_from_files(paths: Sequence[Path], fps: float = 1) -> Pictures:
    """Give these files in this order, with picture k at k / fps seconds."""
    name = paths[0].parent
    if len(paths) == 1:
        name = paths[0]
    return Pictures(name, _GivenFiles(paths, fps))
