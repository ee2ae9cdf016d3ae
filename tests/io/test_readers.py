import json
import pickle
import warnings

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, Events, InputError, open_events, read_boxes, write_dat
from mmevent.io.formats import raw
from tests.helpers import as_rows, assert_same_events, random_events, write_recording
from tests.io import writers

SIZE = (40, 30)
every_format = pytest.mark.parametrize('name', writers.FORMATS)


def opened(tmp_path, name, events):
    return open_events(writers.FORMATS[name](tmp_path / name, events), SIZE)


def test_real_samples_match_independent_decoders(shared):
    known = {}
    for table in ('expected.json', 'expected_other_formats.json')[: 2 if writers.HAS_ROS else 1]:
        known |= json.loads((shared / 'samples' / table).read_text())
    for name, expected in known.items():
        expected.setdefault('backward_steps', 0)
        file = open_events(shared / 'samples' / name, (240, 180) if 'v2e' in name else None)
        events = file.read()
        sums = dict(sum_x=events.x.sum(), sum_y=events.y.sum(), on=events.p.sum(), backward_steps=0)
        times = dict(t_first=file.first_time, t_last=file.last_time)
        assert dict(width=file.width, height=file.height, events=len(events), **times, **sums) == expected, name
    text = open_events(shared / 'samples/text/events.txt').read()
    assert (len(text), as_rows(text)[1].tolist()) == (17, [780, 158, 59, 0])
    assert len(read_boxes(shared / 'samples/boxes/1mpx_bbox.npy')) == 22_459
    assert len(read_boxes(shared / 'samples/boxes/dsec_tracks.npy')) == 912


@every_format
def test_any_window_holds_exactly_its_events(tmp_path, name, monkeypatch):
    monkeypatch.setattr(raw, 'BLOCK_BYTES', 64)  # The decoders' state must carry over from block to block.
    events = random_events(2000, start=5000, stop=300_000)
    file = pickle.loads(pickle.dumps(opened(tmp_path, name, events)))
    assert_same_events(file.read(), events)
    times = st.integers(-10, 310_000) | st.sampled_from(events.t.tolist())

    @given(times, times)
    def check(start, stop):
        expected = events[(events.t >= start) & (events.t < stop)]
        assert_same_events(file.read(start, stop), expected)
        assert_same_events(file.read_packed(start, stop).unpack(), expected)

    check()


@every_format
def test_empty_file(tmp_path, name):
    file = opened(tmp_path, name, Events.empty())
    assert (len(file.read()), len(file.read_packed(0, 100)), file.first_time, file.last_time) == (0, 0, None, None)


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy', 'a.txt', 'a.aedat'])
def test_dirty_events_are_repaired_the_same_in_every_window(tmp_path, name):
    events = random_events(4000, start=3000, stop=200_000)
    events.t[5::7] -= np.random.default_rng(0).integers(0, 3000, len(events.t[5::7]))
    events.x[::50], events.y[3::90] = (-1, -300) if 'aedat' in name else (41, 16_000)
    file = opened(tmp_path, name, events)
    expected = Events(np.maximum.accumulate(events.t), events.x, events.y, events.p)[
        (events.x % 2**14 < 40) & (events.y % 2**14 < 30)
    ]
    with pytest.warns(DataWarning, match=f'{name}: dropped {len(events) - len(expected)} events'):
        assert_same_events(file.read(), expected)
    for read in (file.read, lambda start, stop: file.read_packed(start, stop).unpack()):
        assert_same_events(Events.concatenate([read(t, t + 777) for t in range(0, 200_000, 777)]), expected)


@pytest.mark.parametrize('value', [33014, -1, 2**32 + 5, np.nan])
def test_impossible_coordinates_do_not_wrap_onto_the_sensor(value):
    file = open_events(np.array([[1, 2, 3, 1], [2, 2, value, 0], [3, 4, 5, -1]]), SIZE)
    with pytest.warns(DataWarning):
        assert as_rows(file.read()).tolist() == [[1, 2, 3, 1], [3, 4, 5, 0]]
    assert file.dropped == 1


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy'])
def test_a_clock_that_restarts_is_refused(tmp_path, name):
    file = opened(tmp_path, name, Events.concatenate([random_events(500), random_events(500)]))
    with pytest.raises(InputError, match=f'{name}.*steps back'):
        file.read()


@pytest.mark.parametrize(
    ('name', 'wrap'),
    [('a_td.dat', 2**32), ('a.aedat', 2**31), ('evt2.raw', 2**34), ('evt21.raw', 2**34), ('evt3.raw', 2**24)],
)
def test_time_wraps(tmp_path, name, wrap, monkeypatch):
    monkeypatch.setattr(raw, 'BLOCK_BYTES', 256)
    events = random_events(3000, start=wrap - 100_000, stop=wrap + 100_000)
    file = opened(tmp_path, name, events)
    assert_same_events(file.read(), events)
    assert_same_events(
        file.read_packed(wrap - 5000, wrap + 5000).unpack(), events[np.abs(events.t + 0.5 - wrap) < 5000]
    )


def test_dat_of_many_hours_is_found_by_time(tmp_path):
    events = random_events(5000, stop=5 * 2**32)
    file = opened(tmp_path, 'a_td.dat', events)
    assert_same_events(file.read(events.t[4000], events.t[4100]), events[4000:4100])
    assert file.last_time == events.t[-1]


@pytest.mark.parametrize('name', ['events.h5', 'plain.npy', 'structured.npy', 'a.txt'])
def test_unix_time_stays_exact(tmp_path, name):
    events = random_events(500, start=1_672_932_172_785_744, stop=1_672_932_172_985_744)
    assert_same_events(
        opened(tmp_path, name, events).read_packed(events.t[100], events.t[200]).unpack(), events[100:200]
    )


@pytest.mark.parametrize(
    'header', ['', '% Version 2\n', '% date 2020\r\n% width 40\r\n% HEIGHT 30\r\n', '% Version 2\n% end\n']
)
def test_dat_headers(tmp_path, header):
    events = random_events(50)
    file = open_events(writers.dat(tmp_path / 'A_TD.DAT', events, kind=0, header=header))
    assert_same_events(file.read(), events)
    assert file.width == (40 if 'width' in header else None)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(kind=14), 'type 14'),
        (dict(header='% Version 1\n'), 'version 1'),
        (dict(size=(100_000, 30)), 'from 1 to 8192'),
        (dict(size=(64, 48)), '64x48 sensor, but sensor_size is 40x30'),
        (dict(header='% a\n' * 300_000), 'header is longer'),
    ],
)
def test_bad_dat_is_refused_by_name(tmp_path, options, message):
    with pytest.raises(InputError, match=f'a_td.dat.*{message}'):
        open_events(writers.dat(tmp_path / 'a_td.dat', random_events(5), **options), SIZE)


@pytest.mark.parametrize('name', ['a_td.dat', 'a_td.h5', 'plain.npy', 'a.npz'])
def test_truncated_file_is_refused_by_name(tmp_path, name):
    path = writers.FORMATS[name](tmp_path / name, random_events(100))
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(InputError, match=f'{name} is truncated'):
        open_events(path, SIZE)


def test_raw_cut_inside_a_word_keeps_what_came_before(tmp_path):
    events = random_events(100)
    path = writers.evt2(tmp_path / 'a.raw', events)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.warns(DataWarning, match='a.raw is truncated'):
        assert_same_events(open_events(path).read(), events[:-1])


def test_evt21_mask_gives_several_events(tmp_path):
    words = np.array([8 << 60 | 2 << 32, 1 << 60 | 5 << 54 | 32 << 43 | 7 << 32 | 0x8000_0005], '<u8')
    (tmp_path / 'a.raw').write_bytes(b'% evt 2.1\n% end\n' + words.tobytes())
    assert as_rows(open_events(tmp_path / 'a.raw').read()).tolist() == [[133, x, 7, 1] for x in (32, 34, 63)]


def test_damaged_aedat4_is_refused_by_name(shared, tmp_path):
    for number, content in enumerate([b'', (shared / 'samples/aedat4/davis346.aedat4').read_bytes()[:200]]):
        (tmp_path / f'{number}.aedat4').write_bytes(content)
        with pytest.raises(InputError, match=f'{number}.aedat4'):
            open_events(tmp_path / f'{number}.aedat4')


def test_wrong_ms_to_idx_does_not_misplace_events(tmp_path):
    events = random_events(2000, stop=200_000)
    path = writers.dsec(tmp_path / 'events.h5', events)
    with h5py.File(path, 'r+') as file:
        file['ms_to_idx'][:] = file['ms_to_idx'][:] // 2
    assert_same_events(open_events(path).read(50_000, 90_000), events[(events.t >= 50_000) & (events.t < 90_000)])


def test_prophesee_hdf5_without_compression(tmp_path):
    events = random_events(100)
    rows = np.load(writers.structured_npy(tmp_path / 'a.npy', events))
    with h5py.File(tmp_path / 'plain.hdf5', 'w') as file:
        file['CD/events'], file.attrs['geometry'] = rows, '40x30'
    assert open_events(tmp_path / 'plain.hdf5').size == SIZE
    assert_same_events(open_events(tmp_path / 'plain.hdf5').read(events.t[10]), events[10:])


@pytest.mark.parametrize('order', ['txyp', 'xypt', 'xytp'])
@pytest.mark.parametrize('in_seconds', [False, True])
def test_arrays_in_the_usual_column_orders(order, in_seconds):
    events = random_events(200)
    rows = np.stack([events.t / 1e6 if name == 't' and in_seconds else getattr(events, name) for name in order], axis=1)
    before = rows.copy()
    assert_same_events(open_events(rows).read(), events)
    np.testing.assert_array_equal(rows, before)


def test_pickled_array_is_refused(tmp_path):
    np.save(tmp_path / 'a.npy', np.array([{}], object))
    with pytest.raises(InputError, match=r'a.npy.*pickled'):
        open_events(tmp_path / 'a.npy')


def test_write_dat_matches_the_specification(tmp_path):
    events = random_events(100)
    write_dat(tmp_path / 'ours.dat', events, SIZE)
    assert (tmp_path / 'ours.dat').read_bytes() == writers.dat(tmp_path / 'spec.dat', events).read_bytes()


@pytest.mark.parametrize(
    'name', [*(name for name in writers.FORMATS if not name.endswith(('.h5', '.hdf5'))), 'a_bbox.npy']
)
def test_cut_and_corrupted_files_are_read_or_refused(tmp_path, name):
    path = tmp_path / name
    if name in writers.FORMATS:
        writers.FORMATS[name](path, random_events(60, stop=20_000))
    else:
        write_recording(tmp_path, 'a', [1, 2, 3])
    original = path.read_bytes()
    positions = st.integers(0, len(original) - 1)

    @given(st.dictionaries(positions, st.integers(0, 255), max_size=6), st.none() | positions)
    def check(changes, length):
        damaged = tmp_path / f'{abs(hash((*changes.items(), length)))}{name}'
        damaged.write_bytes(bytes(changes.get(i, byte) for i, byte in enumerate(original))[:length])
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                if name not in writers.FORMATS:
                    assert (np.diff(read_boxes(damaged)['t'].astype(float)) >= 0).all()
                    return
                file = open_events(damaged, SIZE)
                for events in (file.read_packed(5000, 15_000).unpack(), file.read()):
                    assert events.is_sorted()
                    assert len(events.inside(SIZE)) == len(events)
        except InputError as error:
            assert damaged.name in str(error)

    check()


@pytest.mark.parametrize(('field', 'scale'), [('timestamp_ns', 1000), ('t_ms', 1e-3), ('time_us', 1.0)])
def test_a_unit_in_a_fields_name(tmp_path, field, scale):
    events = random_events(50)
    columns = {field: events.t * scale, 'x': events.x, 'y': events.y, 'polarity': events.p}
    np.save(tmp_path / 'a.npy', np.rec.fromarrays(list(columns.values()), names=list(columns)))
    np.savez(tmp_path / 'a.npz', **columns)
    with h5py.File(tmp_path / 'a.h5', 'w') as file:
        file.update({f'events/{name}': values for name, values in columns.items()})
    for suffix in ('npy', 'npz', 'h5'):
        assert_same_events(open_events(tmp_path / f'a.{suffix}').read(events.t[9]), events[9:])


def test_corrupted_aedat4_never_ends_the_process(shared, tmp_path):
    original, rng, refused = (shared / 'samples/aedat4/davis346.aedat4').read_bytes(), np.random.default_rng(0), 0
    for position in range(14, 62, 4):  # The offsets of the header's table.
        path = tmp_path / f'{position}.aedat4'
        path.write_bytes(original[:position] + rng.bytes(4) + original[position + 4 :])
        try:
            assert len(open_events(path).read()) <= 6676
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    assert refused
