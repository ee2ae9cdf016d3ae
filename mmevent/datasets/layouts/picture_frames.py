"""Frames from image files and video files. Colour is BGR, as everywhere in OpenMMLab."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmevent.datasets.sources import IGNORED_LABEL, FrameSource
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.io.pictures.image_files import read_image
from mmevent.io.pictures.open_readers import close_reader_of
from mmevent.io.pictures.orientation import labelled_as_stored
from mmevent.io.pictures.video import VideoFile
from mmevent.utils.errors import InputError
from mmevent.utils.ledger import Ledger, Reason
from mmevent.utils.outputs import note_input

_EVENED = Reason('frames', 'moved', 'to even times, though the frame rate varies', advice='Each keeps its own labels.')


def _read_image(path: Path, flags: int, size: Size | None, is_upright: bool = False) -> np.ndarray:
    if not is_upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    image = read_image(path, flags, 'Check the annotation file and img_prefix.')
    if size is not None and image.shape[1::-1] != size:
        raise InputError(f'{path} is {image.shape[1]}x{image.shape[0]}, not {size[0]}x{size[1]}. Correct its entry.')
    return image


class _Pictures(FrameSource):
    dtype = np.dtype(np.uint8)

    def __init__(self, paths: Sequence[Path], grayscale: bool, label_maps: Mapping[int, Path]) -> None:
        self.files = [*paths, *label_maps.values()]
        for path in self.files:  # They are opened in a worker, where the guard does not see it.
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
    """Frames that are each an image file. A photo is turned by its EXIF entry only if ``size`` asks for that.

    ``orientations`` is told of the photos for which the size cannot tell.
    """

    def __init__(
        self,
        paths: Sequence[Path],
        size: Size | None,
        grayscale: bool,
        label_maps: Mapping[int, Path],
        orientations: Ledger | None = None,
    ) -> None:
        super().__init__(paths, grayscale, label_maps)
        self.paths = paths
        self._stated_size = size
        self._orientations = orientations or Ledger()
        if not size:
            height, width = _read_image(paths[0], cv2.IMREAD_COLOR, None).shape[:2]
            size = (width, height)
        self.size = check_size(size, paths[0])

    def read_into(self, start: int, frames: np.ndarray) -> None:
        for frame, path in zip(frames, self.paths[start : start + len(frames)]):
            is_upright = labelled_as_stored(path, self._stated_size, self._orientations) is False
            self._store(_read_image(path, cv2.IMREAD_COLOR, self.size, is_upright), frame)


class VideoFrames(_Pictures):
    """The frames of one video file."""

    def __init__(self, path: Path, grayscale: bool, label_maps: Mapping[int, Path]) -> None:
        super().__init__([path], grayscale, label_maps)
        self.path = path
        self._video = VideoFile(path)
        self.size = check_size(self._video.size, path)
        self.stored_frames = self._video.stated_count
        self.frame_rate = self._video.frame_rate
        self.ledger = Ledger(path)
        self._is_rate_checked = False

    def read_into(self, start: int, frames: np.ndarray) -> None:
        if not self._is_rate_checked:  # It takes a pass through the file, which opening a dataset cannot afford.
            self._is_rate_checked = True
            self.ledger.enter(_EVENED, self._video.count_uneven())
        try:
            for number, frame in enumerate(frames, start):
                self._store(self._video.read(number), frame)
        finally:
            close_reader_of(self._video)  # A decoder takes much memory, and the next clip is mostly of another video.
