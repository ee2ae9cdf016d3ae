"""The forms in which a stream takes a packet of events."""

import numpy as np

from mmevent.events import Events
from mmevent.events.tables import Table, columns_by_name, is_table, table_columns
from mmevent.events.time_units import to_microseconds, unit_by_name
from mmevent.utils.errors import InputError, warn

Packet = Events | np.ndarray | Table


def as_events(packet: Packet) -> Events:
    """Give the events of a packet. Its unit is never guessed, since each packet might get another."""
    if isinstance(packet, np.ndarray):
        return _events_of_array(packet)
    if is_table(packet):
        return _events_of_table(packet)
    return packet


def _events_of_table(table: Table) -> Events:
    (t, x, y, p), unit = table_columns(table)
    if unit is not None:
        t = to_microseconds(t, unit)
    elif t.dtype.kind == 'f' and (t != np.rint(t)).any():
        raise InputError(
            "A packet's times must be whole microseconds. If they are seconds, name their column t_s, or feed "
            "Events.from_pandas(packet, time_unit='s')."
        )
    return Events(t.copy(), x.copy(), y.copy(), p.copy())  # A stream may hold events back while the table changes.


def _events_of_array(packet: np.ndarray) -> Events:
    names = packet.dtype.names
    if names:
        positions = columns_by_name(names) or ()
        columns = [packet[names[position]] for position in positions]
        if positions and unit_by_name(names[positions[0]]) not in (None, 1):
            warn(f'The field {names[positions[0]]} is read as microseconds, as all times of an array that is fed are.')
    elif not packet.size:
        return Events.empty()
    elif packet.ndim == 2 and packet.shape[1] == 4:
        columns = list(packet.T)
    else:
        columns = []
    if len(columns) != 4:
        raise InputError(f'A packet needs the fields or columns t, x, y, p, not {packet.shape}, {packet.dtype}.')
    try:
        return Events(*columns)
    except InputError as error:
        raise InputError(f'{error} The columns of a packet are t, x, y and p, in that order.') from error
