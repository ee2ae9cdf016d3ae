"""Each format written from its specification, independently of the readers."""

import importlib.util
import itertools
import struct

import h5py
import hdf5plugin
import numpy as np

from tests.helpers import as_rows

HAS_ROS = importlib.util.find_spec('rosbags') is not None


def dat(path, events, size=(40, 30), kind=12, header=None):
    if header is None:
        header = '% Data file containing CD events.\n% Version 2\n' + (
            f'% Height {size[1]}\n% Width {size[0]}\n' if size else ''
        )
    address = events.x.astype(np.int64) + events.y.astype(np.int64) * 2**14 + events.p.astype(np.int64) * 2**28
    records = np.stack([events.t % 2**32, address], axis=1).astype('<u4')
    path.write_bytes((header.encode() + bytes([kind, 8]) if header else b'') + records.tobytes())
    return path


def _evt2_words(events, vector):
    words, high = [], None
    for t, x, y, p in as_rows(events).tolist():
        if t >> 6 != high:
            high = t >> 6
            words.append((8 << 28 | high % 2**28, 0))
        words.append((p << 28 | (t & 63) << 22 | (x - x % vector) << 11 | y, 1 << x % vector))
    return np.array(words, '<u4').reshape(-1, 2)


def evt2(path, events):
    path.write_bytes(b'% evt 2.0\n% geometry 40x30\n% end\n' + _evt2_words(events, 1)[:, 0].tobytes())
    return path


def evt21(path, events, legacy=False):
    header = f'% format EVT21;height=30;width=40{";endianness=legacy" if legacy else ""}\n% end\n'
    path.write_bytes(header.encode() + _evt2_words(events, 32)[:, :: 1 if legacy else -1].tobytes())
    return path


def evt3(path, events):
    words, high = [], events.t[0] >> 12 if len(events) else 0
    for number, (t, x, y, p) in enumerate(as_rows(events).tolist()):
        words += [8 << 12 | step % 4096 for step in range(high, (t >> 12) + 1)]  # A camera skips no step.
        high = t >> 12
        words += [6 << 12 | t & 4095, y]
        words += [2 << 12 | p << 11 | x] if number % 2 else [3 << 12 | p << 11 | x - x % 12, 4 << 12 | 1 << x % 12]
    path.write_bytes(b'% evt 3.0\n% geometry 40x30\n% end\n' + np.array(words, '<u2').tobytes())
    return path


def hdf5(path, events, size=(40, 30)):
    with h5py.File(path, 'w') as file:
        for name, dtype in dict(t='i8', x='u2', y='u2', p='i2').items():
            file[f'events/{name}'] = getattr(events, name).astype(dtype)
        if size:
            file['events/width'], file['events/height'] = size
    return path


def dsec(path, events):
    offset = int(events.t[0]) if len(events) else 0
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, 'w') as file:
        for name, values in dict(
            t=(events.t - offset).astype('u4'), x=events.x.astype('u2'), y=events.y.astype('u2'), p=events.p
        ).items():
            file.create_dataset(f'events/{name}', data=values, **(hdf5plugin.Blosc() if len(events) else {}))
        file['t_offset'] = offset
        file['ms_to_idx'] = np.searchsorted(
            events.t - offset, np.arange(0, events.t.max(initial=0) - offset, 1000)
        ).astype('u8')
    return path


def plain_npy(path, events):
    np.save(path, np.asfortranarray(as_rows(events)))
    return path


def structured_npy(path, events):
    rows = np.zeros(len(events), [('x', 'u2'), ('y', 'u2'), ('p', '?'), ('t', 'u8')])
    for name in 'txyp':
        rows[name] = getattr(events, name)
    np.save(path, rows)
    return path


def npz(path, events):
    np.savez_compressed(path, t=events.t, x=events.x, y=events.y, p=2 * events.p.astype(np.int8) - 1)
    return path


def text(path, events):
    np.savetxt(path, as_rows(events), '%d')
    return path


def aedat2(path, events, size=(40, 30)):
    """With a word of the IMU after each event."""
    address = (size[1] - 1 - events.y.astype('i8')) << 22 | (size[0] - 1 - events.x) << 12 | events.p.astype('i8') << 11
    words = np.stack([address, events.t, address | 1 << 31, events.t], axis=1) % 2**32
    path.write_bytes(b'#!AER-DAT2.0\r\n# A comment\r\n' + words.astype('>u4').tobytes())
    return path


def _runs(values, bits, code):
    """ECF's runs: a value above a length, whose largest value says that a longer one follows."""
    most = 2**bits - 1
    for value, length in ((value, len(list(run))) for value, run in itertools.groupby(values)):
        yield struct.pack(code, value << bits | min(length, most)) + struct.pack('<H', length) * (length >= most)


def _four_in_three(values, bits, code):
    third = bits // 3
    for a, b, c, d in np.pad(values, (0, -len(values) % 4)).reshape(-1, 4).tolist():
        low_b, low_c = b % 2**third, c % 2 ** (2 * third)
        yield struct.pack(code, a << third | low_b, b >> third << 2 * third | low_c, c >> 2 * third << bits | d)


def ecf_chunk(events, mode):
    t, x, y, p = as_rows(events).T
    parts, before = [struct.pack('<IQ', 4 * len(t) + {'A': 2, 'B': 1, 'C': 0}[mode], t[0])], int(t[0])
    for time, run in itertools.groupby(t.tolist()):
        step, before = time - before, time
        if step >= 15:
            parts.append(bytes(0xF0 | int(digit, 16) for digit in f'{step:x}'[::-1]))
        parts += _runs([step * (step < 15) for _ in run], 4, '<B')
    if mode == 'A':
        return b''.join([*parts, *_four_in_three(y << 12 | x << 1 | p, 24, '<3I')])
    parts += _runs(y.tolist(), 5, '<H')
    if mode == 'B':
        return b''.join([*parts, *_four_in_three(x << 1 | p, 12, '<3H')])
    words, last = [], 0
    for column in x.tolist():
        if words and last < column <= (words[-1] >> 5) + 5:
            words[-1] |= 32 >> column - (words[-1] >> 5)
        else:
            words.append(column << 5)
        last = column
    return b''.join([*parts, np.array(words, '<u2').tobytes(), *_runs(p.tolist(), 7, '<B')])


def ecf(path, events, size=(40, 30), chunk=170):
    """The chunks take the three modes in turn."""
    kind = np.dtype([('x', '<u2'), ('y', '<u2'), ('p', '<i2'), ('t', '<i8')], align=True)
    with h5py.File(path, 'w') as file:
        file.attrs['geometry'] = '{}x{}'.format(*size)
        options = dict(maxshape=(None,), chunks=(chunk,), compression=0x8ECF, allow_unknown_filter=True)
        rows = file.create_dataset('CD/events', (len(events),), kind, **options)
        for low, mode in zip(range(0, len(events), chunk), itertools.cycle('ABC')):
            rows.id.write_direct_chunk((low,), ecf_chunk(events[low : low + chunk], mode))
    return path


FORMATS = {
    'a.aedat': aedat2,
    'ecf.hdf5': ecf,
    'a_td.dat': dat,
    'evt2.raw': evt2,
    'evt21.raw': evt21,
    'legacy.raw': lambda path, events: evt21(path, events, legacy=True),
    'evt3.raw': evt3,
    'a_td.h5': hdf5,
    'events.h5': dsec,
    'plain.npy': plain_npy,
    'structured.npy': structured_npy,
    'a.npz': npz,
    'a.txt': text,
}
