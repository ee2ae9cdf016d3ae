"""Finding the pictures that belong to a recording of events."""

import json
import re
from pathlib import Path
from typing import Any

from mmevent.events.events import Size
from mmevent.events.time_units import stated_unit
from mmevent.io.cameras import Camera
from mmevent.io.event_file import EventFile
from mmevent.io.opening import READERS, open_events
from mmevent.io.pictures.image_folder import DSEC_PICTURES, ImageFolder
from mmevent.io.pictures.image_list import LIST_SUFFIXES, ImageList
from mmevent.io.pictures.opening import IMAGE_LIST, may_hold_pictures, open_source, source_inside
from mmevent.io.pictures.pictures import Pictures
from mmevent.io.pictures.source import NoPicturesError, PictureSource
from mmevent.utils.errors import InputError, MissingInputError, naming_errors, nearest_name
from mmevent.utils.format_versions import check_version

SETTINGS_VERSION = 1
WHERE_PICTURES_ARE = (
    'They are looked for inside AEDAT files and ROS bags, in the folder of a DSEC-Det sequence, in images.txt beside '
    'the only recording of a folder, and in <name>_pictures.txt. <name>_pictures.json can name any other source.'
)
_SETTING_TYPES: dict[str, tuple[type, ...]] = dict(
    version=(int,),
    source=(str,),
    fps=(int, float),
    camera=(str, int),
    homography=(list,),
    time_offset=(int, float),
    time_unit=(str,),
    bits=(int,),
)


def settings_path_of(event_path: Path) -> Path:
    """The file that can state a recording's pictures. Of two formats with one name, the DAT file may have its own."""
    own = event_path.with_name(f'{event_path.stem}_pictures.json')
    if own.is_file():
        return own
    return event_path.with_name(f'{_name_of(event_path)}_pictures.json')


def _name_of(event_path: Path) -> str:
    if event_path.is_dir():
        return event_path.name
    return re.sub(r'(_td|_cd)?(\.dat)?$', '', event_path.stem, count=1, flags=re.IGNORECASE)


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f'{path} is not JSON ({error}). Correct it.') from error
    if not isinstance(settings, dict):
        raise InputError(f'{path} must hold settings, such as {{"source": "colour.mp4", "time_offset": 0}}.')
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(settings.get('version'), int):
        check_version(settings['version'], SETTINGS_VERSION, path)
    for key, value in settings.items():
        if key not in _SETTING_TYPES:
            nearest = nearest_name(key, _SETTING_TYPES)
            remedy = f'Did you mean {nearest!r}?' if nearest else f'These are known: {", ".join(_SETTING_TYPES)}.'
            raise InputError(f'{path} has the unknown setting {key!r}. {remedy}')
        if type(value) not in _SETTING_TYPES[key]:
            kinds = ' or '.join(kind.__name__ for kind in _SETTING_TYPES[key])
            raise InputError(f'{path} has {key}={value!r}, but that must be of the type {kinds}.')
    return settings


def _is_only_recording(event_path: Path) -> bool:
    """Whether a list in the folder can mean no other recording. Text and arrays beside it are mostly not events."""
    name = _name_of(event_path)
    if name.lower() == 'events':
        return True
    for other in event_path.parent.glob('[!.]*'):
        suffix = other.suffix.lower()
        if suffix not in READERS or _name_of(other) == name or other.name == IMAGE_LIST:
            continue
        if suffix == event_path.suffix.lower() or suffix not in (*LIST_SUFFIXES, '.npy', '.npz'):
            return False
    return True


def _own_source(
    event_path: Path, size: Size | None, camera: Camera | None, fps: float | None, time_unit: float | None
) -> tuple[Path, PictureSource] | None:
    """Where a recording's pictures are, and their reader."""
    own_list = event_path.with_name(f'{_name_of(event_path)}_pictures.txt')
    if own_list.is_file():
        return own_list, ImageList(own_list, fps, time_unit)
    if may_hold_pictures(event_path):
        try:
            with naming_errors(event_path):
                return event_path, source_inside(event_path, camera, size)
        except NoPicturesError:
            pass
    if event_path.parent.parts[-2:] == ('events', 'left'):
        folder = event_path.parents[2] / DSEC_PICTURES
        if folder.is_dir():
            return folder, ImageFolder(folder, fps, time_unit)
    shared_list = event_path.with_name(IMAGE_LIST)
    if shared_list.is_file() and _is_only_recording(event_path):
        return shared_list, ImageList(shared_list, fps, time_unit)
    return None


def pictures_of(
    event_path: str | Path, sensor_size: Size | None = None, *, camera: Camera | None = None
) -> Pictures | None:
    """Find a recording's own pictures, on the clock of the times in its event file.

    Args:
        event_path: The event file. ``docs/reference/pictures.md`` says where its pictures are looked for.
        sensor_size: The sensor's (width, height). If it is given, reading refuses pictures of another size.
        camera: For a file with several, the one whose events are used, as for ``open_events``.

    Returns:
        The pictures, or None if the recording has none. Their times are read on first use.

    Example:
        The picture that was the latest one second into a recording::

            pictures = pictures_of('road.aedat4')
            [index] = pictures.latest_at([open_events('road.aedat4').first_time + 1_000_000])
            picture = pictures.read(index)
    """
    event_path = Path(event_path).expanduser().absolute()
    if not event_path.exists():
        raise MissingInputError(f'{event_path} does not exist. Check the path.')
    settings_path = settings_path_of(event_path)
    if not settings_path.is_file():
        found = _own_source(event_path, sensor_size, camera, None, None)
        if found is None:
            return None
        return Pictures(*found, size=sensor_size)
    return _stated_pictures(event_path, settings_path, sensor_size, camera)


def _stated_pictures(event_path: Path, settings_path: Path, size: Size | None, camera: Camera | None) -> Pictures:
    settings = _read_settings(settings_path)
    if size is None and 'homography' in settings:
        size = open_events(event_path, camera=camera).size
    with naming_errors(settings_path):
        fps = settings.get('fps')
        time_unit = stated_unit(settings.get('time_unit'))
        found: tuple[Path, PictureSource] | None
        if 'source' in settings:
            path = settings_path.parent / Path(settings['source'].replace('\\', '/')).expanduser()
            with naming_errors(path):
                found = path, open_source(path, fps, settings.get('camera'), size, time_unit)
        else:
            found = _own_source(event_path, size, settings.get('camera', camera), fps, time_unit)
        if found is None:
            raise InputError(f'{event_path.name} has no pictures of its own. Name their file or folder in "source".')
        options = {key: settings[key] for key in ('homography', 'time_offset', 'bits') if key in settings}
        return Pictures(*found, size=size, **options)


def has_pictures(event_path: str | Path, sensor_size: Size | None, camera: Camera | None) -> bool:
    """Whether a recording has pictures, even unusable ones. It is for commands that only mention them."""
    try:
        return pictures_of(event_path, sensor_size, camera=camera) is not None
    except InputError:
        return True


def doubt_about_clocks(pictures: Pictures, file: EventFile) -> str | None:
    """Give a message if no picture lies within the time of the events."""
    first, last = file.first_time, file.last_time
    if first is None or last is None or not len(pictures):
        return None
    if pictures.ends[-1] >= first and pictures.times[0] <= last:
        return None
    return (
        f'The pictures of {pictures.name} are from {pictures.times[0]:,} to {pictures.times[-1]:,} us, but the events '
        f'of {file.name} are from {first:,} to {last:,}. State the microseconds to add to the times of the pictures as '
        '"time_offset", or their "time_unit", in <name>_pictures.json beside the recording.'
    )


def settings_for_copy(event_path: Path, pictures: Pictures, camera: Camera | None, origin: int) -> dict[str, Any]:
    """The settings that give ``pictures`` to a copy of their recording, whose times are ``origin`` earlier."""
    settings: dict[str, Any] = {}
    if settings_path_of(event_path).is_file():
        settings = _read_settings(settings_path_of(event_path))
    if camera is not None and 'source' not in settings and may_hold_pictures(Path(pictures.name)):
        settings.setdefault('camera', camera)
    settings['source'] = pictures.name
    settings['time_offset'] = settings.get('time_offset', 0) - origin
    return settings
