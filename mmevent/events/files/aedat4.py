"""iniVation AEDAT4: a header, then compressed packets, each of them a FlatBuffer.

The ``aedat`` package would read it too, but no release of it has wheels for all our platforms and for NumPy 1.24.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import lz4.frame
import numpy as np
import zstandard

from mmevent.errors import InputError
from mmevent.events.events import Events, Size
from mmevent.events.files.cache import Decoding

MAX_PACKET_BYTES = 2**30
_MAGIC = b'#!AER-DAT4.0\r\n'
_EVENT = np.dtype(dict(names=['t', 'x', 'y', 'p'], formats=['<i8', '<i2', '<i2', 'u1'], itemsize=16))
_DECOMPRESSORS = {0: lambda file: file, 1: lz4.frame.open, 2: lz4.frame.open, 3: zstandard.open, 4: zstandard.open}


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
    offset = _number(buffer, 'H', offsets + 4 + 2 * index) if 4 + 2 * index < _number(buffer, 'H', offsets) else 0
    return offset and table + offset


def _vector(buffer: bytes, index: int, dtype: np.dtype) -> np.ndarray:
    if not (at := _field(buffer, index)):
        return np.zeros(0, dtype)
    at += _number(buffer, 'I', at)
    return np.frombuffer(buffer, dtype, _number(buffer, 'I', at), at + 4)


def _sized(file: BinaryIO) -> bytes:
    """The bytes that follow their own count."""
    size = _number(file.read(4), 'I', 0)
    if size > MAX_PACKET_BYTES or len(data := file.read(size)) < size:
        raise EOFError
    return data


def _event_streams(description: bytes) -> dict[int, Size]:
    streams = {}
    for node in ElementTree.fromstring(description).iterfind("node[@name='outInfo']/node"):
        facts = {attribute.get('key'): attribute.text or '' for attribute in node.iter('attr')}
        if facts.get('typeIdentifier') == 'EVTS':
            streams[int(node.attrib['name'])] = int(facts['sizeX']), int(facts['sizeY'])
    return streams


def decode_aedat4(path: Path) -> Decoding:
    with path.open('rb') as file, _refusing_damage():
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError
        header, start = _sized(file), file.tell()
        compression = _number(header, 'i', at) if (at := _field(header, 0)) else 0
        index_start = _number(header, 'q', at) if (at := _field(header, 1)) else -1
        streams = _event_streams(_vector(header, 2, np.dtype('u1')).tobytes())
    if len(streams) != 1:
        raise InputError(f'It has {len(streams)} event streams. Export the one camera that you want with DV.')
    [(stream, size)] = streams.items()
    stop = index_start if index_start > 0 else path.stat().st_size  # A file that was never closed has no index.
    return Decoding(size, _packets(path, start, stop, stream, compression))


def _packets(path: Path, start: int, stop: int, stream: int, compression: int) -> Iterator[tuple[Events, int]]:
    with path.open('rb') as file, _refusing_damage():
        file.seek(start)
        while file.tell() < stop:
            source, packet = _number(file.read(4), 'i', 0), _sized(file)
            if source == stream:
                rows = _vector(_sized(_DECOMPRESSORS[compression](io.BytesIO(packet))), 0, _EVENT)
                yield Events(*(rows[name] for name in 'txyp')), file.tell()
