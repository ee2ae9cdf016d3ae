"""Files with pictures, written from their specifications and independently of the readers."""

import struct

import cv2
import numpy as np

SIZE = (40, 30)


def noise(seed, channels=(), dtype=np.uint8, top=256, size=SIZE):
    return np.random.default_rng(seed).integers(0, top, (size[1], size[0], *channels)).astype(dtype)


def images(folder, names):
    """Picture k is flat, with the value 10 k."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture = np.full(SIZE[::-1], 10 * number, np.uint8)
        (folder / name).write_bytes(cv2.imencode('.png', picture)[1].tobytes())
    return folder


def numbers_of(pictures):
    return [int(picture[0, 0]) // 10 for picture in pictures]


def video(path, count=60, fps=25, codec='mp4v'):
    """Each picture shows its number in binary, as eight bars."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), fps, (128, 32))
    for number in range(count):
        bars = 255 * (number >> np.arange(8) & 1).astype(np.uint8)
        writer.write(np.tile(bars.repeat(16)[None, :, None], (32, 1, 3)))
    writer.release()
    return path


def number_in_bars(picture):
    return int((picture[16, 8::16, 0] > 128) @ (1 << np.arange(8)))


def _replace_box(data, path, change):
    """Change the content of the MP4 box at ``path``, and correct the sizes of those around it."""
    at = 0
    while data[at + 4 : at + 8] != path[0]:
        at += int.from_bytes(data[at : at + 4], 'big')
    end = at + int.from_bytes(data[at : at + 4], 'big')
    content = data[at + 8 : end]
    content = _replace_box(content, path[1:], change) if path[1:] else change(content)
    return data[:at] + struct.pack('>I', len(content) + 8) + path[0] + content + data[end:]


def change_mp4(path, box, change):
    path.write_bytes(_replace_box(path.read_bytes(), f'moov/trak/{box}'.encode().split(b'/'), change))
    return path


def uneven_video(path):
    """Of its 60 pictures, the first 40 last 20 ms, and the others 80 ms."""

    def durations(content):
        [usual] = struct.unpack_from('>I', content, 12)
        return struct.pack('>6I', 0, 2, 40, usual // 2, 20, usual * 2)

    return change_mp4(video(path), 'mdia/minf/stbl/stts', durations)


def _flatbuffer(identifier, fields):
    """A root table with its size before it. A field is None, (code, number), or (count, bytes) for a vector."""
    table_at = 4 + 4 + 4 + 32
    slots = []
    table = struct.pack('<i4x', 32)
    vectors = b''
    vectors_at = table_at + 8 + 8 * len(fields)
    for field in fields:
        slots.append(0 if field is None else len(table))
        if field is None:
            table += bytes(8)
        elif isinstance(field[0], str):
            table += struct.pack(f'<{field[0]}', field[1]).ljust(8, b'\0')
        else:
            table += struct.pack('<I4x', vectors_at + len(vectors) - (table_at + len(table)))
            vectors += struct.pack('<I', field[0]) + field[1] + bytes(1)
    vtable = struct.pack(f'<{2 + len(slots)}H', 4 + 2 * len(slots), len(table), *slots).ljust(32, b'\0')
    content = struct.pack('<I', table_at) + identifier + bytes(4) + vtable + table + vectors
    return struct.pack('<I', len(content)) + content


def aedat4_frame(pixels, stamp, begin=0, end=0, duration=0, corner=(0, 0)):
    channels = 1 if pixels.ndim == 2 else pixels.shape[2]
    code = 8 * (channels - 1) + 2 * (pixels.dtype == np.uint16)
    sides = [('h', side) for side in (pixels.shape[1], pixels.shape[0], *corner)]
    content = (pixels.nbytes, pixels.tobytes())
    return _flatbuffer(
        b'FRME', [('q', stamp), None, None, ('q', begin), ('q', end), ('b', code), *sides, content, ('q', duration)]
    )


def aedat4_events(events):
    rows = np.zeros(len(events), dict(names=list('txyp'), formats=['<i8', '<i2', '<i2', 'u1'], itemsize=16))
    for name in 'txyp':
        rows[name] = getattr(events, name)
    return _flatbuffer(b'EVTS', [(len(rows), rows.tobytes())])


def aedat4(path, streams):
    """``streams`` are (camera, output, packets), where the output 'events' has events and any other has pictures."""
    nodes = ''
    packets = b''
    for number, (camera, output, own) in enumerate(streams):
        kind = 'EVTS' if output == 'events' else 'FRME'
        nodes += (
            f'<node name="{number}"><attr key="typeIdentifier">{kind}</attr>'
            f'<attr key="originalOutputName">{output}</attr><node name="info"><attr key="sizeX">{SIZE[0]}</attr>'
            f'<attr key="sizeY">{SIZE[1]}</attr><attr key="source">{camera}</attr></node></node>'
        )
        packets += b''.join(struct.pack('<ii', number, len(packet)) + packet for packet in own)
    description = f'<dv><node name="outInfo">{nodes}</node></dv>'.encode()
    header = _flatbuffer(b'IOHE', [('i', 0), ('q', -1), (len(description), description)])
    path.write_bytes(b'#!AER-DAT4.0\r\n' + header + packets)
    return path


def aedat2_words(picture, reset_time, signal_time):
    """The rows of address and time of one picture, as jAER stores them. A pass takes 10 us for each column."""
    height, width = picture.shape
    x, y = np.mgrid[width - 1 : -1 : -1, height - 1 : -1 : -1].reshape(2, -1)
    place = 1 << 31 | y << 22 | x << 12
    resets = 1023 - (x + y) % 4  # Each pixel has a level of its own.
    signals = resets - 4 * picture[height - 1 - y, x].astype(np.int64)
    delays = 10 * (width - 1 - x)
    return np.r_[np.c_[place | resets, reset_time + delays], np.c_[place | 1 << 10 | signals, signal_time + delays]]


def aedat2(path, events, *pictures_words):
    event_words = np.c_[(SIZE[1] - 1 - events.y.astype('i8')) << 22 | (SIZE[0] - 1 - events.x) << 12, events.t]
    imu_words = np.c_[np.full(len(events), 1 << 31 | 3 << 10), events.t]
    words = np.concatenate([event_words, imu_words, *pictures_words])
    words = words[np.argsort(words[:, 1], kind='stable')]
    path.write_bytes(b'#!AER-DAT2.0\r\n' + (words % 2**32).astype('>u4').tobytes())
    return path
