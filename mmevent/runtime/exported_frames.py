"""The frames that an exported file asks for. Its stream and ``mmevent test`` both make them here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.representations import Geometry, Representation
from mmevent.utils.errors import InputError
from mmevent.utils.registry import REPRESENTATIONS, build


def exported_representation(metadata: Mapping[str, Any], path: object) -> Representation:
    settings = metadata['representation']
    if settings['type'] not in REPRESENTATIONS.module_dict:  # Nothing that a file names is imported.
        raise InputError(f'{path} needs the representation {settings["type"]!r}. Import its module first (--import).')
    return build(REPRESENTATIONS, settings)


class ExportedGeometry:
    """The way from a sensor of ``size`` to the frame of an exported file.

    Attributes:
        nearest: The part that events are rendered through. Its matrix is that of the whole way.
        frame_size: The (width, height) after ``finish``.
        to_sensor: The 3x3 map from the frame's pixels to the sensor's.
    """

    def __init__(self, metadata: Mapping[str, Any], size: Size) -> None:
        own_size = check_size(metadata['sensor_size'])
        maps = metadata['geometry']
        fitted = Geometry.identity(size)
        if size != own_size:
            fitted = fitted.fit(own_size)
        stored = Geometry(own_size, np.array([maps['columns']]), np.array([maps['rows']]).T, np.eye(3))
        self.to_sensor = np.linalg.inv(fitted.matrix) @ np.array([*metadata['to_sensor'], [0, 0, 1]])
        self.nearest = replace(fitted.then(stored), matrix=np.linalg.inv(self.to_sensor))
        self.frame_size = check_size(metadata['frame_size'])
        self._taps = [(np.array(each['places']), np.array(each['weights'], np.float32)) for each in maps['smoothing']]

    def finish(self, frames: np.ndarray) -> np.ndarray:
        """Apply any smooth resize to rendered (..., H, W) frames, and the padding that follows it."""
        if not self._taps:
            return frames
        # Along the rows and then the columns, each new pixel is a weighted sum of a few old ones.
        (rows, row_weights), (columns, column_weights) = self._taps
        lower: Any = sum(frames.take(row, -2) * weight[:, None] for row, weight in zip(rows, row_weights))
        resized: Any = sum(lower.take(column, -1) * weight for column, weight in zip(columns, column_weights))
        padded = np.zeros((*frames.shape[:-2], *self.frame_size[::-1]), np.float32)
        padded[..., : resized.shape[-2], : resized.shape[-1]] = resized
        return padded
