"""Pictures in bags that the package rosbags writes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest

from mmevent import DataWarning, InputError, open_pictures, pictures_of
from tests.io.pictures.writers import noise
from tests.io.test_bags import DEFINITIONS, rosbag1, rosbag2, typesys

pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')
NOW = 1_600_000_000_000_000
DELAY = 30_000


class Topics:
    def __init__(self, writer, is_ros1):
        self.writer = writer
        self.is_ros1 = is_ros1
        self.store = typesys.get_typestore(typesys.Stores.ROS1_NOETIC if is_ros1 else typesys.Stores.ROS2_HUMBLE)
        for name, text in DEFINITIONS.items():
            self.store.register(typesys.get_types_from_msg(text, name))
        self.connections = {}

    def write(self, topic, kind, stamp, *fields, recorded=None):
        types = self.store.types
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        time = types['builtin_interfaces/msg/Time'](stamp // 10**6, stamp % 10**6 * 1000)
        message = types[kind](types['std_msgs/msg/Header'](*[7] * self.is_ros1, time, 'cam'), *fields)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.writer.write(self.connections[topic], 1000 * (recorded or stamp + DELAY), serialize(message, kind))

    def image(self, topic, stamp, pixels, encoding='mono8', **options):
        rows = np.pad(np.ascontiguousarray(pixels).view('u1').reshape(len(pixels), -1), ((0, 0), (0, 3)))
        fields = (*pixels.shape[:2], encoding, int(pixels.dtype.byteorder == '>'), rows.shape[1], rows.ravel())
        self.write(topic, 'sensor_msgs/msg/Image', stamp, *fields, **options)

    def events(self, topic, stamp, first_time):
        fields = (30, 40, 0, 1000 * first_time, 'mono', False, np.zeros(8, 'u1'))
        self.write(topic, 'event_camera_msgs/msg/EventPacket', stamp, *fields)


@contextmanager
def bag(path):
    storage = rosbag2.StoragePlugin.MCAP if path.name == 'mcap' else rosbag2.StoragePlugin.SQLITE3
    is_ros1 = path.suffix == '.bag'
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage) as writer:
        yield Topics(writer, is_ros1)


@pytest.mark.parametrize('name', ['a.bag', 'sqlite', 'mcap'])
def test_raw_and_compressed_pictures_of_each_camera(tmp_path, name):
    times = [NOW + 400_000 * number for number in range(5)]
    with bag(tmp_path / name) as topics:
        for side in ('left', 'right'):
            topics.events(f'/davis/{side}/events', NOW, NOW)
        for number, time in enumerate(times):
            topics.image('/davis/left/image_raw', time, noise(number), recorded=times[number | 1 if number < 4 else 4])
            topics.image('/davis/left/rendering', time, noise(99))
            png = cv2.imencode('.png', noise(number, (3,)))[1].ravel()
            topics.write('/davis/right/image_raw/compressed', 'sensor_msgs/msg/CompressedImage', time, 'png', png)
    for camera, channels in (('left', ()), ('right', (3,))):
        pictures = pictures_of(tmp_path / name, camera=camera)
        assert pictures.times.tolist() == times
        for number in (0, 1, 1, 4, 3, 2, 0):
            np.testing.assert_array_equal(pictures.read(number), noise(number, channels))
        with ThreadPoolExecutor(1) as pool:
            np.testing.assert_array_equal(pool.submit(pictures.read, 1).result(), noise(1, channels))
    with pytest.raises(InputError, match='It has 2 cameras'):
        open_pictures(tmp_path / name)


def test_each_encoding_gives_bgr_or_grey(tmp_path):
    colour = np.full((30, 40, 3), (20, 120, 220), np.uint8)
    deep = noise(0, dtype=np.uint16, top=2**16)
    cases = {
        'bgr8': (colour, colour),
        'rgb8': (colour[..., ::-1], colour),
        'rgba8': (cv2.cvtColor(colour, cv2.COLOR_BGR2RGBA), colour),
        'bayer_rggb8': (np.tile(np.uint8([[220, 120], [120, 20]]), (15, 20)), colour),
        'bayer_gbrg8': (np.tile(np.uint8([[120, 20], [220, 120]]), (15, 20)), colour),
        'yuv422': (np.full((30, 40, 2), (128, 235), np.uint8), np.full((30, 40, 3), 255)),
        'mono16': (deep.astype('>u2'), deep >> 8),
        '16UC1': (deep, deep >> 8),
    }
    with bag(tmp_path / 'a.bag') as topics:
        for encoding, (stored, _) in cases.items():
            topics.image(f'/{encoding}', NOW, stored, encoding)
        topics.image('/depth', NOW, deep.astype('f4'), '32FC1')
    for encoding, (_, expected) in cases.items():
        np.testing.assert_array_equal(open_pictures(tmp_path / 'a.bag', camera=f'/{encoding}').read(0), expected)
    with pytest.raises(InputError, match="the encoding '32FC1'"):
        open_pictures(tmp_path / 'a.bag', camera='depth').read(0)


def test_pictures_come_to_the_clock_of_the_events(tmp_path):
    with bag(tmp_path / 'a.bag') as topics:
        topics.events('/event_camera/events', NOW, 5000)
        topics.image('/colour/image_raw', NOW + 40_000, noise(0))
        topics.image('/colour/image_raw', 0, noise(1), recorded=NOW + 90_000)
    with pytest.warns(DataWarning) as caught:
        assert pictures_of(tmp_path / 'a.bag').times.tolist() == [45_000, 95_000]
    assert ['without a stamp' in str(caught[0].message), "ROS's clock" in str(caught[1].message)] == [True, True]


def test_a_drawing_of_events_is_no_picture(tmp_path):
    with bag(tmp_path / 'a.bag') as topics:
        topics.events('/dvs/events', NOW, NOW)
        topics.image('/dvs_rendering', NOW, noise(0))
    assert pictures_of(tmp_path / 'a.bag') is None
