"""The ROS messages that carry events. We parse their bytes ourselves, so a bag's own definitions are never compiled."""

import struct
from typing import Any

import numpy as np

from mmevent.events.events import Events, Size
from mmevent.io.formats.evt import Encoding, StreamDecoder
from mmevent.utils.errors import InputError

PACKET_TYPES = ('event_camera_msgs/msg/EventPacket', 'event_array_msgs/msg/EventArray')
ARRAY_TYPES = ('dvs_msgs/msg/EventArray', 'prophesee_event_msgs/msg/EventArray')
_ROW: Any = dict(names=['x', 'y', 'seconds', 'nanoseconds', 'p'], formats=['<u2', '<u2', '<u4', '<u4', 'u1'])


class MessageFields:
    """Reads one field after the other. ROS 2 aligns each to its size, counted from after its four first bytes."""

    def __init__(self, data: bytes, is_ros2: bool) -> None:
        if is_ros2 and data[:2] != b'\0\1':
            raise ValueError('a message is not little-endian CDR')
        self.data = data[4:] if is_ros2 else data
        self.at = 0
        self._is_ros2 = is_ros2

    def number(self, code: str) -> int:
        size = struct.calcsize(f'<{code}')
        if self._is_ros2:
            self.at += -self.at % size
        self.at += size
        return struct.unpack_from(f'<{code}', self.data, self.at - size)[0]

    def sized(self) -> bytes:
        """Read a count, and then that many bytes."""
        length = self.number('I')
        if length > len(self.data) - self.at:
            raise ValueError('a message is cut short')
        self.at += length
        return self.data[self.at - length : self.at]

    def text(self) -> str:
        return self.sized().rstrip(b'\0').decode('latin-1')

    def header(self) -> int:
        """Read the header with which a message begins, and give its stamp in nanoseconds."""
        if not self._is_ros2:
            self.number('I')  # The sequence number.
        stamp = self.number('I') * 10**9 + self.number('I')
        self.sized()  # The frame_id.
        return stamp


class MessageDecoder:
    """A decoder to call with the messages of one topic, in order. It gives the sensor size and the events of each."""

    def __init__(self, message_type: str, is_ros2: bool) -> None:
        self._is_packet = message_type in PACKET_TYPES
        self._is_ros2 = is_ros2
        self._evt3 = StreamDecoder(Encoding('3.0'))

    def __call__(self, data: bytes) -> tuple[Size, Events]:
        fields = MessageFields(data, self._is_ros2)
        fields.header()
        height = fields.number('I')
        width = fields.number('I')
        if self._is_packet:
            return (width, height), self._packet(fields)
        return (width, height), self._array(fields)

    def _packet(self, fields: MessageFields) -> Events:
        fields.number('Q')  # The sequence number.
        time_base = fields.number('Q')
        encoding = fields.text()
        fields.number('B')  # The flag is_bigendian.
        content = fields.sized()
        if encoding == 'evt3':
            return self._evt3.events(content)
        if encoding != 'mono':
            raise InputError(
                f'Its events have the encoding {encoding[:40]!r}, and only evt3 and mono are read. Write them as '
                "dvs_msgs with the republisher of ROS's event_camera_tools."
            )
        words = np.frombuffer(content, '<u8')
        nanoseconds = (words & 2**32 - 1).astype(np.int64) + time_base % 1000
        times = time_base // 1000 + nanoseconds // 1000
        return Events(times, x=words >> 32 & 65535, y=words >> 48 & 32767, p=words >> 63)

    def _array(self, fields: MessageFields) -> Events:
        count = fields.number('I')
        content = fields.data[fields.at :]
        if self._is_ros2 and count:
            # Alignment packs the first row tightly. Each later one begins two bytes before a multiple of 16.
            offsets = dict(offsets=[0, 2, 6, 10, 14], itemsize=16)
            padded = bytes(2) + content + bytes(3)
            rows = np.frombuffer(padded, np.dtype(_ROW | offsets), count).copy()
            rows[0] = np.frombuffer(content[:13], np.dtype(_ROW))[0]
        else:
            rows = np.frombuffer(content, np.dtype(_ROW), count)
        times = rows['seconds'].astype(np.int64) * 1_000_000 + rows['nanoseconds'] // 1000
        return Events(times, rows['x'], rows['y'], rows['p'] != 0)
