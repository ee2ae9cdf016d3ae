"""Saving pictures and videos, whole or not at all."""

import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from mmevent.utils.errors import warn
from mmevent.utils.outputs import atomic_path
from mmevent.visualization.webm import WebmWriter

VIDEO_FORMATS = ('webm', 'mp4')
Append = Callable[[np.ndarray], object]


def write_picture(path: Path, picture: np.ndarray) -> None:
    """Save a BGR picture in the format that the suffix names."""
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())


@contextmanager
def _webm(path: Path, rate: float, size: tuple[int, ...]) -> Iterator[Append]:
    with path.open('wb') as file:
        writer = WebmWriter(file, rate)
        yield writer.append
        writer.finish()


@cache
def _h264_options() -> list[str] | None:
    """Give the options for an H.264 encoder of the user's own ffmpeg, if any. Python's packages with one are GPL."""
    if shutil.which('ffmpeg') is None:
        return None
    listed = subprocess.run(['ffmpeg', '-v', 'error', '-encoders'], capture_output=True, text=True, check=False).stdout
    options = dict(libx264=['-preset', 'ultrafast', '-crf', '26'], libopenh264=['-b:v', '20M'])
    for encoder, settings in options.items():
        if f' {encoder} ' in listed:
            return ['-c:v', encoder, *settings]
    return None


@contextmanager
def _h264(path: Path, rate: float, size: tuple[int, ...]) -> Iterator[Append]:
    width, height = size
    source = ['-f', 'rawvideo', '-pix_fmt', 'bgr24', '-s', f'{width}x{height}', '-r', f'{rate:.6f}', '-i', '-']
    target = [*(_h264_options() or ()), '-pix_fmt', 'yuv420p', '-f', 'mp4', '-y', f'file:{path}']
    with subprocess.Popen(['ffmpeg', '-v', 'error', *source, *target], stdin=subprocess.PIPE) as process:
        pipe = process.stdin
        assert pipe is not None
        yield lambda picture: pipe.write(picture.tobytes())
    if process.returncode:
        raise OSError('ffmpeg failed')


@contextmanager
def _mpeg4(path: Path, rate: float, size: tuple[int, ...]) -> Iterator[Append]:
    warn('The MP4 is MPEG-4, which CVAT and VLC play. For H.264, which browsers and Label Studio need, install ffmpeg.')
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*'mp4v'), rate, size)
    try:
        yield writer.write
    finally:
        writer.release()
    if not cv2.VideoCapture(str(path)).grab():  # OpenCV reports no error in writing.
        raise OSError('the video was cut short')


@contextmanager
def video_writer(path: Path, frames_per_second: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that appends a picture to a WebM or MP4 file. All must have one size."""
    if path.suffix.lower() != '.mp4':
        encoder = _webm
    elif _h264_options():
        encoder = _h264
    else:
        encoder = _mpeg4
    encode: Append | None = None

    def append(picture: np.ndarray) -> None:
        nonlocal encode
        # The codecs need even sides.
        picture = cv2.copyMakeBorder(picture, 0, picture.shape[0] % 2, 0, picture.shape[1] % 2, cv2.BORDER_REPLICATE)
        if encode is None:  # Only the first picture tells the size.
            height, width = picture.shape[:2]
            encode = stack.enter_context(encoder(partial, frames_per_second, (width, height)))
        encode(picture)

    with atomic_path(path, keep_suffix=True) as partial, ExitStack() as stack:
        yield append
