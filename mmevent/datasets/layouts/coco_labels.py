"""The labels of a COCO file, as a dataset's classes and box rows."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mmevent.datasets.layouts.base import LabelRules
from mmevent.datasets.layouts.frame_labels import class_id_of
from mmevent.labels.boxes import make_boxes
from mmevent.labels.formats.coco_json import CocoBox, Entry, coco_boxes, coco_categories, coco_id, is_labelled
from mmevent.labels.formats.coco_videos import video_id_of
from mmevent.labels.formats.tool_labels import WITHOUT_BOX, boxes_around
from mmevent.labels.formats.track_ids import raised_track_id, settled_track_ids
from mmevent.labels.formats.values import class_key
from mmevent.labels.label_filter import AT_THE_END
from mmevent.utils.errors import InputError, naming_errors
from mmevent.utils.ledger import Reason

_UNKNOWN_CROWD = Reason(
    'boxes',
    'dropped',
    'ignored, of a class that is not listed',
    advice="What they cover is trained as background. To keep them, add the class to metainfo['classes'].",
    least_total=AT_THE_END,
)
_Row = tuple[float, float, float, float, int, int, bool, float]
"""The corners, the class id, the track id, the ignore flag and the score."""


class CocoLabels:
    """The boxes of each picture of a file. Reading them sets the classes of ``rules``, if it has none."""

    def __init__(self, content: Entry, images: dict[str, Entry], path: Path, rules: LabelRules) -> None:
        self._path = path
        self._ledger = rules.census.ledger
        self._rows: dict[str, list[_Row]] = defaultdict(list)
        self._with_lost_shapes: set[str] = set()
        self._with_boxes: set[str] = set()
        self._exist = 'annotations' in content
        if not self._exist:
            rules.missing(path, '"annotations"')
            return

        names = list(coco_categories(content).values())
        rules.classes = rules.classes or tuple(dict.fromkeys(names))
        known: Sequence[str] = rules.classes
        if rules.filter.class_map is not None:  # It goes by position among the file's own categories.
            known = names
        known_keys = {class_key(name) for name in known}
        boxes_of_video: dict[str | None, list[CocoBox]] = defaultdict(list)
        with naming_errors(path):
            for box in coco_boxes(content, images, {}):
                if self._is_usable(box, known_keys):
                    boxes_of_video[video_id_of(images[box.image_id])].append(box)
        for boxes in boxes_of_video.values():
            self._add_video(boxes, known)

    def is_labelled(self, image: Entry) -> bool:
        """Whether a picture is a labelled frame. One that holds only shapes without a box is no background."""
        image_id = coco_id(image['id'])
        if image_id in self._with_lost_shapes and image_id not in self._with_boxes:
            return False
        return self._exist and is_labelled(image)

    def boxes(self, images: Sequence[Entry], times: np.ndarray) -> np.ndarray:
        """Give the box rows of these pictures, each at its own time."""
        rows = []
        counts = []
        for image in images:
            own_rows = self._rows.get(coco_id(image['id']), [])
            rows += own_rows
            counts.append(len(own_rows))
        table = np.array(rows).reshape(-1, 8)
        class_ids, track_ids, ignored, scores = table[:, 4:].T
        columns = dict(track_id=track_ids)
        if ignored.any():
            columns['ignore'] = ignored > 0
        return make_boxes(np.repeat(times, counts), table[:, :4], class_ids, scores, **columns)

    def _is_usable(self, box: CocoBox, known_keys: set[str]) -> bool:
        """Whether an annotation becomes a row. The ledger is told of one that does not."""
        if box.ignored and class_key(box.label) not in known_keys:
            self._ledger.add_total('boxes', 1)
            self._ledger.enter(_UNKNOWN_CROWD, detail=f'One is a {box.label!r} in {self._path}.')
            return False
        if not box.has_shape:
            raise InputError(f"An entry of image {box.image_id} lacks 'bbox'. Export it again as COCO.")
        left, top, right, bottom = box.corners
        if left < right and top < bottom:
            self._with_boxes.add(box.image_id)
        else:
            self._with_lost_shapes.add(box.image_id)
        if math.isnan(left):
            self._ledger.enter(WITHOUT_BOX, detail=f'One is in image {box.image_id} of {self._path}.')
            return False
        if box.around:
            self._ledger.enter(boxes_around(box.around))
        return True  # The label filter drops and counts a flat box.

    def _add_video(self, boxes: list[CocoBox], known: Sequence[str]) -> None:
        raised_ids = [raised_track_id(box.track_id) for box in boxes]
        track_ids = settled_track_ids(raised_ids, [box.image_id for box in boxes], self._ledger)
        labels = dict.fromkeys(box.label for box in boxes)
        class_ids = {label: class_id_of(label, known, self._path) for label in labels}
        for box, track_id in zip(boxes, track_ids):
            self._rows[box.image_id].append((*box.corners, class_ids[box.label], track_id, box.ignored, box.score))
