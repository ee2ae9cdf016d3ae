"""The pictures of a ROS 1 or ROS 2 bag, at the stamps in their headers."""

import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from posixpath import dirname
from typing import Any

import numpy as np

from mmevent.io.cameras import Camera
from mmevent.io.formats.ros_bags import is_ros2_bag, open_bag, refusing_damage, topic_messages
from mmevent.io.formats.ros_messages import ARRAY_TYPES, PACKET_TYPES, MessageDecoder, MessageFields
from mmevent.io.pictures.camera_choice import choose_pictures
from mmevent.io.pictures.open_readers import borrowed_reader
from mmevent.io.pictures.ros_images import COMPRESSED_TYPE, RAW_TYPE, decode_picture
from mmevent.io.pictures.stored_index import Entry, IndexedSource

_FURTHEST_WITHOUT_SEEKING = 500_000_000  # Nanoseconds.
_LONGEST_DELAY = 1_000_000
"""Events that are further than this from the stamp of their own packet are on the sensor's clock, and not on ROS's."""


def _placed_messages(reader: Any, topic: str, start: int | None = None) -> Iterator[tuple[tuple[int, int], bytes]]:
    """Give each message with its place: the time of its recording, and how many others came at that time."""
    place = (-1, 0)
    for time, data in topic_messages(reader, topic, start):
        if time == place[0]:
            place = time, place[1] + 1
        else:
            place = time, 0
        yield place, data


class _TopicReader:
    """An open bag, which goes on from the message that it read last where that is near."""

    def __init__(self, path: Path, topic: str) -> None:
        self._stack = ExitStack()
        self._reader = self._stack.enter_context(open_bag(path))
        self._topic = topic
        self._messages: Iterator[tuple[tuple[int, int], bytes]] = iter(())
        self._place: tuple[int, int] | None = None
        self._data = b''

    def close(self) -> None:
        self._messages = iter(())
        self._stack.close()

    def read(self, place: tuple[int, int]) -> bytes:
        if self._place is None or place < self._place or place[0] > self._place[0] + _FURTHEST_WITHOUT_SEEKING:
            self._messages = _placed_messages(self._reader, self._topic, place[0])
            self._place = None
        while self._place != place:
            self._place, self._data = next(self._messages)
        return self._data


def _closeness(pictures: str, events: str) -> int:
    """A driver publishes /left/events beside /left/image_raw, and image_transport adds /left/image_raw/compressed."""
    if dirname(pictures) == dirname(events):
        return 2 + pictures.endswith('/image_raw')
    return int(pictures.startswith(f'{dirname(events)}/'))


class BagPictures(IndexedSource):
    """The pictures of one topic."""

    def __init__(self, path: Path, camera: Camera | None = None) -> None:
        with open_bag(path) as reader:
            self._types = {each.topic: each.msgtype for each in reader.connections if each.msgcount}
        event_topics = sorted(topic for topic, kind in self._types.items() if kind in PACKET_TYPES + ARRAY_TYPES)
        topics = sorted(topic for topic, kind in self._types.items() if kind in (RAW_TYPE, COMPRESSED_TYPE))
        if camera not in topics:  # The drivers' renderers publish drawings of the events.
            topics = [topic for topic in topics if 'render' not in topic.lower()]
        chosen = choose_pictures(topics, event_topics, camera, lambda a, b: _closeness(topics[a], event_topics[b]))
        self._topic = topics[chosen]
        self._event_topic = None
        if event_topics:
            self._event_topic = max(event_topics, key=lambda events: _closeness(self._topic, events))
        self._is_ros2 = is_ros2_bag(path)
        super().__init__(path, topic=self._topic)

    def _offset_to_events(self, reader: Any) -> int:
        """What brings a stamp to the clock of the events. Packets of EVT3 keep the sensor's, which begins at 0."""
        if self._event_topic is None or self._types[self._event_topic] not in PACKET_TYPES:
            return 0
        decode = MessageDecoder(self._types[self._event_topic], self._is_ros2)
        for recorded, data in topic_messages(reader, self._event_topic):
            _, events = decode(data)
            if len(events):
                stamp = MessageFields(data, self._is_ros2).header() or recorded
                offset = int(events.t[0]) - stamp // 1000
                if abs(offset) > _LONGEST_DELAY:
                    return offset
                break
        return 0

    def _scan(self) -> tuple[list[Entry], dict[str, int]]:
        stamped = []
        remarks: Counter[str] = Counter()
        with open_bag(self.path) as reader:
            offset = self._offset_to_events(reader)
            for place, data in _placed_messages(reader, self._topic):
                try:
                    stamped.append((MessageFields(data, self._is_ros2).header(), place))
                except (ValueError, struct.error):
                    remarks['damaged'] += 1
        entries = []
        for stamp, place in stamped:
            recorded, _ = place
            if stamp == 0 and recorded > 1000 * _LONGEST_DELAY:  # A simulation's clock truly begins at 0.
                stamp = recorded
                remarks['unstamped'] += 1
            time = stamp // 1000 + offset
            entries.append(Entry(time, time, *place))
        if offset:
            remarks['other clock'] = len(entries)
        return entries, remarks

    def read(self, position: int) -> np.ndarray:
        entry = self.entry(position)
        with refusing_damage():
            with borrowed_reader(self, lambda: _TopicReader(self.path, self._topic)) as reader:
                data = reader.read((entry.start_place, entry.stop_place))
            return decode_picture(data, self._types[self._topic], self._is_ros2)
