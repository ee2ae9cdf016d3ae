"""Our AEDAT4 reader against the aedat package."""

import io
import struct

import lz4.frame
import numpy as np
import pytest
import zstandard

from mmevent import Events, open_events
from mmevent.io.formats.aedat4 import _field, _sized
from tests.helpers import assert_same_events

aedat = pytest.importorskip('aedat')


def recompressed(path, code, compress):
    """The real file, which has LZ4, with another compression and without its index."""
    file = io.BytesIO(path.read_bytes())
    magic, header = file.read(14), bytearray(_sized(file))
    (stop,) = struct.unpack_from('<q', header, _field(header, 1))
    struct.pack_into('<i', header, _field(header, 0), code)
    struct.pack_into('<q', header, _field(header, 1), -1)
    parts = [magic, struct.pack('<i', len(header)), header]
    while file.tell() < (stop if stop > 0 else path.stat().st_size):
        stream, packet = file.read(4), compress(lz4.frame.decompress(_sized(file)))
        parts += [stream, struct.pack('<i', len(packet)), packet]
    return b''.join(parts)


@pytest.mark.parametrize('compression', [None, (0, bytes), (3, zstandard.compress)], ids=['lz4', 'none', 'zstd'])
def test_a_real_recording_with_each_compression(shared, tmp_path, compression):
    path = real = shared / 'samples/aedat4/davis346.aedat4'
    if compression:
        path = tmp_path / 'other.aedat4'
        path.write_bytes(recompressed(real, *compression))
    rows = np.concatenate([packet['events'] for packet in aedat.Decoder(str(path)) if 'events' in packet])
    file = open_events(path)
    assert file.size == (346, 260) and len(rows) == 6676
    assert_same_events(file.read(), Events(*(rows[name] for name in rows.dtype.names)))
