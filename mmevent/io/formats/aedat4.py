"""iniVation AEDAT4: a header, then compressed packets, each of them a FlatBuffer.

The ``aedat`` package would read it too, but no release of it has wheels for all our platforms and for NumPy 1.24.
"""

import io
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

import lz4.frame
import numpy as np
import zstandard

from mmevent.events.events import Events, Size
from mmevent.io.cached_file import Decoding
from mmevent.io.cameras import Camera, choose_camera
from mmevent.utils.errors import InputError

MAX_PACKET_BYTES = 2**30
MAGIC = b'#!AER-DAT4.0\r\n'
_EVENT = np.dtype(dict(names=['t', 'x', 'y', 'p'], formats=['<i8', '<i2', '<i2', 'u1'], itemsize=16))
_DECOMPRESSORS = {0: lambda file: file, 1: lz4.frame.open, 2: lz4.frame.open, 3: zstandard.open, 4: zstandard.open}


class _Stream(NamedTuple):
    number: int
    camera: str
    size: Size


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, EOFError, RuntimeError, SyntaxError, struct.error, zstandard.ZstdError) as error:
        raise InputError('It is truncated, damaged or not AEDAT4. Copy it again, or convert it with DV.') from error


def _number(data: bytes, code: str, at: int) -> int:
    return struct.unpack_from(f'<{code}', data, at)[0]


def _field(buffer: bytes, index: int) -> int:
    """Where a field of the FlatBuffer's root table is, or 0 if it has its default value."""
    table = _number(buffer, 'I', 0)
    offsets = table - _number(buffer, 'i', table)
    slot = 4 + 2 * index
    if slot >= _number(buffer, 'H', offsets):
        return 0
    offset = _number(buffer, 'H', offsets + slot)
    if not offset:
        return 0
    return table + offset


def _scalar(buffer: bytes, index: int, code: str, default: int) -> int:
    at = _field(buffer, index)
    if not at:
        return default
    return _number(buffer, code, at)


def _vector(buffer: bytes, index: int, dtype: np.dtype) -> np.ndarray:
    at = _field(buffer, index)
    if not at:
        return np.zeros(0, dtype)
    at += _number(buffer, 'I', at)
    return np.frombuffer(buffer, dtype, _number(buffer, 'I', at), at + 4)


def _sized(file: BinaryIO) -> bytes:
    """Read a count of four bytes, and then that many bytes."""
    size = _number(file.read(4), 'I', 0)
    if size > MAX_PACKET_BYTES:
        raise EOFError
    data = file.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _event_streams(description: bytes) -> list[_Stream]:
    streams = []
    for node in ElementTree.fromstring(description).iterfind("node[@name='outInfo']/node"):
        facts = {attribute.get('key'): attribute.text or '' for attribute in node.iter('attr')}
        if facts.get('typeIdentifier') == 'EVTS':
            size = int(facts['sizeX']), int(facts['sizeY'])
            streams.append(_Stream(int(node.attrib['name']), facts.get('source') or node.attrib['name'], size))
    return sorted(streams)


class _Packets:
    """The packets of one camera."""

    def __init__(self, path: Path, camera: Camera | None) -> None:
        with path.open('rb') as file, _refusing_damage():
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError
            header = _sized(file)
            self._begin = file.tell()
            self._decompress = _DECOMPRESSORS[_scalar(header, 0, 'i', default=0)]
            index_start = _scalar(header, 1, 'q', default=-1)
            streams = _event_streams(_vector(header, 2, np.dtype('u1')).tobytes())
        if not streams:
            raise InputError('It has no event stream. Record it again, with events among the outputs.')
        self.stream = streams[choose_camera([stream.camera for stream in streams], camera)]
        self.losses: dict[str, int] = {}
        self._path = path
        self._bytes = path.stat().st_size
        self._is_closed = index_start > 0  # The index is written when the recording ends.
        self._end = index_start if self._is_closed else self._bytes

    def _places(self, file: BinaryIO) -> Iterator[int]:
        """Give the byte at which the size of each of the camera's packets stands."""
        position = self._begin
        while position < self._end:
            file.seek(position)
            head = file.read(8)
            source, size = -1, 0
            if len(head) == 8:
                source, size = struct.unpack('<iI', head)
            if position + 8 + size > self._bytes:
                if self._is_closed and self._end <= self._bytes:  # Nothing is missing, so the size is wrong.
                    raise EOFError
                self.losses['cut off'] = self._end - position
                return
            if source == self.stream.number:
                yield position + 4
            position += 8 + size

    def _events_at(self, file: BinaryIO, position: int) -> Events:
        file.seek(position)
        compressed = io.BytesIO(_sized(file))
        packet = _sized(self._decompress(compressed))
        rows = _vector(packet, 0, _EVENT)
        return Events(rows['t'], rows['x'], rows['y'], rows['p'])

    def chunks(self) -> Iterator[tuple[Events, float]]:
        with self._path.open('rb') as file, _refusing_damage():
            length = min(self._end, self._bytes) - self._begin
            for position in self._places(file):
                yield self._events_at(file, position), (file.tell() - self._begin) / length

    def estimate_end(self, first: int) -> int | None:
        """The latest time at which one of the last four packets ends."""
        ends = []
        with self._path.open('rb') as file, _refusing_damage():
            for position in deque(self._places(file), maxlen=4):
                events = self._events_at(file, position)
                if len(events):
                    ends.append(int(events.t[-1]))
        return max(ends, default=None)


def decode_aedat4(path: Path, camera: Camera | None = None) -> Decoding:
    """Start decoding the events of one camera."""
    packets = _Packets(path, camera)
    return Decoding(packets.stream.size, packets.chunks(), estimate_end=packets.estimate_end, losses=packets.losses)
