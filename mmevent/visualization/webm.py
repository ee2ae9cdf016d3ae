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
_FRAMES_PER_CUE = 20
_BLOCK_HEAD = b'\x81\0\0\x80'  # Track 1, no offset in time, and the flag of a key frame.
# The ids of the elements, by their names in the Matroska specification.
_IDS = dict(
    EBML='1a45dfa3',
    DocType='4282',
    DocTypeVersion='4287',
    DocTypeReadVersion='4285',
    Segment='18538067',
    SeekHead='114d9b74',
    Seek='4dbb',
    SeekID='53ab',
    SeekPosition='53ac',
    Info='1549a966',
    TimestampScale='2ad7b1',
    Duration='4489',
    MuxingApp='4d80',
    WritingApp='5741',
    Tracks='1654ae6b',
    TrackEntry='ae',
    TrackNumber='d7',
    TrackUID='73c5',
    TrackType='83',
    CodecID='86',
    DefaultDuration='23e383',
    Video='e0',
    PixelWidth='b0',
    PixelHeight='ba',
    Cluster='1f43b675',
    Timestamp='e7',
    SimpleBlock='a3',
    Cues='1c53bb6b',
    CuePoint='bb',
    CueTime='b3',
    CueTrackPositions='b7',
    CueTrack='f7',
    CueClusterPosition='f1',
)


def _length(count: int) -> bytes:
    return (1 << 56 | count).to_bytes(8, 'big')


def _element(name: str, *parts: bytes) -> bytes:
    """Encode an element. Lengths and numbers take eight bytes, so the head can be written again with the same size."""
    content = b''.join(parts)
    return bytes.fromhex(_IDS[name]) + _length(len(content)) + content


def _number(name: str, value: int) -> bytes:
    return _element(name, value.to_bytes(8, 'big'))


def _key_frame(picture: np.ndarray) -> bytes:
    image = Image.frombuffer('RGB', picture.shape[1::-1], picture.tobytes(), 'raw', 'BGR', 0, 1)
    content = io.BytesIO()
    image.save(content, 'WEBP', quality=_QUALITY, method=0)
    # The file's only chunk follows 12 bytes of header. It begins with its kind and its length.
    kind, length = struct.unpack_from('<4sI', content.getbuffer(), 12)
    assert kind == b'VP8 '
    return content.getvalue()[20 : 20 + length]


class WebmWriter:
    """Writes BGR pictures of one size into an open file. The video is whole only after ``finish``."""

    def __init__(self, file: BinaryIO, frames_per_second: float) -> None:
        self._file = file
        self._ticks_per_frame = _TICKS_PER_SECOND / frames_per_second
        self._width = 0
        self._height = 0
        self._count = 0
        self._cues: list[bytes] = []
        versions = _number('DocTypeVersion', 2) + _number('DocTypeReadVersion', 2)
        file.write(_element('EBML', _element('DocType', b'webm'), versions))
        file.write(_element('Segment'))  # All that follows is its content, whose length ``finish`` enters.
        self._start = file.tell()
        file.write(self._head(0))

    def _head(self, cues_at: int) -> bytes:
        seek = _element('Seek', _element('SeekID', bytes.fromhex(_IDS['Cues'])), _number('SeekPosition', cues_at))
        info = _element(
            'Info',
            _number('TimestampScale', 10**9 // _TICKS_PER_SECOND),
            _element('Duration', struct.pack('>d', self._count * self._ticks_per_frame)),
            _element('MuxingApp', b'mmevent'),
            _element('WritingApp', b'mmevent'),
        )
        track = _element(
            'TrackEntry',
            _number('TrackNumber', 1),
            _number('TrackUID', 1),
            _number('TrackType', 1),
            _element('CodecID', b'V_VP8'),
            _number('DefaultDuration', round(self._ticks_per_frame * 10**9 / _TICKS_PER_SECOND)),
            _element('Video', _number('PixelWidth', self._width), _number('PixelHeight', self._height)),
        )
        return _element('SeekHead', seek) + info + _element('Tracks', track)

    def append(self, picture: np.ndarray) -> None:
        """Add a frame, as a cluster of its own. Every twentieth is listed for seeking."""
        self._height, self._width = picture.shape[:2]
        time = round(self._count * self._ticks_per_frame)
        if self._count % _FRAMES_PER_CUE == 0:
            place = _number('CueTrack', 1) + _number('CueClusterPosition', self._file.tell() - self._start)
            self._cues.append(_element('CuePoint', _number('CueTime', time), _element('CueTrackPositions', place)))
        block = _element('SimpleBlock', _BLOCK_HEAD, _key_frame(picture))
        self._file.write(_element('Cluster', _number('Timestamp', time), block))
        self._count += 1

    def finish(self) -> None:
        """Write the list for seeking, and enter the length, the duration and the size in the head."""
        cues_at = self._file.tell() - self._start
        self._file.write(_element('Cues', *self._cues))
        length = self._file.tell() - self._start
        self._file.seek(self._start - 8)
        self._file.write(_length(length) + self._head(cues_at))
