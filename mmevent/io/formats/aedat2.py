"""AEDAT 2.0 from DAVIS cameras, as jAER and v2e write it: comment lines, then big-endian pairs of address and time."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.io.cached_file import Decoding
from mmevent.io.repair.zeros import in_long_stretch
from mmevent.utils.errors import InputError

MAGIC = b'#!AER-DAT2.0'
MAX_HEADER_BYTES = 2**24
CHUNK_BYTES = 2**23
PAIR = np.dtype([('address', '>u4'), ('time', '>i4')])
_NOT_AN_EVENT = 1 << 31 | 1 << 10  # Frames and the IMU, and special words.
_DAVIS_SIZES = {'128': (128, 128), '208': (208, 192), '240': (240, 180), '346': (346, 260), '640': (640, 480)}
_TEXT_LINE = re.compile(rb'#[^\x00-\x08\x0e-\x1f]*\n')


def read_header(path: Path) -> tuple[str, int]:
    """The name of the chip, and the header's length. The first address may begin with the byte of a '#' too."""
    chip = ''
    length = 0
    with path.open('rb') as file:
        while True:
            line = file.readline(2**20)
            if not _TEXT_LINE.fullmatch(line):
                break
            length += len(line)
            if length > MAX_HEADER_BYTES:
                raise InputError(f'Its header is longer than {MAX_HEADER_BYTES} bytes. Is it an event file?')
            named = re.match(rb'#\s*AEChip:\s*(\S+)', line)
            if named:
                chip = named[1].decode('latin-1').rpartition('.')[2]
            if line.startswith(b'#End Of ASCII Header'):
                break
    return chip, length


def size_of(chip: str, given: Size | None) -> Size:
    """The size of the chip, or else the given one. No event can be read without it, as x and y are stored mirrored."""
    if chip and 'davis' not in chip.lower():
        raise InputError(
            f'It is from a {chip}, and only the addresses of DAVIS cameras are read. Export it as text with jAER.'
        )
    for number, size in _DAVIS_SIZES.items():
        if number in chip:
            return size
    if given is None:
        raise InputError(
            'It does not state its sensor size, without which its pixels cannot be read. Give it: --sensor-size WxH on '
            'the command line, or sensor_size=(width, height) in the layout or to open_events.'
        )
    return given


def event_pairs(data: bytes, losses: Counter[str]) -> np.ndarray:
    """The pairs of ``data`` that are polarity events. What is cut off or zeroed is added to ``losses``."""
    losses['cut off'] += len(data) % PAIR.itemsize
    pairs = np.frombuffer(data, PAIR, len(data) // PAIR.itemsize)
    is_zeroed = in_long_stretch(pairs.view(np.uint64) == 0)
    losses['zeroed'] += int(np.count_nonzero(is_zeroed))
    is_event = (pairs['address'] & _NOT_AN_EVENT) == 0
    return pairs[is_event & ~is_zeroed]


def unwrapped_times(stored: np.ndarray, latest: int | None) -> np.ndarray:
    """Continue the times of a clock with 32 bits from ``latest``, or from their own first."""
    stored = stored.astype(np.int64)
    if latest is None:
        latest = int(stored[0])
    steps = (np.diff(stored, prepend=latest) + 2**31) % 2**32 - 2**31
    return latest + np.cumsum(steps)


def _chunks(path: Path, begin: int, size: Size, losses: Counter[str]) -> Iterator[tuple[Events, float]]:
    width, height = size
    total = path.stat().st_size - begin
    latest = None
    with path.open('rb') as file:
        file.seek(begin)
        for data in iter(lambda: file.read(CHUNK_BYTES), b''):
            pairs = event_pairs(data, losses)
            if not len(pairs):
                continue
            times = unwrapped_times(pairs['time'], latest)
            latest = int(times[-1])
            address = pairs['address'].astype(np.int32)
            x = width - 1 - (address >> 12 & 1023)
            y = height - 1 - (address >> 22)
            polarity = address >> 11 & 1
            yield Events(times, x, y, polarity), (file.tell() - begin) / total


def decode_aedat2(path: Path, given_size: Size | None = None) -> Decoding:
    """Start decoding a file. ``given_size`` is needed where the header names no known chip."""
    chip, begin = read_header(path)
    size = size_of(chip, given_size)
    losses: Counter[str] = Counter()

    def estimate_end(first: int) -> int | None:
        last = begin + ((path.stat().st_size - begin) // PAIR.itemsize - 1) * PAIR.itemsize
        time = int(np.fromfile(path, PAIR, 1, offset=last)['time'][0])
        if time == 0:  # The tail is zeroed.
            return None
        return first + (time - first) % 2**32

    return Decoding(size, _chunks(path, begin, size, losses), estimate_end=estimate_end, losses=losses)
