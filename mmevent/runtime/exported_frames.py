"""The frames that an exported file asks for. Its stream and ``mmevent test`` both make them here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.representations import Geometry, Representation
from mmevent.representations.gather import gathered
from mmevent.representations.rendering import render_events
from mmevent.runtime.event_buffer import EventBuffer
from mmevent.runtime.onnx_network import OnnxNetwork
from mmevent.runtime.picture_buffer import ShownPicture
from mmevent.runtime.picture_input import PictureInput
from mmevent.utils.errors import InputError
from mmevent.utils.registry import REPRESENTATIONS, build


def exported_representation(metadata: Mapping[str, Any], path: object) -> Representation:
    """Build the representation that an exported file's metadata states."""
    settings = metadata['representation']
    if settings['type'] not in REPRESENTATIONS.module_dict:  # Nothing that a file names is imported.
        raise InputError(f'{path} needs the representation {settings["type"]!r}. Import its module first (--import).')
    return build(REPRESENTATIONS, settings)


def _stored_geometry(maps: Mapping[str, Any], size: Size) -> Geometry:
    return Geometry(size, np.array([maps['columns']]), np.array([maps['rows']]).T, np.eye(3))


class ExportedGeometry:
    """The way from a sensor of ``size`` to the frame of an exported file.

    Attributes:
        nearest: The part that events are rendered through. Its matrix is that of the whole way.
        of_pictures: The whole way of any pictures. They go by nearest pixel, also through a smooth resize.
        frame_size: The (width, height) after ``finish``.
        to_sensor: The 3x3 map from the frame's pixels to the sensor's.
    """

    def __init__(self, metadata: Mapping[str, Any], size: Size) -> None:
        own_size = check_size(metadata['sensor_size'])
        maps = metadata['geometry']
        fitted = Geometry.identity(size)
        if size != own_size:
            fitted = fitted.fit(own_size)
        stored = _stored_geometry(maps, own_size)
        self.to_sensor = np.linalg.inv(fitted.matrix) @ np.array([*metadata['to_sensor'], [0, 0, 1]])
        self.nearest = replace(fitted.then(stored), matrix=np.linalg.inv(self.to_sensor))
        self.of_pictures = fitted.then(_stored_geometry(metadata.get('picture_geometry', maps), own_size))
        self.frame_size = check_size(metadata['frame_size'])
        self._taps = []
        for axis in maps['smoothing']:
            self._taps.append((np.array(axis['places']), np.array(axis['weights'], np.float32)))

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


class ExportedFrameMaker:
    """Renders, normalises and pads the frames of a stream from a sensor of ``size``, as an exported file asks."""

    def __init__(self, network: OnnxNetwork, size: Size, path: object) -> None:
        stated = network.description
        self._representation = exported_representation(stated, path)
        self.geometry = ExportedGeometry(stated, size)
        self._statistics = {}
        for name in ('mean', 'std'):
            if name in stated:
                self._statistics[name] = np.array(stated[name], np.float32)[:, None, None]
        self._frame = network.padding()
        self._scaled_channels = network.frame_shape[1] - network.unscaled_channels
        self._size = size
        self._picture_input = None
        if 'picture_input' in stated:
            self._picture_input = PictureInput(**stated['picture_input'])

    def make(self, events: EventBuffer, end: int, picture: ShownPicture | None = None) -> np.ndarray:
        """Give the (1, C, H, W) frame that ends at ``end``. The next call writes into the same array."""
        clip = events.load(0, np.array([end]), self._representation.lookback)
        rendered = render_events(self._representation, clip, self.geometry.nearest, 1)
        width, height = self.geometry.frame_size
        shown = self._frame[..., :height, :width]
        event_channels = rendered.shape[1]
        shown[:, :event_channels] = self.geometry.finish(rendered)
        if self._picture_input is not None:
            pixels, age = picture or (None, 0)
            layer = self._picture_input.layer(pixels, age, self._size)
            shown[0, event_channels:] = gathered(layer, self.geometry.of_pictures)
        scaled = shown[:, : self._scaled_channels]
        if 'mean' in self._statistics:
            scaled -= self._statistics['mean']
        if 'std' in self._statistics:
            scaled /= self._statistics['std']
        return self._frame
