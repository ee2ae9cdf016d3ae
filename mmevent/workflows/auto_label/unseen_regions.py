"""Rectangles over the parts of the sensor that a teacher's camera does not see."""

import numpy as np

from mmevent.labels.boxes import concatenate_boxes, make_boxes
from mmevent.utils.ledger import NEVER, Ledger, Reason

UNSEEN = Reason('boxes', 'made up', 'as ignored boxes where the second camera does not see', NEVER)
_BANDS = 8
_THINNEST = 2
"""In pixels. A thinner strip hides no object, and comes from rounding in a homography."""


def bounds_of(mask: np.ndarray) -> tuple[int, int, int, int]:
    """The corners x1, y1, x2, y2 around the true pixels of a mask that has some."""
    columns = np.flatnonzero(mask.any(0))
    rows = np.flatnonzero(mask.any(1))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def unseen_regions(seen: np.ndarray) -> np.ndarray:
    """Cover the false pixels of a mask, whose true ones form a convex shape, with a few (N, 4) corners."""
    height, width = seen.shape
    left, top, right, bottom = bounds_of(seen)
    regions = [(0, 0, width, top), (0, bottom, width, height), (0, 0, left, height), (right, 0, width, height)]
    # A turned or tilted camera also leaves wedges inside those bounds.
    wedges = np.zeros_like(seen)
    wedges[top:bottom, left:right] = ~seen[top:bottom, left:right]
    band_height = -(-(bottom - top) // _BANDS)
    for start in range(top, bottom, band_height):
        band = wedges[start : start + band_height]
        edges = np.flatnonzero(np.diff(band.any(0), prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            _, upper, _, lower = bounds_of(band[:, first:stop])
            regions.append((first, start + upper, stop, start + lower))
    corners = np.array(regions, np.float32)
    return corners[(corners[:, 2:] - corners[:, :2] >= _THINNEST).all(1)]


def with_unseen_regions(
    boxes: np.ndarray, regions: np.ndarray, times: np.ndarray, class_count: int, ledger: Ledger
) -> np.ndarray:
    """Add the regions as ignored boxes at each of ``times``. Scoring goes by class, so each class gets its own."""
    if not len(regions):
        return boxes
    time, class_id, region = np.indices((len(times), class_count, len(regions))).reshape(3, -1)
    ignored = make_boxes(times[time], regions[region], class_id, 0.0, ignore=True)
    ledger.enter(UNSEEN, len(ignored))
    boxes = concatenate_boxes([boxes, ignored])
    return boxes[np.argsort(boxes['t'], kind='stable')]
