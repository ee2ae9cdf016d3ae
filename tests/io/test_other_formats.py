"""ECF, AEDAT 2.0, files with several cameras, and conversion to DAT. ``test_readers`` covers what all formats share."""

import warnings

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmevent import DataWarning, Events, InputError, open_events
from mmevent.io.formats import ecf
from tests.helpers import assert_same_events, dataset, random_events, write_recording
from tests.io import writers

SIZE = (40, 30)
BASE = (2000, 316_276, 235_220, 989)


def sums(events):
    return len(events), events.x.sum(), events.y.sum(), events.p.sum()


@pytest.mark.parametrize(
    ('name', 'camera'),
    [
        ('v2e.h5', None),
        ('m3ed_data.h5', 'left'),
        ('dv_stereo.aedat4', 0),
        ('jaer_writer.txt', None),
        ('v2e_signal_noise.txt', None),
        ('with_metadata.npz', None),
    ],
)
def test_cases_give_the_base(shared, name, camera):
    events = open_events(shared / 'cases' / name, camera=camera).read()
    assert sums(events) == BASE and events.t[-1] - events.t[0] == 999_519 - 1189


@pytest.mark.parametrize('name', ['m3ed_data.h5', 'dv_stereo.aedat4'])
def test_several_cameras_need_a_choice(shared, name):
    with pytest.raises(InputError, match=rf'{name}.*2 cameras: 0 \(.*--camera'):
        open_events(shared / 'cases' / name)
    with pytest.raises(InputError, match="'middle' is not one of its cameras"):
        open_events(shared / 'cases' / name, camera='middle')


def test_aedat4_that_is_cut_or_states_a_wrong_size(shared):
    with pytest.warns(DataWarning, match='dv_unclosed_midpacket'):
        assert sums(open_events(shared / 'cases/dv_unclosed_midpacket.aedat4').read())[:2] == (1800, 286_686)
    assert open_events(shared / 'cases/v2e_wrong_size.aedat4', (128, 96)).size == (128, 96)
    with pytest.raises(InputError, match='640x480 sensor'):
        open_events(shared / 'cases/v2e_wrong_size.aedat4', (64, 48))


def test_v2e_writes_the_same_events_in_both_formats(shared):
    paths = [shared / f'samples/aedat2/v2e_tennis.{kind}' for kind in ('aedat', 'h5')]
    aedat, hdf5 = (open_events(path, (240, 180), time_unit='ms').read() for path in paths)
    hdf5.t = aedat.t  # This fork of v2e writes the number of the step there.
    assert_same_events(aedat, hdf5)
    with pytest.raises(InputError, match='--sensor-size'):
        open_events(shared / 'samples/aedat2/v2e_tennis.aedat')


def test_the_camera_reaches_datasets_and_commands(tmp_path, mmevent):
    write_recording(tmp_path, 'a', [50_000, 100_000])
    (tmp_path / 'a_td.dat').unlink()
    sides = {side: random_events(count, stop=100_000) for side, count in dict(left=700, right=900).items()}
    with h5py.File(tmp_path / 'a.h5', 'w') as file:  # As in MVSEC.
        for side, events in sides.items():
            file[f'davis/{side}/events'] = np.stack([events.x, events.y, events.t / 1e6, 2.0 * events.p - 1], axis=1)
    for side, events in sides.items():
        data = dataset(tmp_path, layout=dict(type='prophesee', sensor_size=SIZE, camera=side))
        assert_same_events(data.recordings[0].source.file.read(), events)
        assert f' {len(events)}\n' in mmevent('inspect', tmp_path / 'a.h5', '--camera', side).out
    assert '--camera' in mmevent('inspect', tmp_path, '--sensor-size', '40x30', status=1).err


def test_ecf_with_long_runs(tmp_path):
    events = Events(np.repeat([5, 6, 10**9], 400), np.arange(1200) % 40, np.repeat([3, 29], 600), np.ones(1200))
    assert_same_events(open_events(writers.ecf(tmp_path / 'a.hdf5', events, chunk=399)).read(), events)


@given(mode=st.sampled_from('ABC'), data=st.data())
def test_a_damaged_ecf_chunk_stays_inside_its_arrays(mode, data):
    chunk = bytearray(writers.ecf_chunk(random_events(100, stop=500), mode))
    places = st.integers(0, len(chunk) - 1) | st.integers(0, 12)
    for place, byte in data.draw(st.dictionaries(places, st.sampled_from([0, 15, 31, 127, 255]), max_size=8)).items():
        chunk[place] = byte
    memory = np.full((2, 70_000), -7)
    cut = np.frombuffer(bytes(chunk[: data.draw(st.none() | places)]), np.uint8)
    assert -1 <= ecf._decode_chunk(cut, memory[0, 50:170], memory[1, 50:170]) <= 120
    assert (memory[:, :50] == -7).all() and (memory[:, 170:] == -7).all()


def test_a_cut_ecf_chunk_is_refused_by_name(tmp_path):
    path = writers.ecf(tmp_path / 'a.hdf5', random_events(1000))
    with h5py.File(path, 'r+') as file:
        chunks = file['CD/events'].id
        chunks.write_direct_chunk((340,), chunks.read_direct_chunk((340,))[1][:-9])
    with pytest.raises(InputError, match=r'a.hdf5.*chunk 2 is damaged'):
        open_events(path).read()


@pytest.mark.parametrize(
    ('name', 'content', 'remedy'),
    [('a.es', b'', 'faery'), ('a.xyz', b'', 'write_dat'), ('a.aedat', b'#!AER-DAT3.1\r\n', 'dv_converter')],
)
def test_other_formats_name_a_converter(tmp_path, name, content, remedy):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f'{name}.*{remedy}'):
        open_events(tmp_path / name)


@pytest.mark.parametrize('name', writers.FORMATS)
def test_any_file_converts_to_dat(tmp_path, mmevent, name):
    events = random_events(1000, start=3000)
    path = writers.FORMATS[name](tmp_path / name, events)
    mmevent('convert', 'events', path, tmp_path / 'out.dat', '--sensor-size', '40x30')
    assert open_events(tmp_path / 'out.dat').size == SIZE
    assert_same_events(open_events(tmp_path / 'out.dat').read(), events)
    assert 'input' in mmevent('convert', 'events', tmp_path / 'out.dat', tmp_path / 'out.dat', status=1).err


def test_labels_in_unix_time_still_fit_the_converted_file(tmp_path, mmevent):
    start = 1_672_932_172_300_000
    events = random_events(3000, start=start, stop=start + 200_000)
    for folder in ('source', 'converted'):
        write_recording(tmp_path / folder, 'a', [start + 100_000, start + 150_000], events=random_events(1))
        (tmp_path / folder / 'a_td.dat').unlink()
    writers.hdf5(tmp_path / 'source/a.h5', events)
    assert '1672932172000000' in mmevent('convert', 'events', tmp_path / 'source', tmp_path / 'converted').out
    with warnings.catch_warnings():
        warnings.simplefilter('error', DataWarning)
        source, converted = (dataset(tmp_path / folder)[0]['inputs'] for folder in ('source', 'converted'))
    assert source.sum() > 500 and source.equal(converted)
