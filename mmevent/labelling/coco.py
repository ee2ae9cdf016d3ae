"""COCO's JSON, as labelling tools write it for pictures."""

import json
from collections.abc import Sequence
from typing import Any

from mmevent.errors import InputError
from mmevent.labelling.drawn import Box, Drawn, from_xywh, number, whole
from mmevent.labelling.frame_table import FrameTable


def read_coco(content: dict[str, Any], table: FrameTable) -> Drawn:
    drawn = Drawn('COCO')
    names = {str(category['id']): str(category['name']) for category in content['categories']}
    images = {str(image['id']): (drawn.see_picture(image['file_name'], table), image) for image in content['images']}
    for each in content.get('annotations') or ():
        for key, known in dict(image_id=images.keys(), category_id=names.keys()).items():
            if str(each[key]) not in known:
                raise InputError(f'A box has the {key} {each[key]!r}, which the file does not list. Export it again.')
        time, image = images[str(each['image_id'])]
        if time is not None:
            facts = {**(each.get('attributes') or {}), **each}  # CVAT keeps the track among the attributes.
            corners = drawn.on_sensor(from_xywh(*each['bbox']), (image.get('width'), image.get('height')), table)
            track = whole(facts.get('track_id') or facts.get('instance_id') or 0, 'track_id')
            ignore = any(number(facts.get(key) or 0, key) for key in ('iscrowd', 'ignore'))
            score = number(facts.get('score', 1), 'score')
            drawn.boxes.append(Box(time, corners, names[str(each['category_id'])], max(track, 0), ignore, score))
    return drawn


def write_coco(drawn: Drawn, table: FrameTable, classes: Sequence[str]) -> str:
    (width, height), has_tracks = table.shown_size, drawn.has_tracks
    frames = sorted(table.frame_at[time] for time in drawn.seen)
    names = [f'frame_{frame:06d}.png' if table.video else table.picture_name(frame) for frame in frames]
    annotations = [
        dict(
            id=position,
            image_id=table.frame_at[box.time] + 1,
            category_id=classes.index(box.label) + 1,
            bbox=box.xywh,
            area=box.xywh[2] * box.xywh[3],
            iscrowd=int(box.ignore),
            segmentation=[],
            **(dict(score=round(box.score, 5)) if box.score != 1 else {}),
            **(dict(attributes=dict(track_id=box.track)) if has_tracks else {}),
        )
        for position, box in enumerate(drawn.boxes, 1)
    ]
    images = [dict(id=frame + 1, file_name=name, width=width, height=height) for frame, name in zip(frames, names)]
    categories = [dict(id=position, name=name) for position, name in enumerate(classes, 1)]
    return json.dumps(dict(images=images, categories=categories, annotations=annotations))
