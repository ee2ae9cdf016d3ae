"""LabelMe: a file for each picture. The desktop program has JSON, and the web tool and CVAT have XML."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree as Xml

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.outlines import NO_BOX, Corners, around_ellipse, around_points
from mmevent.labels.formats.tool_labels import TAGS, Drawn, Hints
from mmevent.labels.formats.values import class_key, is_flagged, number
from mmevent.labels.formats.voc import picture_of_file
from mmevent.labels.formats.xml_files import add_element, add_texts, xml_text
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import naming_errors

_MADE_OF_POINTS = dict(
    polygon='polygons',
    line='polylines',
    linestrip='polylines',
    points='sets of points',
    mask='masks',
    rotation='rotated boxes',
    oriented_rectangle='rotated boxes',
)


def _kind(shape: dict[str, Any]) -> str:
    return class_key(shape.get('shape_type') or 'polygon')


def _joined(shapes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the polygons of one class and one group, which are the parts of one object."""
    objects: dict[object, dict[str, Any]] = {}
    for position, shape in enumerate(shapes):
        key: object = position
        if _kind(shape) == 'polygon' and shape.get('group_id') is not None:
            key = shape['label'], shape['group_id']
        if key in objects:
            shape = dict(shape, points=objects[key]['points'] + shape['points'])
        objects[key] = shape
    return list(objects.values())


def _json_corners(shape: dict[str, Any], drawn: Drawn) -> Corners:
    kind = _kind(shape)
    points = [(number(x), number(y)) for x, y in shape['points']]
    if kind == 'rectangle':
        return around_points(points)
    if kind == 'circle':
        centre, on_the_rim = points
        radius = math.dist(centre, on_the_rim)
        return drawn.outline(around_ellipse(*centre, radius, radius), 'circles')
    if kind in _MADE_OF_POINTS:
        return drawn.outline(around_points(points), _MADE_OF_POINTS[kind])
    return NO_BOX


def _add_json(path: Path, content: dict[str, Any], table: FrameTable, drawn: Drawn) -> None:
    time = drawn.see_picture(picture_of_file(path, content.get('imagePath'), table), table)
    if time is None:
        return
    for tag, is_set in (content.get('flags') or {}).items():
        if is_set:
            drawn.leave_out(time, tag, TAGS)
    size = content.get('imageWidth'), content.get('imageHeight')
    for shape in _joined(content['shapes']):
        corners = drawn.on_sensor(_json_corners(shape, drawn), size, table)
        ignored = is_flagged(shape.get('flags') or {}) or bool(number(shape.get('difficult') or 0, 'difficult'))
        score = 1.0
        if shape.get('score') is not None:
            score = number(shape['score'], 'score')
        track_id = drawn.track_id(shape.get('group_id'))
        drawn.add(Box(time, corners, str(shape['label'] or ''), track_id, ignored, score))


def _point(element: Xml.Element, x_tag: str, y_tag: str) -> tuple[float, float]:
    return number(element.findtext(x_tag), x_tag), number(element.findtext(y_tag), y_tag)


def _xml_corners(element: Xml.Element, attributes: dict[str, str], drawn: Drawn) -> Corners:
    mask = element.find('segm/box')
    if mask is not None:
        points = [_point(mask, 'xmin', 'ymin'), _point(mask, 'xmax', 'ymax')]
        return drawn.outline(around_points(points), 'masks')
    points = [_point(point, 'x', 'y') for point in element.iterfind('polygon/pt')]
    if element.findtext('type', '').strip() == 'bounding_box':
        return drawn.turned(around_points(points), attributes.get('rotation'))
    return drawn.outline(around_points(points), 'polygons')


def _add_xml(path: Path, root: Xml.Element, table: FrameTable, drawn: Drawn) -> None:
    time = drawn.see_picture(picture_of_file(path, root.findtext('filename'), table), table)
    if time is None:
        return
    size = root.findtext('imagesize/ncols'), root.findtext('imagesize/nrows')
    for element in root.iter('object'):
        if number(element.findtext('deleted', '').strip() or 0, 'deleted'):
            continue
        attributes = {}
        for entry in element.findtext('attributes', '').split(','):
            name, _, value = entry.partition('=')
            attributes[name.strip().lower()] = value.strip(' "') or 'true'
        corners = drawn.on_sensor(_xml_corners(element, attributes, drawn), size, table)
        track_id = drawn.track_id(attributes.get('track_id'))
        drawn.add(Box(time, corners, element.findtext('name', '').strip(), track_id, is_flagged(attributes)))


def read_labelme(contents: Mapping[Path, Any], table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read the files of one export. Where there is JSON, only that is read: the program leaves XML as it was."""
    as_json = {path: content for path, content in contents.items() if isinstance(content, dict)}
    drawn = Drawn("LabelMe's JSON" if as_json else "LabelMe's XML", hints=hints)
    if 0 < len(as_json) < len(contents):
        drawn.kind += ', and not the XML beside it'
    for path, content in (as_json or contents).items():
        with naming_errors(path):
            if isinstance(content, dict):
                _add_json(path, content, table, drawn)
            else:
                _add_xml(path, content, table, drawn)
    return drawn.finish()


def _as_json(boxes: list[Box], picture: str, table: FrameTable, has_tracks: bool) -> str:
    shapes = []
    for box in boxes:
        left, top, right, bottom = (round(value, 4) for value in box.corners)
        points = [[left, top], [right, bottom]]
        shape: dict[str, Any] = dict(label=box.label, points=points, group_id=None, shape_type='rectangle', flags={})
        if has_tracks:
            shape['group_id'] = box.track_id
        if box.ignored:
            shape['flags'] = dict(ignore=True)
        shapes.append(shape)
    width, height = table.shown_size
    about = dict(imagePath=picture, imageData=None, imageHeight=height, imageWidth=width)
    return json.dumps(dict(version='5.0.1', flags={}, shapes=shapes, **about), indent=2)


def _as_xml(boxes: list[Box], picture: str, table: FrameTable, has_tracks: bool) -> str:
    root = Xml.Element('annotation')
    add_texts(root, filename=picture, folder='')
    add_texts(add_element(root, 'imagesize'), nrows=table.shown_size[1], ncols=table.shown_size[0])
    for position, box in enumerate(boxes):
        attributes = []
        if has_tracks:
            attributes.append(f'track_id={box.track_id}')
        if box.ignored:
            attributes.append('ignore=true')
        element = add_element(root, 'object')
        add_texts(element, name=box.label, deleted=0, id=position, type='bounding_box')
        add_texts(element, attributes=', '.join(attributes))
        polygon = add_element(element, 'polygon')
        left, top, right, bottom = (f'{value:.3f}' for value in box.corners)
        for x, y in ((left, top), (right, top), (right, bottom), (left, bottom)):
            add_texts(add_element(polygon, 'pt'), x=x, y=y)
    return xml_text(root)


def write_labelme(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> dict[str, str]:
    """Write both kinds of file. Each tool passes over the other's."""
    has_tracks = drawn.has_tracks
    files = {}
    for time, boxes in drawn.by_time().items():
        stem = table.stem_in_tool(time)
        files[f'{stem}.json'] = _as_json(boxes, f'{stem}.png', table, has_tracks)
        files[f'Annotations/{stem}.xml'] = _as_xml(boxes, f'{stem}.png', table, has_tracks)
    return files
