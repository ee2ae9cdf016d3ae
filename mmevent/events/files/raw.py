"""Prophesee RAW, in the encodings EVT 2.0, 2.1 and 3.0."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from mmevent.errors import DataWarning, InputError
from mmevent.events.events import Events, Size
from mmevent.events.files.cache import CachedFile, Decoding
from mmevent.events.files.evt3 import Evt3Decoder
from mmevent.events.files.prophesee_header import read_header, stated_size

CHUNK_BYTES = 2**20
_FORMAT_NAMES = {'evt2': '2.0', 'evt21': '2.1', 'evt3': '3.0'}
_WORD_BYTES = {'2.0': 4, '2.1': 8, '3.0': 2}
_SIZE_BY_PLUGIN = {'gen3': (640, 480), 'gen4': (1280, 720), 'imx636': (1280, 720), 'genx320': (320, 320)}
_TIME_HIGH = 8
_FIRST_LITTLE_ENDIAN_SYSTEM = 55


class _Evt2Decoder:
    """EVT 2.0, and 2.1, which pairs each such word with a mask of 32 pixels along x."""

    def __init__(self, masked: bool, mask_last: bool) -> None:
        self._masked = masked
        self._mask_last = mask_last
        self._time_high = -1  # Events before the first time word have no time, and are skipped.

    def __call__(self, data: bytes) -> Events:
        words = np.frombuffer(data, '<u4')
        if self._masked:
            first, second = words.reshape(-1, 2).T
            words, masks = (first, second) if self._mask_last else (second, first)
        kinds = words >> 28
        is_time = kinds == _TIME_HIGH
        time_high = self._unwrap(words[is_time] & 0x0FFFFFFF)[np.cumsum(is_time)]
        rows = np.flatnonzero((kinds <= 1) & (time_high >= 0))
        shifts: np.ndarray | int = 0
        if self._masked:
            bits = np.unpackbits(masks[rows].view(np.uint8), bitorder='little').reshape(-1, 32)
            vectors, shifts = np.nonzero(bits)
            rows = rows[vectors]
        words = words[rows]
        time = time_high[rows] << 6 | (words >> 22) & 63
        return Events(time, ((words >> 11) & 2047) + shifts, words & 2047, kinds[rows])

    def _unwrap(self, values: np.ndarray) -> np.ndarray:
        """The time word in force before this chunk, then its own. They wrap after 4.8 hours."""
        before = max(self._time_high, 0)
        wraps = np.cumsum(np.diff(values.astype(np.int64), prepend=before % 2**28) < -(2**27)) + before // 2**28
        unwrapped = np.concatenate([[self._time_high], values + wraps * 2**28])
        self._time_high = int(unwrapped[-1])
        return unwrapped


def _encoding(fields: dict[str, str]) -> tuple[str, bool]:
    """The version of EVT, and whether the halves of its words are swapped, as older cameras write EVT 2.1."""
    format_name = fields.get('format', '').split(';')[0]
    version = _FORMAT_NAMES.get(format_name, format_name) or fields.get('evt')
    if version not in _WORD_BYTES:
        raise InputError(
            f'Its header names the encoding {version!r}, not EVT 2.0, 2.1 or 3.0. Convert it to DAT with Metavision.'
        )
    stated_order = fields.get('endianness', '') + fields.get('format', '').partition('endianness')[2]
    if stated_order:
        return version, 'legacy' in stated_order
    system = fields.get('system_id', '')
    is_prophesee = fields.get('integrator_name', 'prophesee') == 'prophesee'
    return version, is_prophesee and system.isdecimal() and 0 < int(system) < _FIRST_LITTLE_ENDIAN_SYSTEM


def _metavision_shift(path: Path) -> int:
    """What Metavision's readers subtract from every time. It follows from the first high time word."""
    fields, offset = read_header(path)
    version, is_legacy = _encoding(fields)
    with path.open('rb') as file:
        file.seek(offset)
        data = file.read(CHUNK_BYTES)
    size = 2 if version == '3.0' else 4
    words = np.frombuffer(data, f'<u{size}', len(data) // size)
    if version == '2.1':
        words = words[0 if is_legacy else 1 :: 2]
    value_bits = 8 * size - 4
    highs = words[words >> value_bits == _TIME_HIGH][:1].tolist()
    first = highs[0] % 2**value_bits if highs else 0
    return max(first - 1, 0) << 12 if version == '3.0' else first << 6


def decode_raw(path: Path) -> Decoding:
    fields, offset = read_header(path)
    version, is_legacy = _encoding(fields)
    decode = Evt3Decoder() if version == '3.0' else _Evt2Decoder(masked=version == '2.1', mask_last=is_legacy)
    return Decoding(stated_size(fields, path), _chunks(path, offset, _WORD_BYTES[version], decode))


def _chunks(
    path: Path, offset: int, word_bytes: int, decode: Callable[[bytes], Events]
) -> Iterator[tuple[Events, int]]:
    with path.open('rb') as file:
        file.seek(offset)
        while data := file.read(CHUNK_BYTES):
            yield decode(data[: len(data) - len(data) % word_bytes]), file.tell()
            if len(data) % word_bytes:  # A camera that is unplugged leaves such a file.
                message = f'{path} is truncated in the middle of a word. The events before it were read.'
                warnings.warn(message, DataWarning, stacklevel=2)


class RawFile(CachedFile):
    def __init__(self, path: Path, sensor_size: Size | None = None) -> None:
        super().__init__(path, decode_raw, sensor_size)
        self.time_shift = _metavision_shift(path)
        if self.width is None:  # Older files name the camera in place of its size.
            plugin = read_header(path)[0].get('plugin_name', '')
            sizes = [size for name, size in _SIZE_BY_PLUGIN.items() if name in plugin]
            self.width, self.height = sizes[0] if sizes else (None, None)
