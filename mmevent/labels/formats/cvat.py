"""CVAT's XML, version 1.1. "For video" has tracks of boxes, and "for images" the boxes of each picture."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree as Xml

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.outlines import NO_BOX, Corners, around_ellipse, around_points, around_runs, enclosing
from mmevent.labels.formats.tool_labels import FOREIGN, TAGS, Drawn, Hints
from mmevent.labels.formats.values import is_flagged, number, whole
from mmevent.labels.formats.xml_files import add_element, add_texts, parse_xml, xml_text
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError

_SIDES = ('xtl', 'ytl', 'xbr', 'ybr')
_CUBOID_CORNERS = ('tl1', 'bl1', 'tr1', 'br1', 'tl2', 'bl2', 'tr2', 'br2')
_MADE_OF_POINTS = dict(polygon='polygons', polyline='polylines', points='sets of points')
_VIDEO = re.compile(r'.*\.(mp4|webm|mov|mkv|avi)\s*', re.IGNORECASE)


def _numbers(shape: Xml.Element, *names: str) -> list[float]:
    return [number(shape.get(name), name) for name in names]


def _points(shape: Xml.Element) -> list[list[float]]:
    points = []
    for point in shape.attrib['points'].split(';'):
        if point.strip():
            points.append([number(value) for value in point.split(',')])
    return points


def _is_outside(shape: Xml.Element) -> bool:
    """Whether a shape has left the picture. A skeleton has when all its points have."""
    joints = shape.findall('points')
    if joints and all(_is_outside(joint) for joint in joints):
        return True
    return bool(number(shape.get('outside', 0), 'outside'))


def _around_mask(shape: Xml.Element) -> Corners:
    x, y = _numbers(shape, 'left', 'top')
    runs = [whole(run, 'A run of the mask') for run in shape.attrib['rle'].split(',')]
    left, top, right, bottom = around_runs(runs, whole(shape.get('width'), "The mask's width"))
    return x + left, y + top, x + right, y + bottom


def _corners(shape: Xml.Element, drawn: Drawn) -> Corners:
    if shape.tag == 'box':
        left, top, right, bottom = _numbers(shape, *_SIDES)
        return drawn.turned(enclosing([(left, top), (right, bottom)]), shape.get('rotation'))
    if shape.tag in _MADE_OF_POINTS:
        return drawn.outline(around_points(_points(shape)), _MADE_OF_POINTS[shape.tag])
    if shape.tag == 'ellipse':
        degrees = number(shape.get('rotation') or 0, 'rotation')
        x, y, radius_x, radius_y = _numbers(shape, 'cx', 'cy', 'rx', 'ry')
        return drawn.outline(around_ellipse(x, y, radius_x, radius_y, degrees), 'ellipses')
    if shape.tag == 'mask':
        return drawn.outline(_around_mask(shape), 'masks')
    if shape.tag == 'cuboid':
        points = [_numbers(shape, f'x{corner}', f'y{corner}') for corner in _CUBOID_CORNERS]
        return drawn.outline(around_points(points), 'cuboids')
    if shape.tag == 'skeleton':
        points = []
        for joint in shape.iterfind('points'):
            if not _is_outside(joint):
                points += _points(joint)
        return drawn.outline(around_points(points), 'skeletons')
    return NO_BOX


def _attributes(shape: Xml.Element) -> dict[str, str | None]:
    return {each.get('name', '').lower(): each.text for each in shape.iterfind('attribute')}


def _tasks(root: Xml.Element) -> dict[str | None, Xml.Element]:
    """The tasks of a project by their ids, or the one task or job that was exported."""
    tasks = root.findall('meta/project/tasks/task') or root.findall('meta/task') or root.findall('meta/job')
    return {task.findtext('id', '').strip(): task for task in tasks}


def _labelled_times(task: Xml.Element, table: FrameTable) -> list[int]:
    """Give the times of a task's or a job's frames. It may hold a part of the video, or every so many frames."""
    first = max(whole(task.findtext('start_frame') or 0, 'start_frame'), 0)
    found = re.search(r'step\s*=\s*([1-9]\d*)', task.findtext('frame_filter') or '')
    step = int(found[1]) if found else 1
    size = whole(task.findtext('size') or 0, 'size')
    last = len(table.times) - 1
    if task.findtext('stop_frame'):
        last = whole(task.findtext('stop_frame'), 'stop_frame')
        if size and step == 1 and last == first + size:  # Datumaro states the frame after the last.
            last -= 1
    elif size:
        last = first + (size - 1) * step
    table.time_of(last)
    return table.times[first : last + 1 : step]


def _read_track(track: Xml.Element, times: list[int], size: tuple, table: FrameTable, drawn: Drawn) -> None:
    keys: list[Box] = []
    track_id = drawn.track_id(track.get('id'))
    shapes = [shape for shape in track if shape.tag != 'attribute']
    for shape in sorted(shapes, key=lambda shape: number(shape.get('frame'), 'frame')):
        frame = number(shape.get('frame'))
        if _is_outside(shape):
            until = table.times[-1] + 1
            if frame < len(table.times):
                until = table.time_of(frame)
            drawn.add_track(keys, times, until)
            keys = []
        else:
            corners = drawn.on_sensor(_corners(shape, drawn), size, table)
            ignored = is_flagged(_attributes(track) | _attributes(shape))
            keys.append(Box(table.time_of(frame), corners, track.attrib['label'], track_id, ignored))
    drawn.add_track(keys, times)


def _read_video(root: Xml.Element, table: FrameTable, drawn: Drawn) -> None:
    tracks = root.findall('track')
    tasks = _tasks(root)
    task_ids = {track.get('task_id') for track in tracks}
    # A project numbers its frames on from task to task, so only those of the first are the video's own.
    if len(task_ids) > 1 or (len(tasks) > 1 and task_ids != {next(iter(tasks))}):
        raise InputError('It has the tracks of several tasks. Export each task by itself.')
    source = root.findtext('meta//source')
    if source:
        table.question_video(source)
    times = _labelled_times(next(iter(tasks.values()), root), table)
    size = tuple(root.findtext(f'meta//original_size/{side}') for side in ('width', 'height'))
    drawn.seen.update(times)
    for track in tracks:
        _read_track(track, times, size, table, drawn)
    for tag in root.iterfind('tag[@frame]'):
        drawn.leave_out(table.time_of(number(tag.get('frame'), 'frame')), tag.get('label', ''), TAGS)


def _read_pictures(root: Xml.Element, table: FrameTable, drawn: Drawn) -> None:
    videos = {key: task.findtext('source', '') for key, task in _tasks(root).items()}
    foreign = {key: name for key, name in videos.items() if _VIDEO.fullmatch(name) and not table.is_video(name)}
    if len(videos) == 1 and foreign:
        table.question_video(foreign.popitem()[1])
    for image in root.iterfind('image'):
        if image.get('task_id') in foreign:  # The frames of all videos have the same names.
            drawn.ledger.enter(FOREIGN)
            continue
        time = drawn.see_picture(image.get('name') or f'{whole(image.attrib["id"], "id"):06d}', table)
        if time is None:
            continue
        for shape in image:
            if shape.tag == 'tag':
                drawn.leave_out(time, shape.get('label', ''), TAGS)
                continue
            corners = drawn.on_sensor(_corners(shape, drawn), (image.get('width'), image.get('height')), table)
            attributes = _attributes(shape)
            track_id = drawn.track_id(attributes.get('track_id'))
            drawn.add(Box(time, corners, shape.get('label', ''), track_id, is_flagged(attributes)))


def read_cvat_root(root: Xml.Element, table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read a file whose ``root`` comes from ``parse_xml``."""
    if root.tag != 'annotations':
        raise InputError(f"It is XML of <{root.tag}>, not CVAT's. Export the labels as CVAT 1.1, COCO or YOLO.")
    has_pictures = root.find('image') is not None
    drawn = Drawn('CVAT for images' if has_pictures else 'CVAT for video', hints=hints)
    if has_pictures:
        _read_pictures(root, table, drawn)
    if root.find('track') is not None or not has_pictures:
        _read_video(root, table, drawn)
    return drawn.finish()


def read_cvat(path: Path, table: FrameTable) -> Drawn:
    return read_cvat_root(parse_xml(path), table)


def _add_box(parent: Xml.Element, box: Box, **attributes: object) -> None:
    sides = {side: f'{value:.3f}' for side, value in zip(_SIDES, box.corners)}
    element = add_element(parent, 'box', None, **attributes, occluded=0, **sides, z_order=0)
    if box.ignored:
        add_element(element, 'attribute', 'true', name='ignore')


def _add_tracks(root: Xml.Element, drawn: Drawn, table: FrameTable) -> None:
    for runs in drawn.tracks(table):
        track = add_element(root, 'track', id=runs[0][0].track_id, label=runs[0][0].label, source='auto')
        for run in runs:
            for box in run:
                _add_box(track, box, frame=table.frame_at[box.time], keyframe=1, outside=0)
            after = table.frame_at[run[-1].time] + 1
            if after < len(table.times):
                _add_box(track, run[-1], frame=after, keyframe=1, outside=1)


def _add_pictures(root: Xml.Element, drawn: Drawn, table: FrameTable) -> None:
    width, height = table.shown_size
    for time, boxes in drawn.by_time().items():
        name = table.stem_in_tool(time)
        if not table.video:
            name += '.png'
        image = add_element(root, 'image', id=table.frame_at[time], name=name, width=width, height=height)
        for box in boxes:
            _add_box(image, box, label=box.label, source='auto')


def write_cvat(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Give the XML "for video" if the boxes have tracks, and else "for images". CVAT loads either into any task."""
    has_tracks = drawn.has_tracks
    root = Xml.Element('annotations')
    add_element(root, 'version', '1.1')
    task = add_element(add_element(root, 'meta'), 'task')
    add_texts(task, name=table.recording, size=len(table.times), start_frame=0, stop_frame=len(table.times) - 1)
    add_texts(task, mode='interpolation' if has_tracks else 'annotation')
    labels = add_element(task, 'labels')
    for name in classes:
        add_texts(add_element(labels, 'label'), name=name)
    add_texts(add_element(task, 'original_size'), width=table.shown_size[0], height=table.shown_size[1])
    if has_tracks:
        _add_tracks(root, drawn, table)
    else:
        _add_pictures(root, drawn, table)
    return xml_text(root)
