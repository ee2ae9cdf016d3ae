"""CVAT's XML, version 1.1. "For video" has tracks of boxes, and "for images" the boxes of each picture."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree as Xml

from mmevent.errors import InputError
from mmevent.labelling.drawn import Box, Corners, Drawn, enclosing, number, rotated, whole
from mmevent.labelling.frame_table import FrameTable

_SIDES = ('xtl', 'ytl', 'xbr', 'ybr')


def _corners(shape: Xml.Element, drawn: Drawn) -> Corners | None:
    if shape.tag == 'polygon':
        drawn.notes['polygons taken as the box around them'] += 1
        return enclosing([*map(number, point.split(','))] for point in shape.attrib['points'].split(';'))
    if shape.tag != 'box':
        drawn.notes[f'shapes of the kind {shape.tag}, left out'] += 1
        return None
    left, top, right, bottom = (number(shape.get(side), side) for side in _SIDES)
    corners = enclosing([(left, top), (right, bottom)])
    if degrees := number(shape.get('rotation', 0), 'rotation'):
        drawn.notes['rotated boxes taken as the box around them'] += 1
        return rotated(corners, degrees, ((left + right) / 2, (top + bottom) / 2))
    return corners


def _attribute(shape: Xml.Element, *names: str) -> str | None:
    return next((each.text for each in shape.iter('attribute') if each.get('name', '').lower() in names), None)


def _is_ignored(shape: Xml.Element) -> bool:
    return bool(number(_attribute(shape, 'ignore', 'ignored', 'iscrowd', 'is_crowd') or 0, 'ignore'))


def _labelled_times(root: Xml.Element, table: FrameTable) -> list[int]:
    """A task or job may hold a part of the video, or every so many frames."""
    first = whole(root.findtext('meta/*/start_frame') or 0, 'start_frame')
    last = root.findtext('meta/*/stop_frame')
    step = re.search(r'step\s*=\s*([1-9]\d*)', root.findtext('meta/*/frame_filter') or '')
    if last is None and (size := root.findtext('meta/*/size')) and not step:
        last = str(first + whole(size, 'size') - 1)
    stop = len(table.times) if last is None else table.frame_at[table.time_of(whole(last, 'stop_frame'))] + 1
    return table.times[max(first, 0) : stop : int(step[1]) if step else 1]


def _read_track(track: Xml.Element, times: list[int], size: tuple, table: FrameTable, drawn: Drawn) -> None:
    keys: list[Box] = []
    for shape in sorted(track.iterfind('*[@frame]'), key=lambda shape: number(shape.get('frame'), 'frame')):
        frame = number(shape.get('frame'))
        if number(shape.get('outside', 0), 'outside'):
            drawn.add_track(keys, times, table.time_of(frame) if frame < len(table.times) else table.times[-1] + 1)
            keys = []
        elif corners := _corners(shape, drawn):
            identity = track.attrib['label'], whole(track.get('id', 0), "A track's id"), _is_ignored(shape)
            keys.append(Box(table.time_of(frame), drawn.on_sensor(corners, size, table), *identity))
    drawn.add_track(keys, times)


def read_cvat(path: Path, table: FrameTable) -> Drawn:
    root = Xml.fromstring(path.read_bytes().lstrip())
    if root.tag != 'annotations':
        raise InputError(f"It is XML of <{root.tag}>, not CVAT's. Export the labels as CVAT 1.1, COCO or YOLO.")
    images, tracks = root.findall('image'), root.findall('track')
    drawn = Drawn('CVAT for images' if images else 'CVAT for video')
    for image in images:
        time = drawn.see_picture(image.get('name') or image.attrib['id'], table)
        for shape in image if time is not None else ():
            if time is not None and (corners := _corners(shape, drawn)):
                corners = drawn.on_sensor(corners, (image.get('width'), image.get('height')), table)
                track = whole(_attribute(shape, 'track_id') or 0, 'track_id')
                drawn.boxes.append(Box(time, corners, shape.attrib['label'], track, _is_ignored(shape)))
    if len({track.get('task_id') for track in tracks}) > 1:
        raise InputError('It has the tracks of several tasks. Export each task by itself.')
    if tracks or not images:
        if source := root.findtext('meta//source'):
            table.question_video(source)
        times = _labelled_times(root, table)
        size = tuple(root.findtext(f'meta//original_size/{side}') for side in ('width', 'height'))
        drawn.seen.update(times)
        for each in tracks:
            _read_track(each, times, size, table, drawn)
    return drawn


def _add(parent: Xml.Element, tag: str, text: object = None, **attributes: object) -> Xml.Element:
    element = Xml.SubElement(parent, tag, {name: str(value) for name, value in attributes.items()})
    element.text = None if text is None else str(text)
    return element


def _add_box(parent: Xml.Element, box: Box, **attributes: object) -> None:
    sides = {side: f'{value:.3f}' for side, value in zip(_SIDES, box.corners)}
    element = _add(parent, 'box', None, **attributes, occluded=0, **sides, z_order=0)
    if box.ignore:
        _add(element, 'attribute', 'true', name='ignore')


def write_cvat(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Boxes with track ids are written for video, and others for images. CVAT loads either into any task."""
    root, has_tracks = Xml.Element('annotations'), drawn.has_tracks
    _add(root, 'version', '1.1')
    task = _add(_add(root, 'meta'), 'task')
    facts = dict(name=table.recording, size=len(table.times), start_frame=0, stop_frame=len(table.times) - 1)
    for tag, value in dict(facts, mode='interpolation' if has_tracks else 'annotation').items():
        _add(task, tag, value)
    labels, sides = _add(task, 'labels'), dict(zip(('width', 'height'), table.shown_size))
    for name in classes:
        _add(_add(labels, 'label'), 'name', name)
    size = _add(task, 'original_size')
    for tag, value in sides.items():
        _add(size, tag, value)
    for runs in drawn.tracks(table) if has_tracks else ():
        track = _add(root, 'track', id=runs[0][0].track, label=runs[0][0].label, source='auto')
        for run in runs:
            for box in run:
                _add_box(track, box, frame=table.frame_at[box.time], keyframe=1, outside=0)
            if (after := table.frame_at[run[-1].time] + 1) < len(table.times):
                _add_box(track, run[-1], frame=after, keyframe=1, outside=1)
    for time, boxes in () if has_tracks else drawn.by_time().items():
        frame = table.frame_at[time]
        name = f'frame_{frame:06d}' if table.video else table.picture_name(frame)
        image = _add(root, 'image', None, id=frame, name=name, **sides)
        for box in boxes:
            _add_box(image, box, label=box.label, source='auto')
    Xml.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{Xml.tostring(root, encoding="unicode")}\n'
