"""Sources whose events are simulated from pictures as they are read."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mmevent.datasets.layouts.picture_frames import ImageFrames, VideoFrames
from mmevent.events import Size
from mmevent.events.windows import EventClip, EventSource, Window
from mmevent.labels.boxes import IGNORE, corners_of, is_ignored, make_boxes
from mmevent.labels.label_filter import LabelFilter
from mmevent.simulation.camera_path import SMALLEST_SIDE, CameraPath, MotionSettings
from mmevent.simulation.scene_events import Scene, SceneEvents
from mmevent.simulation.scenes import CentreView, StillScene, VideoScene
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.simulation.still_motion import StillMotion
from mmevent.utils.ledger import Ledger
from mmevent.utils.seeds import derive_seed

Source = TypeVar('Source', bound='SimulatedSource')


@dataclass(frozen=True)
class Camera:
    """What the simulated recordings of a dataset share.

    Attributes:
        size: The sensor's.
        window: Which events a frame shows.
        draw_sensor: Gives a sensor's settings.
        motion: How the camera moves over a still picture.
        block: The microseconds that are simulated in one go.
        limits: Which boxes are kept, by their place and size on the sensor.
    """

    size: Size
    window: Window
    draw_sensor: Callable[[np.random.Generator], SensorSettings]
    motion: MotionSettings
    block: int
    limits: LabelFilter


def shown_boxes(rows: np.ndarray, times: np.ndarray, corners: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """Give ``rows`` at these times and corners. A box that is not visible is ignored while a part of it is in view."""
    columns = dict(track_id=rows['track_id'])
    columns[IGNORE] = is_ignored(rows) | ~visible
    boxes = make_boxes(times, corners, rows['class_id'], rows['class_confidence'], **columns)
    return boxes[(boxes['w'] >= SMALLEST_SIDE) & (boxes['h'] >= SMALLEST_SIDE)]


class SimulatedSource(EventSource):
    """Frames of a scene, through the sensor that ``seed`` draws. A dataset's own sources keep no pixels."""

    _is_for_clip = False
    _scene: Scene | None = None

    def __init__(self, pictures: ImageFrames | VideoFrames, camera: Camera, seed: int) -> None:
        self.pictures = pictures
        self.camera = camera
        self.seed = seed
        self.files = pictures.files
        self.size = camera.size

    @property
    def settings(self) -> SensorSettings:
        """The sensor."""
        return self.camera.draw_sensor(np.random.default_rng(derive_seed(self.seed, 'sensor settings')))

    def for_clip(self: Source, seed: int | None) -> Source:
        """Give a copy for one clip, which opens its scene only once. A ``seed`` draws another sensor and path."""
        source = copy.copy(self)
        if seed is not None:
            source.seed = derive_seed(seed, self.seed)
        source._is_for_clip = True
        source._scene = None
        return source

    def scene(self) -> Scene:
        """Give what the sensor sees."""
        scene = self._scene or self._open_scene()
        if self._is_for_clip:
            self._scene = scene
        return scene

    @abstractmethod
    def _open_scene(self) -> Scene: ...

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        events = SceneEvents(self.scene(), self.settings, self.seed, self.camera.block)
        return self.camera.window.cut(events, ends, lookback)

    def _read_grey(self, start: int, stop: int) -> np.ndarray:
        width, height = self.pictures.size
        frames = np.empty((stop - start, 1, height, width), np.uint8)
        self.pictures.read_into(start, frames)
        return frames[:, 0]


class StillSource(SimulatedSource):
    """Frames of one picture, along the path that ``seed`` draws."""

    def _open_scene(self) -> Scene:
        # Floats keep the rounding of each step from making events.
        picture = self._read_grey(0, 1)[0].astype(np.float32)
        return StillScene(StillMotion(picture, [], self.size, self.seed, self.camera.motion))

    def moved_boxes(self, rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Give the picture's boxes at each of ``times``, on the sensor. Each one is a track."""
        path = CameraPath(self.pictures.size, self.size, self.seed, self.camera.motion)
        tracks = rows.copy()
        tracks['track_id'] = np.arange(1, len(rows) + 1)
        given = corners_of(rows)
        corners, visible = zip(*(path.boxes_at(given, time) for time in times.tolist()))
        repeated = np.tile(tracks, len(times))
        boxes = shown_boxes(repeated, times.repeat(len(rows)), np.concatenate(corners), np.concatenate(visible))
        return self.camera.limits(boxes, self.size, None, 'a simulated clip')


class VideoSource(SimulatedSource):
    """Frames of a video, whose pictures are at ``times``."""

    def __init__(self, pictures: ImageFrames | VideoFrames, camera: Camera, seed: int, times: np.ndarray) -> None:
        super().__init__(pictures, camera, seed)
        self.times = times
        self.ledger = Ledger(pictures.files[0])
        self.view = CentreView(pictures.size, self.size)

    def _open_scene(self) -> Scene:
        return VideoScene(self._read_on_sensor, self.times, self.size, self.ledger)

    def _read_on_sensor(self, start: int, stop: int) -> list[np.ndarray]:
        return [self.view.picture(picture) for picture in self._read_grey(start, stop)]
