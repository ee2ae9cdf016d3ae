"""The one reading of COCO's JSON, which both the dataset layout and ``labels import`` use."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from mmevent.labels.formats.outlines import NO_BOX, Corners, around_points, around_runs, rotated
from mmevent.labels.formats.values import from_xywh, is_flagged, number, whole
from mmevent.utils.errors import InputError

Entry = dict[str, Any]
_FIRST_NAMED_TRACK = 2**31


class CocoBox(NamedTuple):
    """What one annotation says.

    Attributes:
        image_id: From ``coco_id``.
        label: The name of its category.
        corners: In the picture's pixels. They are ``NO_BOX``, or have no area, if the annotation gives no box.
        around: The kind of shape, in the plural, if the corners are those of the box around one.
        track_id: As the file states it, or None.
        has_shape: False if it has neither a bbox, an outline nor key points, as a tag of the whole picture has not.
    """

    image_id: str
    label: str
    corners: Corners
    around: str | None
    track_id: int | None
    ignored: bool
    score: float
    has_shape: bool


def coco_id(value: object) -> str:
    """Give an id as text, so that 7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix('.0')


def coco_images(content: Entry) -> dict[str, Entry]:
    """Give the entries of the pictures by their ids, in the file's order."""
    images = {}
    for image in content['images']:
        image_id = coco_id(image['id'])
        if image_id in images:
            raise InputError(f'Two pictures have the id {image["id"]!r}. Give each an id of its own.')
        images[image_id] = image
    return images


def coco_categories(content: Entry) -> dict[str, str]:
    """Give the names of the categories by their ids, in the order of those if they are numbers."""
    names = {coco_id(category['id']): str(category['name']) for category in content['categories']}
    if all(category_id.removeprefix('-').isdecimal() for category_id in names):
        return {category_id: names[category_id] for category_id in sorted(names, key=int)}
    return names


def is_labelled(image: Entry) -> bool:
    """Whether someone looked at a picture. That is so unless its entry has ``"labelled": false``."""
    stated = image.get('labelled', image.get('labeled'))
    return stated is None or bool(number(stated, 'labelled'))


def coco_boxes(content: Entry, images: dict[str, Entry], track_names: dict[str, int]) -> Iterator[CocoBox]:
    """Read each annotation of a file.

    Args:
        content: The parsed JSON.
        images: From ``coco_images``.
        track_names: The numbers given to tracks whose id is no number. It begins empty, and is filled in.
    """
    names = coco_categories(content)
    unlabelled = {image_id for image_id, image in images.items() if not is_labelled(image)}
    for annotation in content['annotations'] or ():
        image_id = coco_id(annotation['image_id'])
        category_id = coco_id(annotation['category_id'])
        if image_id not in images or category_id not in names:
            raise InputError(f'It has a box of image {image_id} and category {category_id}; list both, or remove it.')
        if image_id in unlabelled:
            raise InputError(f'The image {image_id} has boxes, but "labelled": false. Remove one of the two.')
        attributes = annotation.get('attributes')  # CVAT keeps the track, the rotation and the flags there.
        if not isinstance(attributes, dict):
            attributes = {}
        corners, around = _corners(annotation, _first_stated(annotation, attributes, 'rotation'))
        score = _first_stated(annotation, attributes, 'score')
        yield CocoBox(
            image_id=image_id,
            label=names[category_id],
            corners=corners,
            around=around,
            track_id=_track_id(_first_stated(annotation, attributes, 'track_id', 'instance_id'), track_names),
            ignored=is_flagged(annotation) or is_flagged(attributes),
            score=1.0 if score is None else number(score, 'score'),
            has_shape='bbox' in annotation or 'segmentation' in annotation or 'keypoints' in annotation,
        )


def _first_stated(annotation: Entry, attributes: Entry, *keys: str) -> Any:
    """Give the first value under one of ``keys`` that is not null. The annotation goes before its attributes."""
    for entry in (annotation, attributes):
        for key in keys:
            if entry.get(key) is not None:
                return entry[key]
    return None


def _track_id(stated: object, track_names: dict[str, int]) -> int | None:
    """A negative id means that there is no track. A name, or a number that is too large, is given a number."""
    if stated is None:
        return None
    text = coco_id(stated)
    if not text or (text.startswith('-') and text[1:].isdecimal()):
        return None
    if text.isdecimal() and int(text) < _FIRST_NAMED_TRACK:
        return int(text)
    return track_names.setdefault(text, _FIRST_NAMED_TRACK + len(track_names))


def _corners(annotation: Entry, rotation: object) -> tuple[Corners, str | None]:
    """Give the corners, and the kind of shape that they enclose. An outline counts where the bbox is empty."""
    corners = _bbox_corners(annotation)
    if corners is not NO_BOX and corners[:2] != corners[2:]:
        if rotation and number(rotation, 'rotation'):
            return rotated(corners, number(rotation)), 'rotated boxes'
        return corners, None
    enclosing, shapes = _around_outline(annotation)
    if math.isnan(enclosing[0]):
        return corners, None
    return enclosing, shapes


def _bbox_corners(annotation: Entry) -> Corners:
    bbox = annotation.get('bbox')
    if not bbox:
        return NO_BOX
    try:
        if isinstance(bbox, list | tuple) and len(bbox) == 4:
            return from_xywh(*bbox)
    except InputError:
        pass
    raise InputError(
        f'The image {coco_id(annotation["image_id"])} has the bbox {bbox!r:.60}. '
        'It must be 4 numbers: x, y, width and height.'
    )


def _around_outline(annotation: Entry) -> tuple[Corners, str]:
    outline = annotation.get('segmentation')
    if isinstance(outline, dict):
        if not isinstance(outline['counts'], list):  # The runs are packed into text.
            return NO_BOX, 'masks'
        runs = [whole(run, 'A run of the mask') for run in outline['counts']]
        # COCO's masks run column by column.
        top, left, bottom, right = around_runs(runs, whole(outline['size'][0], "The mask's height"))
        return (left, top, right, bottom), 'masks'
    if outline:
        values = []
        for polygon in outline:
            values += [number(value) for value in polygon]
        return around_points(list(zip(values[::2], values[1::2]))), 'polygons'
    values = [number(value) for value in annotation.get('keypoints') or ()]
    points = [(x, y) for x, y, is_marked in zip(values[::3], values[1::3], values[2::3]) if is_marked]
    return around_points(points), 'skeletons'
