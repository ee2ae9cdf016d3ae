"""Video files, through OpenCV."""

import math
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmevent.io.pictures.open_readers import borrowed_reader
from mmevent.io.pictures.source import GIVE_RATE, Exposures, Listing, NoTimesError, PictureSource, even_times
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.ledger import Ledger, Reason
from mmevent.utils.outputs import note_input

_BARE_STREAMS = ('.h264', '.264', '.h265', '.265', '.hevc', '.mjpeg', '.mjpg')
"""These have no container, and so no times. FFmpeg makes up 25 pictures a second for them."""
_COUNTING_CONTAINERS = ('.avi', '.m4v', '.mov', '.mp4')
VIDEO_SUFFIXES = (
    *_COUNTING_CONTAINERS,
    *('.flv', '.gif', '.m2ts', '.mkv', '.mpeg', '.mpg', '.mts', '.ogv', '.ts', '.webm', '.wmv'),
    *_BARE_STREAMS,
)
VARYING_RATE = Reason(
    'pictures',
    'moved',
    'to their own times, as the frame rate varies',
    advice=f'To space them evenly instead, state the rate: {GIVE_RATE}.',
)
CUT_OFF = Reason('pictures', 'dropped', 'where the file is cut off', advice='The pictures before the cut are read.')
NOT_SHOWN = Reason(
    'pictures',
    'dropped',
    'that it holds but a player does not show',
    advice='Trimming a video without encoding it again leaves such pictures, and so does damage.',
)
_FURTHEST_WITHOUT_SEEKING = 32


class _Packets(NamedTuple):
    """What a video's container says. ``stamps`` are rising microseconds from 0, or None if it has no usable ones."""

    length: int
    stamps: np.ndarray | None


def _open_capture(path: Path) -> cv2.VideoCapture:
    if not path.is_file():
        raise MissingInputError(f'{path} does not exist. Check the path, or copy the file again.')
    note_input(path)
    capture = cv2.VideoCapture(str(path))
    if not capture.isOpened():
        raise InputError(f'{path} is truncated, or a video that OpenCV cannot decode. Convert it.')
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # Its default differs between OpenCV's releases.
    return capture


def _states_rate(path: Path) -> bool:
    """Whether the rate that OpenCV gives is the file's own."""
    if path.suffix.lower() in _BARE_STREAMS:
        return False
    with path.open('rb') as file:
        head = file.read(4096)
    stream = head.find(b'strh8\0\0\0vids')
    if not head.startswith(b'RIFF') or stream < 0:
        return True
    scale, rate, period = head[stream + 28 : stream + 32], head[stream + 32 : stream + 36], head[32:36]
    return (any(scale) and any(rate)) or any(period)


def _list_packets(path: Path, decode: bool) -> _Packets:
    capture = _open_capture(path)
    if not decode:
        capture.set(cv2.CAP_PROP_FORMAT, -1)  # Packets are then passed on as they are, which is very quick.
    milliseconds = []
    while capture.grab():
        milliseconds.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    capture.release()
    stamps = np.sort(np.rint(np.array(milliseconds) * 1000).astype(np.int64))
    if not len(stamps) or (np.diff(stamps) == 0).any() or not _states_rate(path):
        return _Packets(len(stamps), None)
    return _Packets(len(stamps), stamps - stamps[0])


class _Decoder:
    """An open video. It tells where it is by the pictures' stamps, as OpenCV's count assumes an even rate."""

    def __init__(self, path: Path, stamps: np.ndarray | None) -> None:
        self._path = path
        self._stamps = stamps
        self._start()

    def _start(self) -> None:
        self._capture = _open_capture(self._path)
        self._position: float = 0
        if not self._capture.grab():
            self._position = math.inf
        self._origin = self._capture.get(cv2.CAP_PROP_POS_MSEC)

    def close(self) -> None:
        self._capture.release()

    def _advance(self) -> None:
        if not self._capture.grab():
            self._position = math.inf
            return
        self._position += 1
        if self._stamps is not None:  # A seek lands anywhere, and the decoder passes over what is damaged.
            stamp = round((self._capture.get(cv2.CAP_PROP_POS_MSEC) - self._origin) * 1000)
            self._position = max(self._position, int(np.searchsorted(self._stamps, stamp + 1, 'right')) - 1)

    def _seek_before(self, position: int) -> None:
        lead = 2
        while self._stamps is not None and lead < position:
            self._capture.set(cv2.CAP_PROP_POS_MSEC, self._stamps[position - lead] / 1000)
            self._position = -1
            self._advance()
            if 0 < self._position <= position:
                return
            lead *= 4
        self.close()
        self._start()

    def read(self, position: int) -> np.ndarray | None:
        is_far = self._stamps is not None and position > self._position + _FURTHEST_WITHOUT_SEEKING
        if position < self._position or is_far:
            self._seek_before(position)
        while self._position < position:
            self._advance()
        if self._position != position:
            return None
        _, picture = self._capture.retrieve()
        return picture


class VideoFile(PictureSource):
    """The pictures of a video, turned upright as a player shows them.

    Args:
        fps: The pictures a second, in place of the video's own times.

    Attributes:
        size: The (width, height) of a picture.
        stated_count: How many pictures the header announces.
        frame_rate: The rate that the file states, or None.
    """

    def __init__(self, path: Path, fps: float | None = None) -> None:
        self.path = path.absolute()
        self._fps = fps
        capture = _open_capture(self.path)
        self.size = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        self.stated_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        rate = capture.get(cv2.CAP_PROP_FPS)
        capture.release()
        self.frame_rate: float | None = None
        if 0 < rate < math.inf and _states_rate(self.path):
            self.frame_rate = rate

    @cached_property
    def _packets(self) -> _Packets:
        return _list_packets(self.path, decode=False)

    def _can_decode_last(self) -> bool:
        count, stamps = self._packets
        with closing(_Decoder(self.path, stamps)) as decoder:
            return decoder.read(count - 1) is not None

    def exposures(self, ledger: Ledger) -> Exposures:
        stored = self._packets.length
        is_cut_off = self._is_cut_off()
        if stored and not self._can_decode_last():  # Only decoding it all then tells which pictures there are.
            self._packets = _list_packets(self.path, decode=True)
        count, stamps = self._packets
        if not count:
            raise InputError('It is truncated, or has no pictures. Copy it again.')
        if is_cut_off:
            ledger.enter(CUT_OFF, self.stated_count - count)
        else:
            ledger.enter(NOT_SHOWN, stored - count)
        rate = self._fps
        if rate is None:
            rate = self.frame_rate
        if rate is None:
            raise NoTimesError(f'It does not state its frame rate. Give it: {GIVE_RATE}.')
        times = even_times(count, rate)
        if self._fps is None and stamps is not None:
            uneven = self.count_uneven()
            if uneven:
                gaps = np.diff(stamps) / 1000
                ledger.enter(VARYING_RATE, uneven, f'They are {gaps.min():.4g} to {gaps.max():.4g} ms apart.')
                times = stamps
        return Exposures(times, times)

    def listing(self, positions: np.ndarray) -> Listing:
        return Listing([], positions, self.frame_rate)

    def count_uneven(self) -> int:
        """How many pictures have a time of their own that is not where the stated rate puts them."""
        _, stamps = self._packets
        if stamps is None or self.frame_rate is None:
            return 0
        tolerance = max(1000, 0.1 * 1e6 / self.frame_rate)  # Some containers round their stamps to milliseconds.
        return int(np.count_nonzero(np.abs(stamps - even_times(len(stamps), self.frame_rate)) > tolerance))

    def _is_cut_off(self) -> bool:
        """Whether the header announces pictures beyond the last packet."""
        count, stamps = self._packets
        if self.frame_rate is None:
            return False
        if stamps is not None:
            count = max(count, round(stamps[-1] * self.frame_rate / 1e6) + 1)
        if self.path.suffix.lower() in _COUNTING_CONTAINERS:
            return self.stated_count > count
        # Other containers only state a duration, and their sound may go on a little longer.
        return self.stated_count > count + self.frame_rate

    def read(self, position: int) -> np.ndarray:
        with borrowed_reader(self, lambda: _Decoder(self.path, self._packets.stamps)) as decoder:
            picture = decoder.read(position)
        if picture is None:
            raise InputError(f'{self.path} is truncated or damaged: frame {position} cannot be decoded. Copy it again.')
        return picture
