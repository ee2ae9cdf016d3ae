"""ROS's messages ``Image`` and ``CompressedImage``."""

import cv2
import numpy as np

from mmevent.io.formats.ros_messages import MessageFields
from mmevent.io.pictures.image_files import decode_image
from mmevent.utils.errors import InputError

RAW_TYPE = 'sensor_msgs/msg/Image'
COMPRESSED_TYPE = 'sensor_msgs/msg/CompressedImage'
# ROS names a Bayer pattern by its first two rows, and OpenCV by the middle of its second.
_BAYER = dict(
    rggb=cv2.COLOR_BayerBG2BGR, bggr=cv2.COLOR_BayerRG2BGR, gbrg=cv2.COLOR_BayerGR2BGR, grbg=cv2.COLOR_BayerGB2BGR
)
_COLOURS: dict[str, tuple[int, int | None]] = dict(
    mono=(1, None),
    bgr=(3, None),
    bgra=(4, None),
    rgb=(3, cv2.COLOR_RGB2BGR),
    rgba=(4, cv2.COLOR_RGBA2BGR),
    **{f'bayer_{pattern}': (1, conversion) for pattern, conversion in _BAYER.items()},
)
_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f'{name}{bits}': (bits, *layout) for name, layout in _COLOURS.items() for bits in (8, 16)},
    **{f'{bits}uc{channels}': (bits, channels, None) for bits in (8, 16) for channels in (1, 3, 4)},
    **dict.fromkeys(('yuv422', 'uyvy'), (8, 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(('yuv422_yuy2', 'yuyv'), (8, 2, cv2.COLOR_YUV2BGR_YUY2)),
}
"""The bits and the channels of each encoding, and OpenCV's conversion to BGR if it needs one."""


def _raw_picture(fields: MessageFields) -> np.ndarray:
    height = fields.number('I')
    width = fields.number('I')
    encoding = fields.text()
    byte_order = '>' if fields.number('B') else '<'
    row_bytes = fields.number('I')
    if encoding.lower() not in _ENCODINGS:
        raise InputError(f'Its pictures have the encoding {encoding[:40]!r}. These are read: {", ".join(_ENCODINGS)}.')
    bits, channels, conversion = _ENCODINGS[encoding.lower()]
    rows = np.frombuffer(fields.sized(), np.uint8).reshape(height, row_bytes)
    values = rows[:, : width * channels * bits // 8].copy().view(f'{byte_order}u{bits // 8}')
    picture = values.astype(f'u{bits // 8}', copy=False).reshape(height, width, channels)
    if not picture.size:
        raise ValueError('a picture is empty')
    if conversion is not None:
        return cv2.cvtColor(picture, conversion)
    if channels == 1:
        return picture[:, :, 0]
    return picture


def _compressed_picture(fields: MessageFields) -> np.ndarray:
    original_encoding = fields.text().partition(';')[0].lower()  # The field reads 'rgb8; jpeg compressed bgr8'.
    picture = decode_image(fields.sized(), 'A compressed picture')
    if original_encoding.startswith('bayer_') and original_encoding in _ENCODINGS and picture.ndim == 2:
        return cv2.cvtColor(picture, _BAYER[original_encoding[6:10]])
    return picture


def decode_picture(data: bytes, message_type: str, is_ros2: bool) -> np.ndarray:
    """The picture of one message, as grey, BGR or BGRA."""
    fields = MessageFields(data, is_ros2)
    fields.header()
    if message_type == RAW_TYPE:
        return _raw_picture(fields)
    return _compressed_picture(fields)
