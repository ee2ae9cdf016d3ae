"""Files whose times can be misread, among them those of ``cases/README.md``."""

import json
import warnings

import h5py
import numpy as np
import pytest

from mmevent import DataWarning, Events, InputError, open_events, read_boxes, write_boxes
from mmevent.labels.boxes import make_boxes
from tests.helpers import as_rows, assert_same_events, dataset, random_events
from tests.io import writers

BASE = dict(count=2000, first=1189, last=999_519, x=316_276, y=235_220, on=989)
pytestmark = pytest.mark.filterwarnings('error::mmevent.DataWarning')


def summary(events, shift=0):
    first, last = events.t[[0, -1]] - shift
    return dict(count=len(events), first=first, last=last, x=events.x.sum(), y=events.y.sum(), on=events.p.sum())


@pytest.mark.parametrize(
    ('name', 'later'), [('metavision_time_shift.hdf5', 0), ('faery.dat', 5_000_000), ('evt21_legacy_unstated.raw', 0)]
)
def test_cases_on_their_second_clock(shared, name, later):
    file = open_events(shared / 'cases' / name)
    assert summary(file.read(), (0 if name.endswith('raw') else file.time_shift) + later) == BASE


@pytest.mark.parametrize(('name', 'unit'), [('vid2e_nanoseconds.npz', 'ns'), ('float_us.txt', 'us')])
def test_cases_that_need_their_unit(shared, name, unit):
    with pytest.warns(DataWarning, match=f'{name}.*time_unit'):
        open_events(shared / 'cases' / name)
    assert summary(open_events(shared / 'cases' / name, time_unit=unit).read()) == BASE


def test_cases_whose_columns_mislead(shared):
    found = summary(open_events(shared / 'cases/voltmeter_raster_5ms.txt').read())
    assert found | dict(first=BASE['first']) == BASE
    late = open_events(shared / 'cases/seconds_first_4096_at_zero.h5').read()
    assert (len(late), late.t[-1]) == (12_000, 975_000)


def test_inspect_gives_the_share_of_duplicates(mmevent, shared, tmp_path, monkeypatch):
    warnings.simplefilter('default')
    report = json.loads(mmevent('inspect', shared / 'cases/duplicates_td.dat', '--json').out)
    assert report['duplicate_share'] == 0.4 and '40% of the events are duplicates' in report['warnings'][0]
    monkeypatch.setattr('mmevent.workflows.event_scan.SCAN_EVENTS', 7)
    path = writers.dat(tmp_path / 'a.dat', random_events(100)[np.arange(100).repeat(4)])
    assert json.loads(mmevent('inspect', path, '--json').out)['duplicate_share'] == 0.75


def write_table(path, events, scale, name='t'):
    columns = {name: events.t * scale, 'x': events.x, 'y': events.y, 'p': events.p}
    if path.suffix == '.csv':
        np.savetxt(path, np.stack(list(columns.values()), 1), '%.15g', ',', header=','.join(columns), comments='')
    elif path.suffix == '.npy':
        np.save(path, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    elif path.suffix == '.npz':
        np.savez(path, **columns)
    else:
        with h5py.File(path, 'w') as file:
            file.update({f'events/{key}': values for key, values in columns.items()})
    return path


@pytest.mark.parametrize('suffix', ['.csv', '.npy', '.npz', '.h5'])
@pytest.mark.parametrize(('unit', 'scale'), [('ns', 1000), ('ms', 1e-3), ('ms', None)])
def test_a_wrong_guess_is_questioned_and_a_stated_unit_is_used(tmp_path, suffix, unit, scale):
    events = random_events(3000)
    if scale is None:  # Whole milliseconds.
        events.t, scale = events.t // 1000 * 1000, 1e-3
    path = write_table(tmp_path / f'a{suffix}', events, scale, 'timestamp')
    with pytest.warns(DataWarning, match=f'a{suffix}.*--time-unit'):
        open_events(path)
    assert_same_events(open_events(path, time_unit=unit).read(), events)
    write_boxes(tmp_path / 'a_bbox.npy', make_boxes([900_000], [[1, 1, 9, 9]], 0))
    assert (
        len(dataset(tmp_path, layout=dict(type='prophesee', sensor_size=(40, 30), time_unit=unit)).recordings[0]) == 18
    )


@pytest.mark.parametrize(
    ('name', 'scale'),
    [('timeMs', 1e-3), ('TIMEMS', 1e-3), ('timestampNs', 1000), ('tUs', 1), ('Time Stamp (ms)', 1e-3), ('nanos', 1000)],
)
def test_a_unit_in_any_spelling_of_a_header(tmp_path, name, scale):
    events = random_events(600)
    assert_same_events(open_events(write_table(tmp_path / 'a.csv', events, scale, name)).read(), events)


def test_pixel_order_within_short_slices_is_not_taken_for_the_time(tmp_path):
    events = random_events(4000, stop=100_000)
    rows = as_rows(events)[np.lexsort([events.x, events.y, events.t // 5000])]
    assert open_events(rows).read().x.tolist() == rows[:, 1].tolist()


@pytest.mark.parametrize(
    ('name', 'shift'), [('evt2.raw', 819_200), ('evt21.raw', 819_200), ('legacy.raw', 819_200), ('evt3.raw', 815_104)]
)
def test_metavisions_shift(tmp_path, name, shift):
    events = Events([819_230, 900_000], [1, 2], [3, 4], [0, 1])
    assert open_events(writers.FORMATS[name](tmp_path / name, events)).time_shift == shift


def test_box_times_in_seconds_are_refused_and_a_frame_rates_fractions_are_not():
    for times in ([1.35], [1.6e9 + 0.05, 1.6e9 + 0.1]):
        with pytest.raises(InputError, match='seconds'):
            make_boxes(times, [[0, 0, 9, 9]] * len(times), 0)
    assert make_boxes(np.arange(1, 3) * 1e6 / 30, [[0, 0, 9, 9]] * 2, 0)['t'].tolist() == [33_333, 66_666]


def save_boxes(path, times, kind):
    rows = np.zeros(len(times), [('t', kind), *((name, 'f4') for name in 'xywh'), ('class_id', 'u1')])
    rows['t'], rows['w'], rows['h'] = np.array(times).astype(kind), 9, 9
    np.save(path, rows)
    return path


def test_box_times_in_another_unit_or_too_narrow_a_type(tmp_path):
    path = save_boxes(tmp_path / 'a_bbox.npy', [0.05, 1.35], 'f8')
    with pytest.raises(InputError, match='label_time_unit'):
        read_boxes(path)
    assert read_boxes(path, 's')['t'].tolist() == [50_000, 1_350_000]
    for kind, wrap in dict(u4=2**32, i4=2**31).items():
        with pytest.warns(DataWarning, match='unwrapped'):
            assert read_boxes(save_boxes(path, [wrap - 9, wrap + 9], kind))['t'].tolist() == [wrap - 9, wrap + 9]
    writers.dat(tmp_path / 'a_td.dat', random_events(9000, stop=2**32 + 10**7))
    save_boxes(path, [2**32 + 5_000_000], 'u4')
    with pytest.warns(DataWarning, match='Save the times as int64'):
        dataset(tmp_path)


def test_times_in_floats(tmp_path):
    events = random_events(900)
    np.savez(tmp_path / 'a.npz', t=(events.t / 1e6 + 1e6).astype('f4'), x=events.x, y=events.y, p=events.p)
    with pytest.warns(DataWarning, match='floats that are up to 62,500 us apart'):
        open_events(tmp_path / 'a.npz')
    assert read_boxes(save_boxes(tmp_path / 'a_bbox.npy', [49_999.67, 1e5], 'f8'))['t'].tolist() == [50_000, 100_000]
