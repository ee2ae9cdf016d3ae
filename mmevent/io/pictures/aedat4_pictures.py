"""The pictures of an AEDAT4 file. Each is one packet of a stream of its own."""

from collections import Counter
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from mmevent.io.cameras import Camera
from mmevent.io.formats.aedat4 import Container, refusing_damage, scalar_field, vector_field
from mmevent.io.pictures.camera_choice import choose_pictures
from mmevent.io.pictures.source import NONE_RECORDED, NoPicturesError
from mmevent.io.pictures.stored_index import Entry, IndexedSource
from mmevent.utils.errors import InputError

# The fields of DV's table Frame.
_STAMP = 0
_EXPOSURE_BEGIN, _EXPOSURE_END, _FORMAT, _WIDTH, _HEIGHT, _LEFT, _TOP, _PIXELS, _DURATION = range(3, 12)
# DV names a format as OpenCV does: the depth, plus 8 for each further channel.
_FORMATS = {0: ('u1', 1), 16: ('u1', 3), 24: ('u1', 4), 2: ('<u2', 1), 18: ('<u2', 3), 26: ('<u2', 4)}


class _Frame(NamedTuple):
    time: int
    end: int
    pixels: np.ndarray
    left: int
    top: int


def _exposure(packet: bytes) -> tuple[int, int]:
    """The middle and the end of the exposure. The packet's own stamp is the middle in some files, or the begin."""
    begin = scalar_field(packet, _EXPOSURE_BEGIN, 'q')
    end = scalar_field(packet, _EXPOSURE_END, 'q')
    stamp = scalar_field(packet, _STAMP, 'q')
    if end <= 0 or end < begin:
        begin = stamp
        end = stamp + max(scalar_field(packet, _DURATION, 'q'), 0)
    return (begin + end) // 2, end


class Aedat4Pictures(IndexedSource):
    """The pictures of one camera, on its whole sensor."""

    def __init__(self, path: Path, camera: Camera | None = None) -> None:
        self._container = Container(path)
        streams = self._container.streams('FRME')
        event_streams = self._container.streams('EVTS')

        def closeness(pictures: int, events: int) -> int:
            if streams[pictures].camera != event_streams[events].camera:
                return 0
            return 1 + (streams[pictures].output == 'frames')  # DV also records pictures that it draws from events.

        names = [f'{stream.camera}/{stream.output}'.rstrip('/') for stream in streams]
        self._stream = streams[choose_pictures(names, [each.camera for each in event_streams], camera, closeness)]
        with path.open('rb') as file, refusing_damage():
            first_place = next(self._container.places(file, self._stream), None)
        if first_place is None:
            raise NoPicturesError(NONE_RECORDED)
        super().__init__(path, stream=self._stream.number)

    def _frame_at(self, file: BinaryIO, place: int) -> _Frame:
        with refusing_damage():
            packet = self._container.packet_at(file, place)
            dtype, channels = _FORMATS[scalar_field(packet, _FORMAT, 'b')]
            width, height, left, top = (scalar_field(packet, field, 'H') for field in (_WIDTH, _HEIGHT, _LEFT, _TOP))
            pixels = vector_field(packet, _PIXELS, np.dtype('u1')).view(dtype).reshape(height, width, channels)
            if not pixels.size:
                raise ValueError
            if channels == 1:
                pixels = pixels[:, :, 0]
            return _Frame(*_exposure(packet), pixels, left, top)

    def _is_region(self, frame: _Frame) -> bool:
        """Whether the camera read only a part of its sensor."""
        height, width = frame.pixels.shape[:2]
        sensor_width, sensor_height = self._stream.size
        fits = frame.left + width <= sensor_width and frame.top + height <= sensor_height
        return fits and (width, height) != self._stream.size

    def _scan(self) -> tuple[list[Entry], dict[str, int]]:
        entries = []
        remarks: Counter[str] = Counter()
        with self.path.open('rb') as file:
            with refusing_damage():
                places = list(self._container.places(file, self._stream))
            for place in places:
                try:
                    frame = self._frame_at(file, place)
                except InputError:
                    remarks['damaged'] += 1
                else:
                    remarks['region'] += self._is_region(frame)
                    entries.append(Entry(frame.time, frame.end, place))
        return entries, {**remarks, **self._container.losses}

    def read(self, position: int) -> np.ndarray:
        with self.path.open('rb') as file:
            frame = self._frame_at(file, self.entry(position).start_place)
        if not self._is_region(frame):
            return frame.pixels
        width, height = self._stream.size
        whole = np.zeros((height, width, *frame.pixels.shape[2:]), frame.pixels.dtype)
        whole[frame.top : frame.top + len(frame.pixels), frame.left : frame.left + frame.pixels.shape[1]] = frame.pixels
        return whole
