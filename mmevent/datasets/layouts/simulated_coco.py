"""COCO's pictures and COCO-VID's videos, seen through a simulated event sensor."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.label_checks import question_frame_rate
from mmevent.datasets.layouts.base import LabelRules
from mmevent.datasets.layouts.coco import CocoLayout, CocoVideo
from mmevent.datasets.layouts.coco_labels import CocoLabels
from mmevent.datasets.layouts.picture_frames import VideoFrames
from mmevent.datasets.layouts.simulated_recordings import ScenePictures, StillRecording, VideoRecording
from mmevent.datasets.layouts.simulated_sources import Camera, StillSource, VideoSource, shown_boxes
from mmevent.datasets.recording import Recording
from mmevent.events import Size
from mmevent.events.content import EVENTS
from mmevent.events.events import check_size
from mmevent.labels.boxes import corners_of, split_by_time
from mmevent.labels.formats.coco_videos import frames_since_first
from mmevent.labels.label_filter import AT_THE_END, LabelFilter
from mmevent.simulation.camera_path import MotionSettings, cut_to_view
from mmevent.simulation.sensor_settings import SensorSettings
from mmevent.utils.errors import InputError, check_choice, check_range
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.seeds import derive_seed
from mmevent.utils.typecheck import checked

_OUT_OF_VIEW = Reason(
    'boxes',
    'dropped',
    "outside the sensor's view of a video",
    0.25,
    "The sensor sees the middle of a video. Give sensor_size the video's shape.",
    AT_THE_END,
)
_BEFORE_EVENTS = Reason('label times', 'dropped', "on a video's first picture", NEVER)
_BETWEEN_FRAMES = Reason('label times', 'dropped', 'between frames', NEVER)
_AT_DROPPED_TIMES = Reason('boxes', 'dropped', 'at dropped label times', NEVER)


def _same_sensor(settings: SensorSettings, rng: np.random.Generator) -> SensorSettings:
    return settings


@LAYOUTS.register_module('simulated_coco')
@checked
class SimulatedCocoLayout(CocoLayout):
    """The files of the layout 'coco', as events that are simulated while they are loaded.

    A still picture moves along a random path, with its boxes. A video is filled in by optical flow. In training, each
    clip, or each streamed run of clips, draws a new sensor and a new path. In testing, a recording always has the same.

    Args:
        ann_file, img_prefix: As in the layout 'coco'.
        sensor_size: The (width, height) of the simulated sensor.
        sensor: The arguments of ``SensorSettings.draw``, for random sensors. Or a preset or a file, for one sensor.
        motion: The arguments of ``MotionSettings``.
        still_frames: For how many frames a still picture is seen.
        block_frames: So many frames are simulated in one go. It is quickest if ``clip_length`` is a multiple of it.
        fps: The pictures a second of the videos. The default is a video file's own rate, or else a picture a frame.
        frame_period, window, window_events: As in ``Layout``.

    Example:
        >>> layout = SimulatedCocoLayout(sensor=dict(thresholds=(0.2, 0.4)), motion=dict(speed=(10, 80)))
    """

    expects = CocoLayout.expects.replace("'coco'", "'simulated_coco'")

    def __init__(
        self,
        ann_file: str | None = None,
        img_prefix: str | None = None,
        sensor_size: Size = (304, 240),
        sensor: Mapping[str, Any] | str | None = None,
        motion: Mapping[str, Any] | None = None,
        still_frames: int = 20,
        block_frames: int = 10,
        fps: float | None = None,
        frame_period: int | float = 50_000,
        window: float | None = None,
        window_events: int | None = None,
    ) -> None:
        frames = dict(frame_period=frame_period, window=window, window_events=window_events)
        super().__init__(ann_file, img_prefix, True, EVENTS, sensor_size=check_size(sensor_size), **frames)
        check_range('still_frames', still_frames, 1, 100_000)
        check_range('block_frames', block_frames, 1, 100_000)
        if fps is not None:
            check_range('fps', fps, 0.1, 100_000)
        for name in motion or ():
            check_choice('motion', name, [field.name for field in fields(MotionSettings)])
        self.motion = MotionSettings(**(motion or {}))
        self.sensor = sensor
        self.still_frames = still_frames
        self.block_frames = block_frames
        self.fps = fps

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        return []  # Only the user can say that pictures are to be simulated.

    def _sensor_maker(self) -> Callable[[np.random.Generator], SensorSettings]:
        """Check ``sensor``. A file is read only now, since a checkpoint builds its layout on any machine."""
        if self.sensor is None or isinstance(self.sensor, Mapping):
            draw: Callable[..., SensorSettings] = partial(SensorSettings.draw, **(self.sensor or {}))
            draw(np.random.default_rng(0))
            return draw
        return partial(_same_sensor, SensorSettings.load(self.sensor))

    def _make_recordings(
        self, videos: Iterator[CocoVideo], labels: CocoLabels, path: Path, rules: LabelRules
    ) -> Iterator[Recording]:
        assert self.sensor_size is not None
        period = self.timeline.frame_period
        # Classes are mapped in the pictures. The filter's other rules are in the sensor's pixels.
        picture_rules = replace(rules, filter=LabelFilter(class_map=rules.filter.class_map))
        limits = replace(rules.filter, class_map=None)
        block = self.block_frames * period
        camera = Camera(self.sensor_size, self.window, self._sensor_maker(), self.motion, block, limits)

        found = list(videos)
        stills = _boxes_of_stills([video for video in found if video.length == 1], labels, path, picture_rules)
        times = period * np.arange(1, self.still_frames + 1)
        masks = {is_labelled: np.full(len(times), is_labelled) for is_labelled in (False, True)}
        filmed = []
        for video in found:
            if video.length == 1:
                source = StillSource(video.source, camera, derive_seed(video.name))
                mask = masks[labels.is_labelled(video.images[0])]
                yield StillRecording(video.name, source, times, mask, stills[video.name])
            else:
                filmed.append(self._read_video(video, camera, labels, path, picture_rules))
                yield filmed[-1]
        question_frame_rate(filmed, period, rules.census)

    def _picture_times(self, video: CocoVideo) -> np.ndarray:
        period: float = self.timeline.frame_period
        if self.fps:
            period = 1e6 / self.fps
        elif isinstance(video.source, VideoFrames):
            if video.source.frame_rate is None:
                raise InputError(f"{video.source.path} states no frame rate. Give the layout's fps.")
            period = 1e6 / video.source.frame_rate
        numbers = np.arange(video.length)
        if not isinstance(video.source, VideoFrames):
            numbers = np.array(frames_since_first(video.images))
        return np.rint(period * numbers).astype(np.int64)

    def _read_video(
        self, video: CocoVideo, camera: Camera, labels: CocoLabels, path: Path, rules: LabelRules
    ) -> VideoRecording:
        ledger = rules.census.ledger
        times = self._picture_times(video)
        source = VideoSource(video.source, camera, derive_seed(video.name), times)
        label_times = times[video.frames][[labels.is_labelled(image) for image in video.images]]
        usable = label_times[label_times > 0]
        frame_times, kept = self.timeline.labelled(usable, first_event=1, zero=0)
        if not len(kept):
            frame_times = np.arange(self.timeline.frame_period, times[-1] + 1, self.timeline.frame_period)
        ledger.enter(_BEFORE_EVENTS, len(label_times) - len(usable))
        ledger.enter(_BETWEEN_FRAMES, len(usable) - len(kept))

        stated = rules.clean(labels.boxes(video.images, times[video.frames]), video.source.size, path)
        rows = stated[np.isin(stated['t'], kept)]
        ledger.enter(_AT_DROPPED_TIMES, len(stated) - len(rows))
        corners, visible = cut_to_view(source.view.corners(corners_of(rows)), camera.size, self.motion.min_visible)
        boxes = shown_boxes(rows, rows['t'], corners, visible)
        ledger.enter(_OUT_OF_VIEW, len(rows) - len(boxes))
        rules.census.boxes.read -= len(boxes)  # The filter counts them a second time.
        boxes = camera.limits(boxes, camera.size, None, path, rules.census.boxes)
        labelled = np.isin(frame_times, kept)
        pictures = ScenePictures(source, times)
        return VideoRecording(video.name, source, camera.size, frame_times, labelled, boxes, pictures=pictures)


def _boxes_of_stills(
    stills: Sequence[CocoVideo], labels: CocoLabels, path: Path, rules: LabelRules
) -> dict[str, np.ndarray]:
    """Give each picture's boxes by its name. Those of one size are cleaned together, which is much quicker."""
    by_size = defaultdict(list)
    for still in stills:
        by_size[still.source.size].append(still)
    boxes = {}
    for size, group in by_size.items():
        numbers = np.arange(len(group))  # They stand in for times, and tell the pictures apart.
        rows = rules.clean(labels.boxes([still.images[0] for still in group], numbers), size, path)
        for still, own_rows in zip(group, split_by_time(rows, numbers)):
            boxes[still.name] = own_rows
    return boxes
