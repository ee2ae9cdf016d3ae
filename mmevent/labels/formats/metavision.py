"""The text of Metavision's labelling tool. Each line is a time, an object's id, a command and its values."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.rows import as_lines, rows_of
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.formats.values import from_xywh, number, whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError, naming_errors

_VALUES = dict(BB_CREATE='cxywh', BB_MOVE='xy', BB_RESIZE='wh', BB_MOVE_AND_RESIZE='xywh', BB_DELETE='')


class _Line(NamedTuple):
    time: int
    track: int
    command: str
    cells: list[str]
    place: str


def _lines(path: Path) -> list[_Line]:
    lines = []
    for place, fields in rows_of(path):
        with naming_errors(place):
            if len(fields) < 3 or fields[2].upper() not in _VALUES:
                raise InputError(f'It is not a time, an id and one of {", ".join(_VALUES)}. Correct it.')
            time, track = whole(fields[0], 'The time'), whole(fields[1], 'The id')
            lines.append(_Line(time, track, fields[2].upper(), fields[3:], place))
    return sorted(lines, key=lambda line: line.time)


def _changed(before: Box, time: int, command: str, cells: list[str]) -> Box:
    names = _VALUES[command]
    if len(cells) - len(names) not in (0, 1):
        raise InputError(f'{command} takes {len(names)} values and a confidence, but has {len(cells)}. Correct it.')
    values = dict(zip('xywh', before.xywh), c=before.label, s=1) | dict(zip(f'{names}s', cells))
    corners = from_xywh(*(values[name] for name in 'xywh'))
    return before._replace(time=time, corners=corners, label=whole(values['c'], 'The class'), score=number(values['s']))


def _has_loose_boxes(lines: list[_Line], table: FrameTable | None) -> bool:
    """Whether no object outlives its frame, and each frame numbers its boxes anew from 0. Such ids are no tracks."""
    created: dict[int, list[int]] = defaultdict(list)
    born, lifetimes = {}, set()
    for line in lines:
        if line.command == 'BB_CREATE':
            created[line.time].append(line.track)
            born[line.track] = line.time
        elif line.command != 'BB_DELETE':
            return False
        elif line.track in born:
            lifetimes.add(line.time - born.pop(line.track))
    if not lifetimes:
        return not any(line.track for line in lines)
    lasts_one_frame = max(lifetimes) <= table.period if table else len(lifetimes) == 1
    return lasts_one_frame and not born and all(ids == list(range(len(ids))) for ids in created.values())


def read_metavision(path: Path, table: FrameTable | None, hints: Hints | None = None) -> Drawn:
    lines = _lines(path)
    is_loose = _has_loose_boxes(lines, table)
    times = {line.time for line in lines if line.command != 'BB_DELETE'}
    follows_objects = not is_loose and any(line.command != 'BB_CREATE' for line in lines)
    if table and follows_objects:
        times.update(time for time in table.times if lines[0].time <= time <= lines[-1].time)
    drawn, ordered = Drawn('Metavision', seen=times, hints=hints), sorted(times)
    alive: dict[int, list[Box]] = {}
    for time, track, command, cells, place in lines:
        with naming_errors(place):
            if command == 'BB_DELETE':
                drawn.add_track(alive.pop(track, []), ordered, time)
            elif command == 'BB_CREATE':
                drawn.add_track(alive.pop(track, []), ordered)
                new = Box(time, (0, 0, 0, 0), 0, 0 if is_loose else drawn.track_id(track))
                alive[track] = [_changed(new, time, command, cells)]
            elif track in alive:
                alive[track].append(_changed(alive[track][-1], time, command, cells))
            else:
                raise InputError(f'The object {track} has no BB_CREATE before it. Add that line.')
    for keys in alive.values():
        drawn.add_track(keys, ordered)
    return drawn.finish()


def write_metavision(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Each id is deleted before it is created again. Boxes without tracks are numbered from 0 in each frame."""
    if drawn.has_tracks:
        runs = [run for runs in drawn.tracks(table) for run in runs]
    else:
        frames = drawn.by_time().values()
        runs = [[box._replace(track_id=position)] for boxes in frames for position, box in enumerate(boxes)]
    lines: list[list] = []
    for run in runs:
        for box in run:
            command = ['BB_CREATE', classes.index(box.label)] if box is run[0] else ['BB_MOVE_AND_RESIZE']
            lines.append([box.time, box.track_id, *command, *box.xywh, round(box.score, 5)])
        lines.append([run[-1].time + table.period, run[-1].track_id, 'BB_DELETE'])
    lines.sort(key=lambda line: (line[0], line[2] != 'BB_DELETE'))
    return as_lines([' '.join(map(str, line)) for line in lines])
