"""The text of Metavision's labelling tool. Each line is a time, an object's id, a command and its values."""

from bisect import bisect_right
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

_VALUES = dict(
    BB_CREATE=('class', 'x', 'y', 'w', 'h'),
    BB_MOVE=('x', 'y'),
    BB_RESIZE=('w', 'h'),
    BB_MOVE_AND_RESIZE=('x', 'y', 'w', 'h'),
    BB_DELETE=(),
)
"""The values that follow each command. A score may come after them."""


class _Line(NamedTuple):
    time: int
    track_id: int
    command: str
    cells: list[str]
    place: str


def _lines(path: Path) -> list[_Line]:
    lines = []
    for place, fields in rows_of(path):
        with naming_errors(place):
            if len(fields) < 3 or fields[2].upper() not in _VALUES:
                raise InputError(f'It is not a time, an id and one of {", ".join(_VALUES)}. Correct it.')
            time = whole(fields[0], 'The time')
            track_id = whole(fields[1], 'The id')
            lines.append(_Line(time, track_id, fields[2].upper(), fields[3:], place))
    return sorted(lines, key=lambda line: line.time)


def _changed(before: Box, time: int, command: str, cells: list[str]) -> Box:
    """Give the box that a command makes of the one before."""
    names = _VALUES[command]
    if len(cells) - len(names) not in (0, 1):
        raise InputError(f'{command} takes {len(names)} values and a confidence, but has {len(cells)}. Correct it.')
    x, y, width, height = before.xywh
    values: dict[str, object] = {'class': before.label, 'x': x, 'y': y, 'w': width, 'h': height, 'score': 1}
    values.update(zip([*names, 'score'], cells))
    corners = from_xywh(values['x'], values['y'], values['w'], values['h'])
    label = whole(values['class'], 'The class')
    return before._replace(time=time, corners=corners, label=label, score=number(values['score']))


def _has_loose_boxes(lines: list[_Line], table: FrameTable | None) -> bool:
    """Whether no object outlives its frame, and each frame numbers its boxes anew from 0. Such ids are no tracks."""
    created: dict[int, list[int]] = defaultdict(list)
    born = {}
    lifetimes = set()
    for line in lines:
        if line.command == 'BB_CREATE':
            created[line.time].append(line.track_id)
            born[line.track_id] = line.time
        elif line.command != 'BB_DELETE':
            return False
        elif line.track_id in born:
            lifetimes.add(line.time - born.pop(line.track_id))
    if not lifetimes:
        return not any(line.track_id for line in lines)
    if table:
        lasts_one_frame = max(lifetimes) <= table.period
    else:
        lasts_one_frame = len(lifetimes) == 1
    return lasts_one_frame and not born and all(ids == list(range(len(ids))) for ids in created.values())


def read_metavision(path: Path, table: FrameTable | None, hints: Hints | None = None) -> Drawn:
    """Read a file. With a table, an object also gets a box on each frame between its lines."""
    lines = _lines(path)
    is_loose = _has_loose_boxes(lines, table)
    seen = {line.time for line in lines if line.command != 'BB_DELETE'}
    follows_objects = not is_loose and any(line.command != 'BB_CREATE' for line in lines)
    if table and follows_objects:
        seen.update(time for time in table.times if lines[0].time <= time <= lines[-1].time)
    times = sorted(seen)
    drawn = Drawn('Metavision', seen=seen, hints=hints)
    alive: dict[int, list[Box]] = {}
    for time, track_id, command, cells, place in lines:
        with naming_errors(place):
            if command == 'BB_DELETE':
                drawn.add_track(alive.pop(track_id, []), times, time)
            elif command == 'BB_CREATE':
                drawn.add_track(alive.pop(track_id, []), times)
                blank = Box(time, (0, 0, 0, 0), 0, 0 if is_loose else drawn.track_id(track_id))
                alive[track_id] = [_changed(blank, time, command, cells)]
            elif track_id in alive:
                alive[track_id].append(_changed(alive[track_id][-1], time, command, cells))
            else:
                raise InputError(f'The object {track_id} has no BB_CREATE before it. Add that line.')
    for keys in alive.values():
        drawn.add_track(keys, times)
    return drawn.finish()


def _end_of_frame(time: int, table: FrameTable) -> int:
    """A camera's own pictures come unevenly, so the next frame may be less than a period away."""
    following = bisect_right(table.times, time)
    return min([time + table.period, *table.times[following : following + 1]])


def write_metavision(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Give the text of a file. Boxes without tracks are numbered from 0 in each frame."""
    runs = []
    if drawn.has_tracks:
        for stretches in drawn.tracks(table):
            runs += stretches
    else:
        for boxes in drawn.by_time().values():
            runs += [[box._replace(track_id=position)] for position, box in enumerate(boxes)]
    lines: list[list] = []
    for run in runs:
        for box in run:
            command: list = ['BB_MOVE_AND_RESIZE']
            if box is run[0]:
                command = ['BB_CREATE', classes.index(box.label)]
            lines.append([box.time, box.track_id, *command, *box.xywh, round(box.score, 5)])
        lines.append([_end_of_frame(run[-1].time, table), run[-1].track_id, 'BB_DELETE'])
    # At each time, an id is deleted before it is created again.
    lines.sort(key=lambda line: (line[0], line[2] != 'BB_DELETE'))
    return as_lines([' '.join(map(str, line)) for line in lines])
