"""WebM video in which every frame is a key frame.

Event frames share almost nothing with the frame before, so a video encoder's search for motion only costs time. A lossy
WebP picture is a VP8 key frame, and Pillow encodes those quickly. This module puts them into the container.
"""

import io
import struct
from typing import BinaryIO

import numpy as np
from PIL import Image

_TICKS_PER_SECOND = 1_000_000
_QUALITY = 60


def _element(identifier: str, content: bytes | int) -> bytes:
    """Every length and number takes eight bytes, so that the head can be written again with the same size."""
    content = content.to_bytes(8, 'big') if isinstance(content, int) else content
    return bytes.fromhex(identifier) + (1 << 56 | len(content)).to_bytes(8, 'big') + content


def _key_frame(picture: np.ndarray) -> bytes:
    content = io.BytesIO()
    Image.frombuffer('RGB', picture.shape[1::-1], picture.tobytes(), 'raw', 'BGR', 0, 1).save(
        content, 'WEBP', quality=_QUALITY, method=0
    )
    kind, length = struct.unpack_from('<4sI', content.getbuffer(), 12)
    assert kind == b'VP8 '
    return content.getvalue()[20 : 20 + length]


class WebmWriter:
    def __init__(self, file: BinaryIO, frames_per_second: float) -> None:
        self._file, self._step, self._size = file, _TICKS_PER_SECOND / frames_per_second, (0, 0)
        self._count, self._cues = 0, list[bytes]()
        versions = _element('4287', 2) + _element('4285', 2)
        file.write(_element('1a45dfa3', _element('4282', b'webm') + versions) + _element('18538067', b''))
        self._start = file.tell()
        file.write(self._head(0))

    def _head(self, cues_at: int) -> bytes:
        seek = _element('4dbb', _element('53ab', bytes.fromhex('1c53bb6b')) + _element('53ac', cues_at))
        info = _element('2ad7b1', 10**9 // _TICKS_PER_SECOND) + _element(
            '4489', struct.pack('>d', self._count * self._step)
        )
        info += _element('4d80', b'mmevent') + _element('5741', b'mmevent')
        track = _element('d7', 1) + _element('73c5', 1) + _element('83', 1) + _element('86', b'V_VP8')
        track += _element('23e383', round(self._step * 10**9 / _TICKS_PER_SECOND))
        track += _element('e0', _element('b0', self._size[0]) + _element('ba', self._size[1]))
        return _element('114d9b74', seek) + _element('1549a966', info) + _element('1654ae6b', _element('ae', track))

    def append(self, picture: np.ndarray) -> None:
        """Each frame is a cluster of its own, and every twentieth is listed for seeking."""
        time, self._size = round(self._count * self._step), (picture.shape[1], picture.shape[0])
        if self._count % 20 == 0:
            place = _element('f7', 1) + _element('f1', self._file.tell() - self._start)
            self._cues.append(_element('bb', _element('b3', time) + _element('b7', place)))
        block = b'\x81\0\0\x80' + _key_frame(picture)  # Track 1, no offset in time, and the flag of a key frame.
        self._file.write(_element('1f43b675', _element('e7', time) + _element('a3', block)))
        self._count += 1

    def finish(self) -> None:
        cues_at = self._file.tell() - self._start
        self._file.write(_element('1c53bb6b', b''.join(self._cues)))
        length = self._file.tell() - self._start
        self._file.seek(self._start - 8)
        self._file.write((1 << 56 | length).to_bytes(8, 'big') + self._head(cues_at))
