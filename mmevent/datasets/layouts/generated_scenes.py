"""Scenes that are generated while they are loaded, seen through a simulated event sensor."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout
from mmevent.datasets.layouts.simulated_recordings import ScenePictures
from mmevent.datasets.layouts.simulated_sources import Camera, SimulatedSource
from mmevent.datasets.recording import Recording
from mmevent.events import Size
from mmevent.labels.boxes import BOX_DTYPE
from mmevent.simulation.camera_path import MotionSettings
from mmevent.simulation.layered_scene import LayeredScene
from mmevent.simulation.scene_events import Scene
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.utils.errors import check_range
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.seeds import derive_seed
from mmevent.utils.typecheck import checked


class _GeneratedSource(SimulatedSource):
    """Frames of the scene that ``seed`` draws. It reads no file."""

    def __init__(self, camera: Camera, seed: int, frames: int, period: int) -> None:
        self.camera = camera
        self.seed = seed
        self.files = []
        self.size = camera.size
        self._frames = frames
        self._period = period

    def _open_scene(self) -> Scene:
        return LayeredScene(self.size, self.seed, self._frames, self._period)


class _GeneratedRecording(Recording):
    source: _GeneratedSource

    def for_clip(self, seed: int | None) -> Recording:
        source = self.source.for_clip(seed)
        return replace(self, source=source, pictures=ScenePictures(source, self.frame_times))


@LAYOUTS.register_module('generated_scenes')
@checked
class GeneratedScenesLayout(Layout):
    """Textures, shapes and print on sheets that move separately, with a picture at each frame's end and no boxes.

    It reads no file, so any folder serves as ``data_root``. In training, each clip, or each streamed run of clips,
    draws a new scene and a new sensor. In testing, the split's name and a recording's number draw them.

    Args:
        scenes: The number of recordings.
        frames: The frames of each.
        sensor_size: The (width, height) of the simulated sensor.
        sensor: The arguments of ``SensorSettings.draw``.
        block_frames: So many frames are simulated in one go. It is quickest if ``clip_length`` is a multiple of it.
        frame_period: As in ``Layout``. The scenes move by the frame, so a longer one only adds noise.

    Example:
        >>> layout = GeneratedScenesLayout(scenes=10, sensor=dict(thresholds=(0.2, 0.4)))
    """

    def __init__(
        self,
        scenes: int = 100,
        frames: int = 48,
        sensor_size: Size = (64, 64),
        sensor: Mapping[str, Any] | None = None,
        block_frames: int = 6,
        frame_period: int | float = 50_000,
    ) -> None:
        super().__init__(frame_period, sensor_size=sensor_size)
        check_range('scenes', scenes, 1)
        check_range('frames', frames, 1, 100_000)
        check_range('block_frames', block_frames, 1, 100_000)
        self.scenes = scenes
        self.frames = frames
        self.block_frames = block_frames
        draw: Callable[..., SensorSettings] = partial(SensorSettings.draw, **(sensor or {}))
        draw(np.random.default_rng(0))  # This refuses wrong settings before a worker meets them.
        self._draw_sensor = draw

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        assert self.sensor_size is not None
        period = self.timeline.frame_period
        block = self.block_frames * period
        camera = Camera(self.sensor_size, self.window, self._draw_sensor, MotionSettings(), block, rules.filter)
        times = period * np.arange(1, self.frames + 1)
        labelled = np.ones(self.frames, bool)
        boxes = np.zeros(0, BOX_DTYPE)
        for number in range(self.scenes):
            name = f'scene_{number:05d}'
            source = _GeneratedSource(camera, derive_seed(split, name), self.frames, period)
            pictures = ScenePictures(source, times)
            yield _GeneratedRecording(name, source, camera.size, times, labelled, boxes, pictures=pictures)
