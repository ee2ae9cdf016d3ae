"""Finding what ``mmevent labels auto`` was given, and opening each recording or video."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.events.time_units import stated_unit
from mmevent.events.timeline import Timeline
from mmevent.io.cache import checksum_of
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import open_events
from mmevent.io.pictures import open_pictures, pictures_of
from mmevent.io.pictures.finding import settings_path_of
from mmevent.io.pictures.image_files import IMAGE_SUFFIXES
from mmevent.io.pictures.mot_sequence import sequence_pictures
from mmevent.io.pictures.video import VIDEO_SUFFIXES
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.recording_files import (
    event_files_to_run,
    find_event_files,
    is_side_file,
    recording_name,
    walk_files,
)
from mmevent.utils.errors import InputError, MissingInputError, check_range, warn
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import reading_earlier_results
from mmevent.workflows.auto_label.teacher import Source
from mmevent.workflows.common_options import stated
from mmevent.workflows.folder_layout import find_layout
from mmevent.workflows.picture_scan import holds_pictures


@dataclass(frozen=True)
class SourceOptions:
    """What the user has said about the sources. The names are those of ``auto_label``."""

    period: int | None = None
    sensor_size: Size | None = None
    time_unit: str | None = None
    camera: str | int | None = None
    pictures: str | Path | None = None
    fps: float | None = None

    def check(self, sources: Mapping[str, Path]) -> None:
        """Refuse options that make no sense, or none for these sources."""
        if self.period is not None:
            Timeline(self.period)  # It checks the period.
        if self.sensor_size is not None:
            check_size(self.sensor_size)
        if self.fps is not None:
            check_range('--fps', self.fps, 0.001, 1_000_000)
        stated_unit(self.time_unit)
        first = next(iter(sources.values()))
        if is_plain(first):
            for name in stated(sensor_size=self.sensor_size, camera=self.camera, pictures=self.pictures):
                raise InputError(f'--{name.replace("_", "-")} is for a recording, but {first} is none. Leave it out.')
        elif self.pictures is None and self.fps is not None:
            raise InputError('--fps is the rate of a plain video, or of --pictures. For labels, give --period.')
        elif self.pictures is not None and len(sources) > 1:
            raise InputError(
                f'--pictures is for one recording, but the folder has {len(sources)}. Name the pictures of each in '
                '<name>_pictures.json beside it.'
            )


def _has_events(folder: Path) -> bool:
    return is_bag_folder(folder) or any(not is_side_file(path) for path in find_event_files(folder).values())


def is_plain(path: Path) -> bool:
    """Whether ``path`` is one video, or one list or folder of pictures, without events."""
    if not holds_pictures(path):
        return False
    return not path.is_dir() or sequence_pictures(path) is not None or not _has_events(path)


def _videos_in(folder: Path) -> dict[str, Path]:
    videos: dict[str, Path] = {}
    for path in walk_files(folder):
        if path.suffix.lower() in VIDEO_SUFFIXES:
            name = path.relative_to(folder).with_suffix('').as_posix()
            if name in videos:
                raise InputError(f'{videos[name]} and {path} would share one box file. Rename one of them.')
            videos[name] = path
    return videos


def find_sources(path: Path) -> dict[str, Path]:
    """Give the path of each source by its name. Videos beside recordings are taken for their pictures."""
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    if not path.is_dir():
        if path.suffix.lower() in IMAGE_SUFFIXES:
            raise InputError(f'{path} is a single picture. Give its folder, with --fps.')
        return {recording_name(path): path}
    if is_plain(path):
        return {path.resolve().name: path}
    if not _has_events(path):
        return _videos_in(path) or event_files_to_run(path)
    _question_layout(path)
    return event_files_to_run(path)


def _question_layout(folder: Path) -> None:
    """Warn of a dataset whose labels are not box files beside the events."""
    if is_bag_folder(folder):
        return
    layout = 'prophesee'
    with reading_earlier_results(), suppress(InputError):  # Telling the layout opens each file of JSON.
        layout, _ = find_layout(folder)
    if layout != 'prophesee':
        warn(
            f'{folder} has the layout {layout!r}. Each event file is labelled by itself, and the labels of that layout '
            "are not read. A dataset takes the results with the layout 'prophesee'."
        )


def root_of(given: Path, sources: Mapping[str, Path]) -> Path:
    """Give the folder in which the names of the sources begin, and in which their labels lie."""
    if given not in sources.values():
        return given
    if given.name in ('', '..'):
        return given.resolve().parent
    return given.parent


def open_source(name: str, path: Path, options: SourceOptions) -> Source:
    """Open a recording with its pictures, or a plain video."""
    ledger = Ledger(path)
    if is_plain(path):
        video = open_pictures(path, options.fps, time_unit=options.time_unit)
        return Source(name, path, video.size, None, video, options.period, ledger)
    given = stated(sensor_size=options.sensor_size, time_unit=options.time_unit, camera=options.camera)
    file = RepairingFile(open_events(path, options.sensor_size, time_unit=options.time_unit, camera=options.camera))
    if options.pictures is None:
        pictures = pictures_of(path, file.size, camera=options.camera)
    else:
        pictures = open_pictures(options.pictures, options.fps, size=file.size)
    return Source(name, path, file.size, file, pictures, options.period, ledger, given)


def content_checksums(source: Source) -> list[int]:
    """Give a checksum of each file that a teacher may read. Names and dates do not count, so data may be moved."""
    paths = []
    if source.events is not None:
        paths += [source.path, settings_path_of(source.path)]
    if source.pictures is not None and Path(source.pictures.name).absolute() not in map(Path.absolute, paths):
        with suppress(InputError):  # A teacher that needs these pictures says what is wrong with them.
            paths += source.pictures.files
    return [checksum_of(path) for path in paths if path.exists()]
