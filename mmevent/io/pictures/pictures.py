"""The one type for the pictures of a camera's own file, a video, a list and a folder."""

import copy
import operator
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mmevent.events.events import MAX_TIME, Size, check_size
from mmevent.io.pictures.alignment import check_homography, onto_sensor
from mmevent.io.pictures.image_files import ImageFiles
from mmevent.io.pictures.source import Listing, PictureSource
from mmevent.utils.errors import InputError, check_range, naming_errors
from mmevent.utils.ledger import Ledger, Reason

OUT_OF_ORDER = Reason(
    'pictures', 'moved', 'stored out of order', advice='They are read in the order of their times. Check those.'
)
REPEATED_TIME = Reason('pictures', 'dropped', 'with the time of another', advice='The first at each time is kept.')
GUESSED_BITS = Reason(
    'bit depths', 'made up', 'for pictures that do not fill their 16 bits', advice='State it with the setting bits.'
)
TOO_BRIGHT = Reason(
    'pictures', 'cut', 'brighter than their bit depth allows', advice='State the true depth with the setting bits.'
)
UNREADABLE = Reason('pictures', 'dropped', 'that cannot be read')
OFF_SENSOR = Reason(
    'pictures',
    'made up',
    'in black, as the homography puts them wholly outside the sensor',
    advice="It must take a picture's pixels to the sensor's, and not the other way. Work it out again.",
)
_SAMPLES = 8


class _Order(NamedTuple):
    """The pictures that are kept, by rising time. ``positions`` says where the source has each."""

    positions: np.ndarray
    times: np.ndarray
    ends: np.ndarray


class Pictures:
    """Ordinary images with times. ``open_pictures`` and ``pictures_of`` make one.

    The times are found on first use, and a picture is decoded when it is read. The object can be pickled and forked.

    Args:
        name: The file or folder, for messages.
        source: The reader of its format.
        homography: The 3x3 matrix that takes a pixel of a stored picture to a pixel of the event sensor.
        size: The event sensor's (width, height). Without a homography, the pictures must have it already.
        time_offset: Microseconds that are added to every time.
        bits: How many bits are used in pictures that are stored in 16.

    Attributes:
        name: The file or folder.
        ledger: What has been dropped, moved or guessed so far.

    Example:
        >>> import cv2, tempfile
        >>> from mmevent import open_pictures
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     saved = [cv2.imwrite(f'{folder}/{k}.png', np.full((4, 6), k, np.uint8)) for k in range(3)]
        ...     pictures = open_pictures(folder, fps=25)
        ...     print(pictures.times, pictures.read(2).shape, pictures.latest_at([-1, 50_000]))
        [    0 40000 80000] (4, 6) [-1  1]
    """

    def __init__(
        self,
        name: object,
        source: PictureSource,
        *,
        homography: ArrayLike | None = None,
        size: Size | None = None,
        time_offset: int = 0,
        bits: int | None = None,
    ) -> None:
        self.name = str(name)
        self.ledger = Ledger(name)
        self._source = source
        self._sensor_size = None
        if size is not None:
            self._sensor_size = check_size(size, 'size')
        self._homography = None
        if homography is not None:
            if size is None:
                raise InputError("A homography needs the event sensor's size. Give size=(width, height) too.")
            self._homography = check_homography(homography)
        check_range('time_offset', time_offset, -MAX_TIME, MAX_TIME)
        if time_offset % 1:
            raise InputError(f'time_offset={time_offset} must be whole microseconds. Multiply seconds by 1e6.')
        self._time_offset = int(time_offset)
        if bits is not None:
            check_range('bits', bits, 8, 16)
        self._stated_bits = bits
        self._too_bright: set[int] = set()
        self._unreadable: set[int] = set()

    @cached_property
    def _order(self) -> _Order:
        with naming_errors(self.name), self.ledger.deferred():
            times, ends = self._source.exposures(self.ledger)
            self.ledger.add_total('pictures', len(times) + sum(self.ledger.counts('pictures', 'dropped').values()))
            rising, positions = np.unique(times, return_index=True)
            self.ledger.enter(OUT_OF_ORDER, int(np.count_nonzero(np.diff(times) < 0)))
            self.ledger.enter(REPEATED_TIME, len(times) - len(rising))
        return _Order(positions, rising + self._time_offset, ends[positions] + self._time_offset)

    @property
    def times(self) -> np.ndarray:
        """The middle of each exposure in microseconds, as rising int64."""
        return self._order.times

    @property
    def ends(self) -> np.ndarray:
        """When each exposure ended. Where the format does not say, these are ``times``."""
        return self._order.ends

    @property
    def size(self) -> Size:
        """The (width, height) of what ``read`` gives."""
        if self._homography is not None and self._sensor_size is not None:
            return self._sensor_size
        return self._stored_size

    @property
    def file_names(self) -> list[str]:
        """The name of each picture's file. It is empty where they are all in one file."""
        if not isinstance(self._source, ImageFiles):
            return []
        return [self._source.name_of(position) for position in self._order.positions.tolist()]

    @property
    def files(self) -> list[Path]:
        """All that is read: a video, a recording or a list, and each picture's own file."""
        own = Path(self.name)
        if not isinstance(self._source, ImageFiles) or not len(self):
            return [own]
        if own.is_file():
            return [own, *self._source.paths]
        return list(self._source.paths)

    @property
    def listing(self) -> Listing:
        """How the source counts its pictures. Labels that go by number also count those that were dropped."""
        return self._source.listing(self._order.positions)

    def __len__(self) -> int:
        return len(self.times)

    def __iter__(self) -> Iterator[np.ndarray]:
        for index in range(len(self)):
            yield self.read(index)

    def __repr__(self) -> str:
        try:
            return f'<{self.name}: {len(self):,} pictures of {self.size[0]}x{self.size[1]}>'
        except InputError:  # A debugger must be able to show a damaged file.
            return f'<{self.name}: unreadable>'

    def latest_at(self, times: ArrayLike) -> np.ndarray:
        """For each of ``times``, the index of the latest picture that was complete then, or -1 if none was."""
        # A short exposure may end before a longer one that has an earlier middle.
        earliest_end_from = np.minimum.accumulate(self.ends[::-1])[::-1]
        return np.searchsorted(earliest_end_from, np.asarray(times), 'right') - 1

    def read(self, index: int) -> np.ndarray:
        """Decode picture ``index``, as uint8: (height, width) if it is grey, and (height, width, 3) BGR if not."""
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f'{self.name} has {len(self):,} pictures, so there is none at index {index}.')
        index %= len(self)
        width, height = self._stored_size
        picture = self._stored(index)
        if picture.shape[:2] != (height, width):
            raise InputError(
                f'{self.name}: {self._source.name_of(int(self._order.positions[index]))} is '
                f'{picture.shape[1]}x{picture.shape[0]}, but the first picture is {width}x{height}. '
                'Give all pictures one size, or remove those of another.'
            )
        if picture.dtype != np.uint8:
            picture = self._in_eight_bits(picture, index)
        if self._homography is not None:
            picture = onto_sensor(picture, self._homography, self.size)
        return np.require(picture, requirements=['C', 'W'])

    def read_if_sound(self, index: int) -> np.ndarray | None:
        """Decode picture ``index`` as ``read`` does. For a damaged one, tell the ledger and give None."""
        _ = self._stored_size  # A fault of all pictures stays an error.
        if index in self._unreadable:
            return None
        try:
            return self.read(index)
        except InputError as error:
            self._unreadable.add(index)
            self.ledger.enter(UNREADABLE, detail=str(error).removeprefix(f'{self.name}: '))
            return None

    def as_labelled(self, label_size: Size | None, ledger: Ledger, assumes_stored: bool = True) -> 'Pictures':
        """Give these pictures with each photo upright or as stored, whichever has the shape of ``label_size``.

        Where that cannot tell, ``assumes_stored`` decides, and ``ledger`` is told.
        """
        if not isinstance(self._source, ImageFiles) or self._homography is not None or not len(self):
            return self
        pictures = copy.copy(self)
        pictures._source = self._source.as_labelled(label_size, ledger, assumes_stored)
        vars(pictures).pop('_stored_size', None)
        return pictures

    def _stored(self, index: int) -> np.ndarray:
        position = int(self._order.positions[index])
        with naming_errors(self.name):
            picture = self._source.read(position)
        if picture.ndim == 3:
            return picture[:, :, :3]
        return picture

    def _first_sound(self) -> np.ndarray:
        """The first picture that can be decoded, so that one damaged picture does not hide the others."""
        for index in range(len(self)):
            with suppress(InputError):
                return self._stored(index)
        return self._stored(0)

    @cached_property
    def _stored_size(self) -> Size:
        if not len(self):
            raise InputError(f'{self.name} has no pictures. Record or copy it again.')
        height, width = self._first_sound().shape[:2]
        if self._homography is None and self._sensor_size not in (None, (width, height)):
            sensor = 'x'.join(map(str, self._sensor_size or ()))
            raise InputError(
                f'{self.name} has pictures of {width}x{height}, but the event sensor is {sensor}. State the homography '
                "that takes a picture's pixels to the sensor's, in <name>_pictures.json beside the recording."
            )
        if self._homography is not None:
            covered = onto_sensor(np.ones((height, width), np.uint8), self._homography, self.size)
            if not covered.any():
                self.ledger.enter(OFF_SENSOR, len(self))
        return width, height

    @cached_property
    def _bits(self) -> int:
        """One depth for all pictures, so that their brightness can be compared and no read depends on another."""
        if self._stated_bits is not None:
            return int(self._stated_bits)
        samples = np.unique(np.linspace(0, len(self) - 1, _SAMPLES).astype(int))
        brightest = 0
        for index in samples:
            with suppress(InputError):  # Reading that picture itself gives the error.
                brightest = max(brightest, int(self._stored(index).max()))
        bits = next(bits for bits in (10, 12, 14, 16) if brightest < 2**bits)
        if bits < 16:
            self.ledger.enter(GUESSED_BITS, detail=f'Their values reach {brightest:,}, so {bits} bits are taken.')
        return bits

    def _in_eight_bits(self, picture: np.ndarray, index: int) -> np.ndarray:
        scaled = picture >> (self._bits - 8)
        if scaled.max() > 255 and index not in self._too_bright:
            self._too_bright.add(index)
            self.ledger.enter(TOO_BRIGHT)
        return np.minimum(scaled, 255).astype(np.uint8)
