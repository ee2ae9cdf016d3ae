"""Pictures that are each an image file."""

import copy
import io
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmevent.events.events import Size
from mmevent.io.pictures.orientation import labelled_as_stored
from mmevent.io.pictures.source import Exposures, Listing, PictureSource
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import note_input

IMAGE_SUFFIXES = ('.bmp', '.jp2', '.jpeg', '.jpg', '.pbm', '.pgm', '.png', '.pnm', '.ppm', '.tif', '.tiff', '.webp')
_JPEG_START = b'\xff\xd8'
_JPEG_END = b'\xff\xd9'
AS_STORED = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
"""Keep grey and 16 bits, and turn a photo upright by its EXIF entry."""


def _is_cut_off_jpeg(data: bytes) -> bool:
    """Some versions of OpenCV fill in the missing part. Pillow refuses it, and allows what phones append to a photo."""
    if not data.startswith(_JPEG_START) or data.endswith(_JPEG_END):
        return False
    try:
        Image.open(io.BytesIO(data)).load()
    except OSError:
        return True
    return False


def decode_image(data: bytes, name: object, flags: int = AS_STORED) -> np.ndarray:
    """Decode the bytes of an image file. Unlike ``cv2.imread``, this refuses a JPEG that is cut off."""
    image = None
    with suppress(cv2.error):
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None or _is_cut_off_jpeg(data):
        raise InputError(f'{name} is truncated or not an image. Copy it again.')
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f'{name} has pixels of the type {image.dtype}. Save it with 8 or 16 bits.')
    return image


def read_image(path: Path, flags: int = AS_STORED, remedy: str = 'Check the path, or copy it again.') -> np.ndarray:
    """Decode an image file. ``remedy`` is the advice for one that is missing."""
    if not path.is_file():
        raise MissingInputError(f'{path} does not exist. {remedy}')
    return decode_image(path.read_bytes(), path, flags)


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    parts: list[str | int] = list(re.split(r'([0-9]+)', path.stem.casefold()))
    parts[1::2] = [int(digits) for digits in parts[1::2]]
    return parts, path.name


def images_in(folder: Path) -> list[Path]:
    """The image files of a folder in natural order, in which 2.png comes before 10.png. Hidden files are left out."""
    paths = [path for path in folder.glob('[!.]*') if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(paths, key=_natural_key)


class ImageFiles(PictureSource):
    """Image files with times. A subclass finds both when it is first asked for its ``exposures``."""

    _paths: Sequence[Path] = ()
    _unturned: frozenset[Path] = frozenset()

    @abstractmethod
    def _list(self, ledger: Ledger) -> tuple[Sequence[Path], np.ndarray]:
        """Give the files and their times."""

    def exposures(self, ledger: Ledger) -> Exposures:
        self._paths, times = self._list(ledger)
        for path in self._paths:
            note_input(path)  # A result may be written before the last of these is read.
        return Exposures(times, times)

    def read(self, position: int) -> np.ndarray:
        path = self._paths[position]
        if path in self._unturned:
            return read_image(path, AS_STORED | cv2.IMREAD_IGNORE_ORIENTATION)
        return read_image(path)

    def as_labelled(self, label_size: Size | None, ledger: Ledger, assumes_stored: bool) -> 'ImageFiles':
        """Give a copy that does not turn the photos which were labelled on their stored pixels."""
        files = copy.copy(self)
        files._unturned = frozenset(
            path for path in self._paths if labelled_as_stored(path, label_size, ledger, assumes_stored)
        )
        return files

    @property
    def paths(self) -> Sequence[Path]:
        """The files, once ``exposures`` has found them."""
        return self._paths

    def name_of(self, position: int) -> str:
        return self._paths[position].name

    def listing(self, positions: np.ndarray) -> Listing:
        return Listing([path.name for path in self._paths], positions)
