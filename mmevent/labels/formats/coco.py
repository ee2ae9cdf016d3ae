"""COCO's JSON, as labelling tools write it for pictures."""

import json
from collections.abc import Sequence
from typing import Any

from mmevent.labels.formats.box import Box
from mmevent.labels.formats.coco_json import coco_boxes, coco_images, is_labelled
from mmevent.labels.formats.tool_labels import Drawn, Hints
from mmevent.labels.frame_table import FrameTable


def _add_file(content: dict[str, Any], table: FrameTable, drawn: Drawn, track_names: dict[str, int]) -> None:
    images = coco_images(content)
    times = {}
    for image_id, image in images.items():
        if is_labelled(image):
            times[image_id] = drawn.see_picture(image['file_name'], table)
    for box in coco_boxes(content, images, track_names):
        time = times[box.image_id]
        if time is None:  # The picture is of another recording.
            continue
        if box.around:
            drawn.outline(box.corners, box.around)
        image = images[box.image_id]
        corners = drawn.on_sensor(box.corners, (image.get('width'), image.get('height')), table)
        drawn.add(Box(time, corners, box.label, drawn.track_id(box.track_id), box.ignored, box.score))


def read_coco_parts(contents: Sequence[dict[str, Any]], table: FrameTable, hints: Hints | None = None) -> Drawn:
    """Read the files of one export, such as those of its splits."""
    drawn = Drawn('COCO', hints=hints)
    track_names: dict[str, int] = {}
    for content in contents:
        _add_file(content, table, drawn, track_names)
    return drawn.finish()


def read_coco(content: dict[str, Any], table: FrameTable) -> Drawn:
    """Read the parsed JSON of one file."""
    return read_coco_parts([content], table)


def write_coco(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    """Give the text of one JSON file, which lists each frame that was seen."""
    width, height = table.shown_size
    has_tracks = drawn.has_tracks
    annotations = []
    for position, box in enumerate(drawn.boxes, 1):
        annotation: dict[str, Any] = dict(
            id=position,
            image_id=table.frame_at[box.time] + 1,
            category_id=classes.index(box.label) + 1,
            bbox=box.xywh,
            area=box.xywh[2] * box.xywh[3],
            iscrowd=int(box.ignored),
            segmentation=[],
        )
        if box.score != 1:
            annotation['score'] = round(box.score, 5)
        if has_tracks:
            annotation['attributes'] = dict(track_id=box.track_id)
        annotations.append(annotation)
    images = [
        dict(id=table.frame_at[time] + 1, file_name=f'{table.stem_in_tool(time)}.png', width=width, height=height)
        for time in sorted(drawn.seen)
    ]
    categories = [dict(id=position, name=name) for position, name in enumerate(classes, 1)]
    return json.dumps(dict(info={}, licenses=[], images=images, categories=categories, annotations=annotations))
