"""ROS 1 and ROS 2 bags, through the package ``rosbags``."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mmevent.events.events import Events
from mmevent.io.cache import source_files
from mmevent.io.cached_file import Decoding
from mmevent.io.cameras import Camera, choose_camera
from mmevent.io.event_file import NotEventsError
from mmevent.io.formats.ros_messages import ARRAY_TYPES, PACKET_TYPES, MessageDecoder
from mmevent.utils.errors import InputError
from mmevent.utils.outputs import note_input


class _UriPath(type(Path())):  # type: ignore[misc]
    """A path that is quoted when formatted. rosbags puts it into SQLite's URI, where '#', '?' and '%' are special."""

    def __format__(self, specification: str) -> str:
        return quote(bytes(self), safe='/\\:')


def is_bag_folder(path: Path) -> bool:
    """Whether ``path`` is the folder of a ROS 2 bag."""
    return (path / 'metadata.yaml').is_file() and any(each.suffix in ('.db3', '.mcap') for each in path.iterdir())


def is_ros2_bag(path: Path) -> bool:
    """Whether a bag is of ROS 2, and not of ROS 1."""
    return path.suffix.lower() != '.bag' or path.is_dir()


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Turn whatever a damaged bag makes the parsers raise into one ``InputError``."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # On a damaged bag, the library lets the errors of all its parsers through.
        raise InputError(
            f'It is truncated, damaged or not a bag ({str(error)[:120]}). Copy it again, or mend it with '
            '`rosbag reindex` or `ros2 bag reindex`.'
        ) from error


@contextmanager
def open_bag(path: Path) -> Iterator[Any]:
    """Give the reader of ``rosbags`` for a bag of either version."""
    if importlib.util.find_spec('rosbags') is None:
        raise InputError('ROS bags need the extra "ros": pip install rosbags')
    from rosbags import rosbag1, rosbag2

    for file in source_files(path):
        note_input(file)
    library = rosbag2 if is_ros2_bag(path) else rosbag1
    with refusing_damage(), library.Reader(_UriPath(path)) as reader:
        yield reader


def topic_messages(reader: Any, topic: str, start: int | None = None) -> Iterator[tuple[int, bytes]]:
    """Give the time of recording, in nanoseconds, and the bytes of each message of ``topic``, from ``start`` on."""
    connections = [connection for connection in reader.connections if connection.topic == topic]
    return ((stamp, bytes(data)) for _, stamp, data in reader.messages(connections, start))


def decode_bag(path: Path, camera: Camera | None = None) -> Decoding:
    """Start decoding the topic of events that ``camera`` chooses."""
    with open_bag(path) as reader:
        types = {each.topic: each.msgtype for each in reader.connections}
        topics = sorted(topic for topic, kind in types.items() if kind in PACKET_TYPES + ARRAY_TYPES)
        if not topics:
            raise NotEventsError(
                f'It has no topic of events. These types are read: {", ".join(PACKET_TYPES + ARRAY_TYPES)}. '
                f'It has: {", ".join(sorted(set(types.values()))[:20])}.'
            )
        topic = topics[choose_camera(topics, camera)]
        count = sum(each.msgcount for each in reader.connections if each.topic == topic)
        begin, first = next(topic_messages(reader, topic), (0, None))
        size = None
        if first is not None:
            decode_first = MessageDecoder(types[topic], is_ros2_bag(path))
            stated_size, _ = decode_first(first)
            if all(stated_size):  # A size of 0 states nothing.
                size = stated_size
        duration = (reader.end_time - begin) // 1000

    def chunks() -> Iterator[tuple[Events, float]]:
        decode = MessageDecoder(types[topic], is_ros2_bag(path))
        with open_bag(path) as reader:
            for done, (_, data) in enumerate(topic_messages(reader, topic), 1):
                _, events = decode(data)
                yield events, done / max(count, done)

    return Decoding(size, chunks(), estimate_end=lambda first: first + duration)
