"""Telling whether a photo with an EXIF rotation was labelled on its stored pixels, or as a viewer shows it."""

import math
import struct
from contextlib import suppress
from pathlib import Path

from PIL import Image

from mmevent.events.events import Size
from mmevent.utils.ledger import Ledger, Reason

TAKEN_AS_STORED = Reason(
    'orientations',
    'made up',
    'for photos with an EXIF rotation, whose boxes are taken to be on the stored pixels',
    advice='If they were labelled as a viewer shows them, save them upright.',
)
TAKEN_AS_UPRIGHT = Reason(
    'orientations',
    'made up',
    'for photos with an EXIF rotation, whose boxes are taken to be on the upright picture',
    advice='If they were labelled on their stored pixels, remove their EXIF entries.',
)
_DAMAGE = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)
_ORIENTATION_TAG = 274
_TURNED = range(2, 9)
_ON_ITS_SIDE = range(5, 9)


def _header(path: Path) -> tuple[object, Size]:
    """The orientation and the stored size. Whatever is wrong with the file is left for its decoder to say."""
    with suppress(*_DAMAGE), Image.open(path, formats=('JPEG', 'PNG', 'WEBP')) as image:
        exif = Image.Exif()
        exif.load(image.info.get('exif', b''))  # getexif would decode a whole PNG.
        return exif.get(_ORIENTATION_TAG), image.size
    return None, (0, 0)


def _have_one_shape(first: Size, second: Size) -> bool:
    return math.isclose(first[0] * second[1], first[1] * second[0], rel_tol=0.02)


def labelled_as_stored(path: Path, label_size: Size | None, ledger: Ledger, assumes_stored: bool = True) -> bool | None:
    """Whether labels for a picture of ``label_size`` are on the stored pixels. It is None if no rotation is stated.

    Where the size cannot tell, ``assumes_stored`` decides, and ``ledger`` is told.
    """
    orientation, (width, height) = _header(path)
    if orientation not in _TURNED:
        return None
    if label_size and orientation in _ON_ITS_SIDE:
        if width != height and label_size in ((width, height), (height, width)):
            return label_size == (width, height)
        fits_stored = _have_one_shape(label_size, (width, height))
        if fits_stored != _have_one_shape(label_size, (height, width)):
            return fits_stored
    detail = f'One is {path}, where no stated size tells which way it was labelled.'
    if assumes_stored:
        ledger.enter(TAKEN_AS_STORED, detail=detail)
    else:
        ledger.enter(TAKEN_AS_UPRIGHT, detail=detail)
    return assumes_stored
