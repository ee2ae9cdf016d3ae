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


class Stream(NamedTuple):
    """One output of a camera. ``output`` is its name in DV, such as 'events' or 'frames'."""

    number: int
    camera: str
    size: Size
    output: str


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn whatever damaged bytes make the parsers raise into one ``InputError``."""
    try:
        yield
    except (ValueError, LookupError, EOFError, RuntimeError, SyntaxError, struct.error, zstandard.ZstdError) as error:
        raise InputError('It is truncated, damaged or not AEDAT4. Copy it again, or convert it with DV.') from error


def _number(data: bytes, code: str, at: int) -> int:
    """The little-endian number with the ``struct`` code ``code`` that begins at the byte ``at``."""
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


def scalar_field(buffer: bytes, index: int, code: str, default: int = 0) -> int:
    """The value of a field that holds one number."""
    at = _field(buffer, index)
    if not at:
        return default
    return _number(buffer, code, at)


def vector_field(buffer: bytes, index: int, dtype: np.dtype) -> np.ndarray:
    """The values of a field that holds a vector."""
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


class Container:
    """The streams of a file, and where their packets are."""

    def __init__(self, path: Path) -> None:
        with path.open('rb') as file, refusing_damage():
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError
            header = _sized(file)
            self._begin = file.tell()
            self._compression = scalar_field(header, 0, 'i')
            if self._compression not in _DECOMPRESSORS:
                raise ValueError
            index_start = scalar_field(header, 1, 'q', default=-1)
            self._description = vector_field(header, 2, np.dtype('u1')).tobytes()
        self.losses: dict[str, int] = {}
        self._bytes = path.stat().st_size
        self._is_closed = index_start > 0  # The index is written when the recording ends.
        self._end = index_start if self._is_closed else self._bytes

    def streams(self, kind: str) -> list[Stream]:
        """The streams of events, for the kind 'EVTS', or of pictures, for 'FRME'."""
        streams = []
        with refusing_damage():
            for node in ElementTree.fromstring(self._description).iterfind("node[@name='outInfo']/node"):
                facts = {attribute.get('key'): attribute.text or '' for attribute in node.iter('attr')}
                if facts.get('typeIdentifier') == kind:
                    name = node.attrib['name']
                    size = int(facts['sizeX']), int(facts['sizeY'])
                    output = facts.get('originalOutputName', '')
                    streams.append(Stream(int(name), facts.get('source') or name, size, output))
        return sorted(streams)

    def places(self, file: BinaryIO, stream: Stream) -> Iterator[int]:
        """Give the byte at which the size of each of the stream's packets stands."""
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
            if source == stream.number:
                yield position + 4
            position += 8 + size

    def packet_at(self, file: BinaryIO, place: int) -> bytes:
        """The FlatBuffer of the packet at one of ``places``."""
        file.seek(place)
        compressed = io.BytesIO(_sized(file))
        return _sized(_DECOMPRESSORS[self._compression](compressed))

    def share_before(self, position: int) -> float:
        """The share of all packets' bytes that lie before ``position``."""
        return (position - self._begin) / (min(self._end, self._bytes) - self._begin)


def decode_aedat4(path: Path, camera: Camera | None = None) -> Decoding:
    """Start decoding the events of one camera."""
    container = Container(path)
    streams = container.streams('EVTS')
    if not streams:
        raise InputError('It has no event stream. Record it again, with events among the outputs.')
    stream = streams[choose_camera([each.camera for each in streams], camera)]

    def events_at(file: BinaryIO, place: int) -> Events:
        rows = vector_field(container.packet_at(file, place), 0, _EVENT)
        return Events(rows['t'], rows['x'], rows['y'], rows['p'])

    def chunks() -> Iterator[tuple[Events, float]]:
        with path.open('rb') as file, refusing_damage():
            for place in container.places(file, stream):
                yield events_at(file, place), container.share_before(file.tell())

    def estimate_end(first: int) -> int | None:
        """The latest time at which one of the last four packets ends."""
        ends = []
        with path.open('rb') as file, refusing_damage():
            for place in deque(container.places(file, stream), maxlen=4):
                events = events_at(file, place)
                if len(events):
                    ends.append(int(events.t[-1]))
        return max(ends, default=None)

    return Decoding(stream.size, chunks(), estimate_end=estimate_end, losses=container.losses)
