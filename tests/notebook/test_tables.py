"""Events to and from pandas, and tables wherever events are taken."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest

from mmevent import DataWarning, Events, InputError, open_events
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.runtime.packets import as_events
from tests.helpers import assert_same_events, random_events

UNIX = 1_700_000_000 * 10**6
EVENTS = random_events(3000, start=UNIX, stop=UNIX + 500_000)
TABLE = pd.DataFrame(dict(t=EVENTS.t, x=EVENTS.x, y=EVENTS.y, p=EVENTS.p))
DATES = pd.to_datetime(TABLE.t, unit='us')
NAMING_THEIR_UNIT = {
    'as it is': TABLE,
    'a dict': {name: TABLE[name].tolist() for name in 'pyxt'},
    'other names': TABLE.set_axis(['Timestamp', ' X', 'Ys', 'POLARITY'], axis=1),
    'further columns': TABLE.assign(x_centre=0, seconds=TABLE.t / 1e6, note='a')[::1],
    'milliseconds': TABLE.drop(columns='t').assign(**{'time [ms]': TABLE.t / 1e3}),
    'seconds by name': TABLE.drop(columns='t').assign(t_s=TABLE.t / 1e6),
    'truth values': TABLE.assign(p=TABLE.p == 1),
    'signs': TABLE.assign(p=2 * TABLE.p.astype(int) - 1),
    'floats': TABLE.astype(float),
    'nullable': TABLE.astype(dict(t='Int64', x='Int32', y='UInt16', p='boolean')),
    'objects': TABLE.astype(object),
    'time as the index': TABLE.set_index('t'),
    'dates': TABLE.assign(t=DATES.astype('datetime64[ns]')),
    'dates in a zone': TABLE.assign(t=DATES.dt.tz_localize('UTC').dt.tz_convert('+02:00')),
    'dates as the index': TABLE.drop(columns='t').set_axis(DATES.to_numpy()),
    'durations': TABLE.assign(t=pd.to_timedelta(TABLE.t, unit='us')),
}
ROUTES = [Events.from_pandas, lambda table: open_events(table).read(), as_events]


@pytest.mark.filterwarnings('error::mmevent.DataWarning')
@pytest.mark.parametrize('form', NAMING_THEIR_UNIT)
def test_every_form_of_a_table_gives_the_same_events(form):
    for route in ROUTES:
        assert_same_events(route(NAMING_THEIR_UNIT[form]), EVENTS)


def test_float_seconds_are_seconds_and_a_stream_does_not_guess():
    table = TABLE.assign(t=TABLE.t / 1e6)
    assert_same_events(Events.from_pandas(table), EVENTS)
    assert_same_events(open_events(table).read(), EVENTS)
    with pytest.raises(InputError, match='name their column t_s'):
        as_events(table)
    whole = dict(t=[1.0, 2.0], x=[0, 0], y=[0, 0], p=[0, 1])
    assert Events.from_pandas(whole, time_unit='s').t.tolist() == [1_000_000, 2_000_000]


def test_a_doubtful_unit_is_told_and_a_brief_window_is_none():
    with pytest.warns(DataWarning, match='does not name its time unit'):
        Events.from_pandas(TABLE.assign(t=(TABLE.t - UNIX) * 1000))
    with pytest.warns(DataWarning, match='stores times as floats'):
        Events.from_pandas(TABLE.assign(t=(TABLE.t / 1e6).astype(np.float32)), time_unit='s')
    with warnings.catch_warnings():
        warnings.simplefilter('error')
        Events.from_pandas(random_events(3000, stop=2000).to_pandas())


def test_an_array_whose_field_names_another_unit_is_fed_as_before_with_a_warning():
    packet = np.rec.fromarrays([[5], [1], [2], [1]], names=['t_ms', 'x', 'y', 'p'])
    with pytest.warns(DataWarning, match='t_ms is read as microseconds'):
        assert as_events(packet).t.tolist() == [5]


@pytest.mark.parametrize(
    ('table', 'message'),
    [
        (TABLE.drop(columns='p'), 'p is not among'),
        (pd.DataFrame(TABLE.to_numpy()), 't is not among'),
        (TABLE.assign(timestamp=0), 'could each be the t'),
        (pd.concat([TABLE, TABLE.x], axis=1), 'could each be the x'),
        (TABLE.assign(x=TABLE.x.where(TABLE.index != 7)), "'x' lacks 1 of its values"),
        (TABLE.assign(t=DATES.where(TABLE.index > 1)), "'t' lacks 2 of its values"),
        (dict(t=[1], x=[np.nan], y=[1], p=[1]), "'x' lacks 1"),
        (TABLE.assign(p='ON'), "'p' must hold numbers"),
        (dict(t=[1, 2], x=[1], y=[1], p=[1]), 'of one length'),
        (TABLE.assign(p=2), 'Polarity must be'),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(table, message):
    for route in ROUTES:
        with pytest.raises(InputError, match=message):
            route(table)


def test_a_table_in_another_order_is_told_to_be_sorted():
    table = TABLE.sort_values(['p', 't'])
    with pytest.warns(DataWarning, match='sort them by time'):
        RepairingFile(open_events(table)).read()
    assert open_events(table.sort_values('t')).read().t.tolist() == EVENTS.t.tolist()


def test_empty_tables():
    for table in (TABLE[:0], pd.DataFrame(columns=list('txyp')), pd.DataFrame(), {}, Events.empty().to_pandas()):
        assert [len(route(table)) for route in ROUTES] == [0, 0, 0]


def test_events_and_their_table_share_nothing():
    events = random_events(100)
    table = events.to_pandas()
    assert list(table) == list('txyp') and set(2 * table.p - 1) == {-1, 1}
    back = Events.from_pandas(table)
    table.iloc[:] = 0
    assert_same_events(events, random_events(100))
    assert_same_events(back, events)


def test_without_pandas_a_dict_works_and_a_dataframe_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, 'pandas', None)
    events = Events.from_pandas(NAMING_THEIR_UNIT['a dict'])
    with pytest.raises(InputError, match='pip install pandas'):
        events.to_pandas()
