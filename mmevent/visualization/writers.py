"""Saving pictures and videos, whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from mmevent.errors import InputError
from mmevent.outputs import atomic_path

_SEGMENT_ID = b'\x18\x53\x80\x67'


def write_picture(path: Path, picture: np.ndarray) -> None:
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())


@contextmanager
def _muted_stderr() -> Iterator[None]:
    """OpenCV complains that WebM has no tag for VP9, from C, and then writes it correctly."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open('w') as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _is_whole_webm(path: Path) -> bool:
    """A finished file states the length of its one segment, in eight bytes of which the first is a marker."""
    with path.open('rb') as file:
        before, found, after = file.read(256).partition(_SEGMENT_ID)
    stated = len(before) + len(found) + 8 + int.from_bytes(after[1:8], 'big')
    return bool(found) and stated == path.stat().st_size


@contextmanager
def video_writer(path: Path, frames_per_second: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that appends a picture to a VP9 WebM file, which browsers play. All must have one size."""
    writer = cv2.VideoWriter()

    def append(picture: np.ndarray) -> None:
        # The codec needs even sides.
        picture = cv2.copyMakeBorder(picture, 0, picture.shape[0] % 2, 0, picture.shape[1] % 2, cv2.BORDER_REPLICATE)
        if not writer.isOpened():
            with _muted_stderr():
                writer.open(str(partial), cv2.VideoWriter_fourcc(*'VP90'), frames_per_second, picture.shape[1::-1])
            if not writer.isOpened():
                raise InputError(
                    f'Cannot write {path}: this OpenCV has no VP9 encoder. Install opencv-python with pip.'
                )
        writer.write(picture)

    with atomic_path(path, keep_suffix=True) as partial:
        try:
            yield append
        finally:
            writer.release()
        if not _is_whole_webm(partial):  # OpenCV reports no error in writing.
            raise OSError('the video was cut short')
