"""Bags that the package rosbags writes, from the messages' public definitions."""

import shutil
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import InputError, open_events
from mmevent.labels.recording_files import find_event_files
from mmevent.utils.outputs.inputs import objection_to_replacing, protecting_inputs
from tests.helpers import as_rows, assert_same_events, random_events

pytest.importorskip('rosbags')
from rosbags import rosbag1, rosbag2, typesys

SIZED = 'std_msgs/Header header\nuint32 height\nuint32 width\n'
DEFINITIONS = {
    'dvs_msgs/msg/Event': 'uint16 x\nuint16 y\nbuiltin_interfaces/Time ts\nbool polarity',
    'dvs_msgs/msg/EventArray': f'{SIZED}dvs_msgs/Event[] events',
    'event_camera_msgs/msg/EventPacket': f'{SIZED}uint64 seq\nuint64 time_base\nstring encoding\nbool is_bigendian\n'
    'uint8[] events',
}
EVENTS = random_events(90, start=1_600_000_000_900_000, stop=1_600_000_001_100_000)


@contextmanager
def bag(path, kind):
    """Gives a function that writes events to a topic, in messages of several lengths."""
    is_ros1 = path.suffix == '.bag'
    store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.ROS2_HUMBLE)
    for name, text in DEFINITIONS.items():
        store.register(typesys.get_types_from_msg(text, name))
    Time, Event = store.types['builtin_interfaces/msg/Time'], store.types['dvs_msgs/msg/Event']

    def message(rows, frame):
        header = store.types['std_msgs/msg/Header'](*[7] * is_ros1, Time(1, 2), frame)
        if kind.endswith('Array'):
            events = [Event(x, y, Time(t // 10**6, t % 10**6 * 1000), bool(p)) for t, x, y, p in rows.tolist()]
            return store.types[kind](header, 30, 40, events)
        t, x, y, p = (rows - [EVENTS.t[0], 0, 0, 0]).astype('<u8').T
        words = (1000 * t | x << 32 | y << 48 | p << 63).view('u1')
        return store.types[kind](header, 30, 40, 0, 1000 * int(EVENTS.t[0]), 'mono', False, words)

    def write(topic, events):
        connection = writer.add_connection(topic, kind, typestore=store)
        for number, rows in enumerate(np.split(as_rows(events), [1, 1, 3, 40])):
            serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
            writer.write(connection, 10**9 + number, serialize(message(rows, 'c' * number), kind))

    storage = rosbag2.StoragePlugin.MCAP if path.name == 'mcap' else rosbag2.StoragePlugin.SQLITE3
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage) as writer:
        yield write


@pytest.mark.parametrize('name', ['a.bag', 'sqlite', 'mcap'])
@pytest.mark.parametrize('kind', ['dvs_msgs/msg/EventArray', 'event_camera_msgs/msg/EventPacket'])
def test_each_camera_of_each_kind_of_bag(tmp_path, name, kind):
    with bag(tmp_path / name, kind) as write:
        write('/davis/left/events', EVENTS)
        write('/davis/right/events', EVENTS[5:])
    assert open_events(tmp_path / name, camera='left').size == (40, 30)
    assert_same_events(open_events(tmp_path / name, camera='left').read(), EVENTS)
    assert_same_events(open_events(tmp_path / name, camera='/davis/right/events').read(), EVENTS[5:])
    assert find_event_files(tmp_path) == {name.removesuffix('.bag'): tmp_path / name}


@pytest.mark.parametrize('name', ['a.bag', 'sqlite', 'mcap'])
def test_cut_and_corrupted_bags_are_read_or_refused(tmp_path, name):
    with bag(tmp_path / name, 'dvs_msgs/msg/EventArray') as write:
        write('/events', EVENTS)
    source = tmp_path / name if name == 'a.bag' else next((tmp_path / name).glob(f'{name}*'))
    original = source.read_bytes()
    positions = st.sampled_from(np.flatnonzero(np.frombuffer(original, 'u1')).tolist())

    @given(st.dictionaries(positions, st.integers(0, 255), max_size=6), st.none() | positions)
    def check(changes, length):
        shutil.rmtree(tmp_path / 'damaged', ignore_errors=True)
        (damaged := tmp_path / 'damaged' / f'{abs(hash((*changes.items(), length)))}{source.suffix}').parent.mkdir()
        damaged.write_bytes(bytes(changes.get(i, byte) for i, byte in enumerate(original))[:length])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                assert open_events(damaged).read().is_sorted()
        except InputError as error:
            assert damaged.name in str(error)

    check()


@pytest.mark.parametrize('name', ['a.bag', 'sqlite', 'mcap'])
def test_a_bag_below_a_folder_with_the_signs_of_a_uri(tmp_path, name):
    (tmp_path / 'plain').mkdir()
    with bag(tmp_path / 'plain' / name, 'dvs_msgs/msg/EventArray') as write:
        write('/events', EVENTS)
    path = (tmp_path / 'plain').rename(tmp_path / 'run #1? 50%41') / name
    with protecting_inputs():
        assert_same_events(open_events(path).read(), EVENTS)
        assert all(objection_to_replacing(each) for each in path.parent.rglob('*') if each.is_file())
