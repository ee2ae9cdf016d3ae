"""MOT and YOLO: rows of numbers, with the names of the classes in a file beside them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from mmevent.errors import InputError, naming_errors
from mmevent.events.files.text_rows import is_comment, is_heading, numbered_lines, open_text, split_fields
from mmevent.labelling.drawn import Box, Drawn, enclosing, from_xywh, number, whole
from mmevent.labelling.frame_table import FrameTable

NAME_FILES = ('labels.txt', 'classes.txt', 'obj.names', 'data.yaml')


def rows_of(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row with its place, for messages. Titles, a header, comments and empty rows are passed over."""
    has_begun = False
    with open_text(path) as file:
        for line_number, line in numbered_lines(file, path):
            fields = split_fields(line)
            if fields and not is_comment(line) and (has_begun or not is_heading(fields) or 'BB_' in line.upper()):
                has_begun = True
                yield f'{path}, line {line_number}', fields


def class_names(files: Sequence[Path]) -> list[str]:
    for path in (path for name in NAME_FILES for path in files if path.name.lower() == name):
        with open_text(path) as file:
            if not path.name.lower().endswith('.yaml'):
                return [name for line in file if (name := line.strip())]
            names = yaml.safe_load(file)['names']
            return [str(names[position]) for position in range(len(names))]
    return []


def _listed(names: Sequence[str]) -> str:
    return f', whose classes a file beside it names as {", ".join(names[:12])}' if names else ''


def _label(class_id: int, names: Sequence[str]) -> str | int:
    if class_id < 0 or (names and class_id >= len(names)):
        raise InputError(f'Its class is not one of those listed ({", ".join(names)}). Correct it.')
    return names[class_id] if names else class_id


def read_mot(path: Path, table: FrameTable, names: Sequence[str]) -> Drawn:
    """Ground truth has a flag and a class after the box. A tracker's result has a score, and then a point in space."""
    drawn = Drawn(f'MOT{_listed(names)}', seen=set(table.times))
    for place, fields in rows_of(path):
        with naming_errors(place):
            if not 6 <= len(fields) <= 10:
                raise InputError(f'It has {len(fields)} values, not frame, id, x, y, w, h and up to four more.')
            time, track = table.time_of(number(fields[0], 'The frame'), 1), max(whole(fields[1], 'The id'), 0)
            weight, class_id = [*map(number, fields[6:]), *(1, -1)[len(fields) - 6 :]][:2]
            label = _label(0 if class_id == -1 or len(fields) == 10 else whole(class_id, 'The class') - 1, names)
            score = weight if 0 < weight < 1 else 1
            drawn.boxes.append(Box(time, from_xywh(*fields[2:6]), label, track, weight == 0, score))
    if not drawn.boxes:  # A failed export must not turn a whole recording into background.
        raise InputError(
            'It holds no box. Export it again or, if there is no object, use mmevent.declare_empty_frames.'
        )
    return drawn


def write_mot(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    lines, has_tracks = [], drawn.has_tracks
    for box in drawn.boxes:
        identity = table.frame_at[box.time] + 1, box.track if has_tracks else -1
        lines.append(','.join(map(str, [*identity, *box.xywh, int(not box.ignore), classes.index(box.label) + 1, 1])))
    return {'gt/gt.txt': _lines(lines), 'gt/labels.txt': _lines(classes)}


def _yolo_box(fields: list[str], time: int, table: FrameTable, names: Sequence[str], drawn: Drawn) -> Box:
    values, (width, height) = [number(field) for field in fields[1:]], table.shown_size
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if len(values) not in (4, 5) and not is_polygon:
        raise InputError(f'It has {len(fields)} values, not a class, a centre and a size.')
    if max(values if is_polygon else values[:4]) > 1.5:
        raise InputError("YOLO's values are fractions of the picture, but these are larger. Divide them by its size.")
    box = Box(time, (0, 0, 0, 0), _label(whole(fields[0], 'The class'), names))
    if is_polygon:
        drawn.notes['polygons taken as the box around them'] += 1
        return box._replace(corners=enclosing((x * width, y * height) for x, y in zip(values[::2], values[1::2])))
    x, y, across, down, *more = values
    if more:  # CVAT writes a track's id there, and detectors a score.
        box = box._replace(track=int(more[0])) if fields[5].isdecimal() else box._replace(score=more[0])
    return box._replace(
        corners=from_xywh((x - across / 2) * width, (y - down / 2) * height, across * width, down * height)
    )


def read_yolo(files: Sequence[Path], table: FrameTable, names: Sequence[str]) -> Drawn:
    drawn, read = Drawn(f'YOLO{_listed(names)}'), dict[int, Path]()
    for path in files:
        if (time := drawn.see_picture(path.name, table)) is not None:
            if read.setdefault(time, path) is not path:
                raise InputError(f'{read[time]} and {path} are of the same frame. Export without augmented copies.')
            for place, fields in rows_of(path):
                with naming_errors(place):
                    drawn.boxes.append(_yolo_box(fields, time, table, names, drawn))
    return drawn


def write_yolo(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    files, (width, height) = {'classes.txt': _lines(classes)}, table.shown_size
    for time, boxes in drawn.by_time().items():
        lines = []
        for box in boxes:
            x, y, across, down = box.xywh
            fractions = (x + across / 2) / width, (y + down / 2) / height, across / width, down / height
            lines.append(' '.join([str(classes.index(box.label)), *(f'{value:.8f}' for value in fractions)]))
        files[f'{table.picture_name(table.frame_at[time]).removesuffix(".png")}.txt'] = _lines(lines)
    return files


def _lines(lines: Sequence[str]) -> str:
    return ''.join(f'{line}\n' for line in lines)
