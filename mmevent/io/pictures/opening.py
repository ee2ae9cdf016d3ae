"""Choosing the reader for a file or folder of pictures."""

from pathlib import Path

from numpy.typing import ArrayLike

from mmevent.events.events import Size
from mmevent.events.time_units import stated_unit
from mmevent.io.cameras import Camera
from mmevent.io.formats import aedat2
from mmevent.io.opening import suffix_of
from mmevent.io.pictures.aedat2_pictures import Aedat2Pictures
from mmevent.io.pictures.aedat4_pictures import Aedat4Pictures
from mmevent.io.pictures.bag_pictures import BagPictures
from mmevent.io.pictures.image_files import IMAGE_SUFFIXES, images_in
from mmevent.io.pictures.image_folder import DSEC_PICTURES, ImageFolder
from mmevent.io.pictures.image_list import LIST_SUFFIXES, ImageList, is_image_list
from mmevent.io.pictures.mot_sequence import sequence_pictures
from mmevent.io.pictures.pictures import Pictures
from mmevent.io.pictures.source import NONE_RECORDED, NoPicturesError, PictureSource
from mmevent.io.pictures.video import VIDEO_SUFFIXES, VideoFile
from mmevent.utils.errors import InputError, MissingInputError, naming_errors, warn

IMAGE_LIST = 'images.txt'
_AEDAT_SUFFIXES = ('.aedat4', '.aedat', '.aedat2')
_BAG_SUFFIXES = ('.bag', '.db3', '.mcap')


def may_hold_pictures(event_path: Path) -> bool:
    """Whether the format of an event file has room for pictures."""
    return suffix_of(event_path) in _AEDAT_SUFFIXES + _BAG_SUFFIXES


def source_inside(path: Path, camera: Camera | None, size: Size | None) -> PictureSource:
    """The pictures inside an AEDAT file or a bag."""
    if suffix_of(path) in _BAG_SUFFIXES:
        return BagPictures(path, camera)
    with path.open('rb') as file:
        is_version_2 = file.read(len(aedat2.MAGIC)) == aedat2.MAGIC
    if not is_version_2:
        return Aedat4Pictures(path, camera)
    source = Aedat2Pictures(path, size)
    if source.is_empty():  # Its header does not say whether it has any.
        raise NoPicturesError(NONE_RECORDED)
    return source


def _folder_source(folder: Path, fps: float | None, time_unit: float | None) -> PictureSource:
    if (folder / IMAGE_LIST).is_file():
        return ImageList(folder / IMAGE_LIST, fps, time_unit)
    folder = sequence_pictures(folder) or folder
    if (folder / DSEC_PICTURES).is_dir():
        folder /= DSEC_PICTURES
    elif (folder / 'images/timestamps.txt').is_file() and (folder / 'events/left').is_dir():
        raise NoPicturesError(f"It lacks {DSEC_PICTURES}. Download DSEC-Det's pictures in the event camera's view.")
    if not images_in(folder):
        raise NoPicturesError(f'It has no image files. These are read: {", ".join(IMAGE_SUFFIXES)}.')
    own_list = folder.absolute().parent / f'{folder.absolute().name}.txt'
    if fps is None and is_image_list(own_list):
        return ImageList(own_list, fps, time_unit)
    return ImageFolder(folder, fps, time_unit)


def open_source(
    path: Path, fps: float | None, camera: Camera | None, size: Size | None, time_unit: float | None
) -> PictureSource:
    """The reader for whatever ``open_pictures`` takes."""
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    suffix = path.suffix.lower()
    if may_hold_pictures(path):
        if fps is not None:
            warn(f'fps={fps} has no effect on {path}, which states the times of its pictures.')
        return source_inside(path, camera, size)
    if camera not in (None, 0, '0'):
        warn(f'camera={camera!r} has no effect on {path}, which holds one camera.')
    if path.is_dir():
        return _folder_source(path, fps, time_unit)
    if suffix in LIST_SUFFIXES:
        return ImageList(path, fps, time_unit)
    if suffix in VIDEO_SUFFIXES:
        return VideoFile(path, fps)
    if suffix in IMAGE_SUFFIXES:
        raise InputError(f'{path} is a single picture. Give its folder, or a list with its time and its path.')
    raise NoPicturesError(
        f'{path} is not a known kind of file with pictures. Give an AEDAT file, a ROS bag, a list such as images.txt, '
        f'a folder of images, or a video ({", ".join(VIDEO_SUFFIXES)}). pictures_of finds those beside a recording.'
    )


def open_pictures(
    path: str | Path,
    fps: float | None = None,
    *,
    camera: Camera | None = None,
    homography: ArrayLike | None = None,
    size: Size | None = None,
    time_offset: int = 0,
    time_unit: str | None = None,
    bits: int | None = None,
) -> Pictures:
    """Open ordinary images with their times.

    Args:
        path: An AEDAT file, a ROS bag, a sequence of DSEC-Det, a list such as ``images.txt``, a folder of images or
            a video file. ``docs/reference/pictures.md`` describes them.
        fps: Put picture k of a video or a folder at k / fps seconds. A video has a rate of its own otherwise.
        camera: For a file with several: its name, a word of that name such as 'left', or its number from 0.
        homography: For a second camera, the 3x3 matrix that takes its pixels to those of the event sensor.
        size: The event sensor's (width, height). A homography needs it. Without one, the pictures must have it.
        time_offset: Microseconds to add to every time, which bring it to the events' clock.
        time_unit: The unit of the times in a list or in the names of files: 's', 'ms', 'us' or 'ns'.
        bits: How many bits are used in pictures that are stored in 16. Their brightest values decide otherwise.

    Returns:
        The pictures, with ``len()``, ``times`` and ``read(index)``.

    Example:
        The second picture of a video, and its time in microseconds::

            pictures = open_pictures('street.mp4')
            picture, time = pictures.read(1), pictures.times[1]
    """
    path = Path(path).expanduser()
    unit = stated_unit(time_unit)
    with naming_errors(path):
        source = open_source(path, fps, camera, size, unit)
    pictures = Pictures(path, source, homography=homography, size=size, time_offset=time_offset, bits=bits)
    if not len(pictures):
        raise NoPicturesError(f'{path} has no whole picture. Record it again, with the frames among the outputs.')
    return pictures
