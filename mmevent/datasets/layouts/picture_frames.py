"""Frames from image files and video files. Colour is BGR, as everywhere in OpenMMLab."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mmevent.datasets.sources import IGNORED_LABEL, FrameSource
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.utils.errors import InputError, MissingInputError
from mmevent.utils.outputs import note_input


def _read_image(path: Path, flags: int, size: Size | None) -> np.ndarray:
    if not path.is_file():
        raise MissingInputError(f'{path} does not exist. Check the annotation file and img_prefix.')
    image = cv2.imread(str(path), flags | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise InputError(f'{path} is truncated or not an image. Copy it again.')
    if size is not None and image.shape[1::-1] != size:
        raise InputError(f'{path} is {image.shape[1]}x{image.shape[0]}, not {size[0]}x{size[1]}. Correct its entry.')
    return image


class _Pictures(FrameSource):
    dtype = np.dtype(np.uint8)

    def __init__(self, paths: Sequence[Path], grayscale: bool, label_maps: Mapping[int, Path]) -> None:
        self.files = [*paths, *label_maps.values()]
        for path in self.files:  # OpenCV opens them unseen, and in a worker.
            note_input(path)
        self.channels = 1 if grayscale else 3
        self._label_maps = label_maps

    def _store(self, picture: np.ndarray, frame: np.ndarray) -> None:
        if self.channels == 1:
            frame[:] = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        else:
            frame[:] = picture.transpose(2, 0, 1)

    def load_label_maps(self, start: int, stop: int, length: int) -> np.ndarray | None:
        if not self._label_maps:
            return None
        maps = np.full((length, self.size[1], self.size[0]), IGNORED_LABEL, np.uint8)
        for target, number in zip(maps, range(start, stop)):
            path = self._label_maps.get(number)
            if path is not None:
                image = _read_image(path, cv2.IMREAD_ANYCOLOR, self.size)
                if image.ndim != 2:
                    raise InputError(f'{path} is in colour. Save a label map as grey values that are class ids.')
                target[:] = image
        return maps


class ImageFrames(_Pictures):
    """Frames that are each an image file."""

    def __init__(
        self, paths: Sequence[Path], size: Size | None, grayscale: bool, label_maps: Mapping[int, Path]
    ) -> None:
        super().__init__(paths, grayscale, label_maps)
        self.paths = paths
        if not size:
            height, width = _read_image(paths[0], cv2.IMREAD_COLOR, None).shape[:2]
            size = (width, height)
        self.size = check_size(size, paths[0])

    def read_into(self, start: int, frames: np.ndarray) -> None:
        for frame, path in zip(frames, self.paths[start : start + len(frames)]):
            self._store(_read_image(path, cv2.IMREAD_COLOR, self.size), frame)


class VideoFrames(_Pictures):
    """The frames of one video file."""

    def __init__(self, path: Path, grayscale: bool, label_maps: Mapping[int, Path]) -> None:
        super().__init__([path], grayscale, label_maps)
        self.path = path
        with self._open() as video:
            self.size = check_size((video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)), path)
            self.stored_frames = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
            rate = video.get(cv2.CAP_PROP_FPS)
        self.frame_rate: float | None = None
        if 0 < rate < math.inf:
            self.frame_rate = rate

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        if not self.path.is_file():
            raise MissingInputError(f'{self.path} does not exist. Check the annotation file and img_prefix.')
        video = cv2.VideoCapture(str(self.path))
        try:
            if not video.isOpened():
                raise InputError(f'{self.path} is truncated, or a video that OpenCV cannot decode. Convert it.')
            yield video
        finally:
            video.release()

    def read_into(self, start: int, frames: np.ndarray) -> None:
        with self._open() as video:
            if start:
                video.set(cv2.CAP_PROP_POS_FRAMES, start)
            for number, frame in enumerate(frames, start):
                found, picture = video.read()
                if not found:
                    raise InputError(f'{self.path} is truncated: frame {number} cannot be decoded. Copy it again.')
                self._store(picture, frame)
