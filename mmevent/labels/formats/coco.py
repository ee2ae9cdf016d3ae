"""COCO's JSON, as labelling tools write it for pictures."""

import json
from collections.abc import Sequence
from typing import Any

from mmevent.labels.formats.outlines import NO_BOX, Corners, around_points, around_runs
from mmevent.labels.formats.tool_labels import Box, Drawn, Hints, from_xywh, is_flagged, number, whole
from mmevent.labels.frame_table import FrameTable
from mmevent.utils.errors import InputError


def _around_outline(annotation: dict[str, Any], drawn: Drawn) -> Corners:
    outline = annotation.get('segmentation')
    if isinstance(outline, dict):
        if not isinstance(outline['counts'], list):
            return NO_BOX
        runs = [whole(run, 'A run of the mask') for run in outline['counts']]
        # COCO's masks run column by column.
        top, left, bottom, right = around_runs(runs, whole(outline['size'][0], "The mask's height"))
        return drawn.outline((left, top, right, bottom), 'masks')
    if outline:
        values = [number(value) for polygon in outline for value in polygon]
        return drawn.outline(around_points(list(zip(values[::2], values[1::2]))), 'polygons')
    values = [number(value) for value in annotation.get('keypoints') or ()]
    points = [(x, y) for x, y, is_marked in zip(values[::3], values[1::3], values[2::3]) if is_marked]
    return drawn.outline(around_points(points), 'skeletons')


def _corners(facts: dict[str, Any], drawn: Drawn) -> Corners:
    if facts.get('bbox'):
        if len(facts['bbox']) != 4:
            raise InputError(f'A bbox is {facts["bbox"]!r:.60}, not x, y, width and height. Correct it.')
        corners = from_xywh(*facts['bbox'])
        if corners[:2] != corners[2:]:
            return drawn.turned(corners, facts.get('rotation'))
    return _around_outline(facts, drawn)


def _id(value: object) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix('.0')


def _add_file(content: dict[str, Any], table: FrameTable, drawn: Drawn) -> None:
    names = {_id(category['id']): str(category['name']) for category in content['categories']}
    images = {}
    for image in content['images']:
        if _id(image['id']) in images:
            raise InputError(f'Two pictures have the id {image["id"]!r}. Give each an id of its own.')
        time = None
        if number(image.get('labelled', True), 'labelled'):
            time = drawn.see_picture(image['file_name'], table)
        images[_id(image['id'])] = time, (image.get('width'), image.get('height'))
    for each in content['annotations'] or ():
        for key, known in dict(image_id=images.keys(), category_id=names.keys()).items():
            if _id(each[key]) not in known:
                raise InputError(f'A box has the {key} {each[key]!r}, which the file does not list. Export it again.')
        time, size = images[_id(each['image_id'])]
        if time is None:
            continue
        attributes = each.get('attributes') or {}  # CVAT keeps the track and the rotation there.
        facts = {**attributes, **each}
        corners = drawn.on_sensor(_corners(facts, drawn), size, table)
        track = drawn.track_id(facts.get('track_id', facts.get('instance_id')))
        score = number(facts.get('score', 1), 'score')
        drawn.add(Box(time, corners, names[_id(each['category_id'])], track, is_flagged(facts), score))


def read_coco_parts(contents: Sequence[dict[str, Any]], table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read the files of one export, such as those of its splits."""
    drawn = Drawn('COCO', hints=hints)
    for content in contents:
        _add_file(content, table, drawn)
    return drawn.finish()


def read_coco(content: dict[str, Any], table: FrameTable) -> Drawn:
    return read_coco_parts([content], table)


def write_coco(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    (width, height), has_tracks = table.shown_size, drawn.has_tracks
    annotations = []
    for position, box in enumerate(drawn.boxes, 1):
        annotation: dict[str, Any] = dict(
            id=position,
            image_id=table.frame_at[box.time] + 1,
            category_id=classes.index(box.label) + 1,
            bbox=box.xywh,
            area=box.xywh[2] * box.xywh[3],
            iscrowd=int(box.ignore),
            segmentation=[],
        )
        if box.score != 1:
            annotation['score'] = round(box.score, 5)
        if has_tracks:
            annotation['attributes'] = dict(track_id=box.track)
        annotations.append(annotation)
    images = [
        dict(id=table.frame_at[time] + 1, file_name=f'{table.stem_in_tool(time)}.png', width=width, height=height)
        for time in sorted(drawn.seen)
    ]
    categories = [dict(id=position, name=name) for position, name in enumerate(classes, 1)]
    return json.dumps(dict(info={}, licenses=[], images=images, categories=categories, annotations=annotations))
