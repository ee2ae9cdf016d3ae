"""The text of Metavision's labelling tool. Each line is a time, an object's id, a command and its values."""

from collections.abc import Sequence
from pathlib import Path

from mmevent.errors import InputError, naming_errors
from mmevent.labelling.drawn import Box, Drawn, from_xywh, number, whole
from mmevent.labelling.frame_table import FrameTable
from mmevent.labelling.text_formats import rows_of

_VALUES = dict(BB_CREATE='cxywh', BB_MOVE='xy', BB_RESIZE='wh', BB_MOVE_AND_RESIZE='xywh', BB_DELETE='')


def _changed(before: Box, time: int, command: str, cells: list[str]) -> Box:
    names = _VALUES[command]
    if len(cells) - len(names) not in (0, 1):
        raise InputError(f'{command} takes {len(names)} values and a confidence, but has {len(cells)}. Correct it.')
    values = dict(zip('xywh', before.xywh), c=before.label, s=1) | dict(zip(f'{names}s', cells))
    corners = from_xywh(*(values[name] for name in 'xywh'))
    return before._replace(time=time, corners=corners, label=whole(values['c'], 'The class'), score=number(values['s']))


def read_metavision(path: Path, table: FrameTable | None) -> Drawn:
    lines = []
    for place, fields in rows_of(path):
        with naming_errors(place):
            if len(fields) < 3 or fields[2].upper() not in _VALUES:
                raise InputError(f'It is not a time, an id and one of {", ".join(_VALUES)}. Correct it.')
            lines.append(
                (whole(fields[0], 'The time'), whole(fields[1], 'The id'), fields[2].upper(), fields[3:], place)
            )
    lines.sort(key=lambda line: line[0])
    drawn, alive = Drawn('Metavision'), dict[int, list[Box]]()
    follows_objects = any(line[2] != 'BB_CREATE' for line in lines)  # Otherwise each line is a box by itself.
    times = {time for time, _, command, *_ in lines if command != 'BB_DELETE'}
    if table and follows_objects:
        times.update(time for time in table.times if lines[0][0] <= time <= lines[-1][0])
    drawn.seen, ordered = times, sorted(times)
    for time, track, command, cells, place in lines:
        with naming_errors(place):
            if command in ('BB_CREATE', 'BB_DELETE'):
                drawn.add_track(alive.pop(track, []), ordered, time if command == 'BB_DELETE' else None)
            if command == 'BB_CREATE':
                alive[track] = [_changed(Box(time, (0, 0, 0, 0), 0, track), time, command, cells)]
            elif command != 'BB_DELETE':
                if track not in alive:
                    raise InputError(f'The object {track} has no BB_CREATE before it. Add that line.')
                alive[track].append(_changed(alive[track][-1], time, command, cells))
    for keys in alive.values():
        drawn.add_track(keys, ordered)
    return drawn


def write_metavision(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    lines: list[list] = []
    has_tracks = drawn.has_tracks
    for run in (run for runs in drawn.tracks(table) for run in runs):
        for box in run:
            command = ['BB_CREATE', classes.index(box.label)] if box is run[0] else ['BB_MOVE_AND_RESIZE']
            lines.append([box.time, box.track, *command, *box.xywh, round(box.score, 5)])
        if has_tracks:
            lines.append([run[-1].time + table.period, run[-1].track, 'BB_DELETE'])
    lines.sort(key=lambda line: (line[0], line[2] != 'BB_DELETE'))
    return ''.join(f'{" ".join(map(str, line))}\n' for line in lines)
