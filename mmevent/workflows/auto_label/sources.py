"""Finding what ``mmevent labels auto`` was given, and opening each recording or video."""

from dataclasses import dataclass
from pathlib import Path

from mmevent.events import Size
from mmevent.io.opening import open_events
from mmevent.io.pictures import open_pictures, pictures_of
from mmevent.io.pictures.image_files import images_in
from mmevent.io.pictures.video import VIDEO_SUFFIXES
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.recording_files import event_files_to_run, find_event_files
from mmevent.utils.ledger import Ledger
from mmevent.workflows.auto_label.teacher import Source
from mmevent.workflows.common_options import stated


@dataclass(frozen=True)
class SourceOptions:
    """What the user has said about the sources. The names are those of ``auto_label``."""

    period: int | None = None
    sensor_size: Size | None = None
    time_unit: str | None = None
    camera: str | int | None = None
    pictures: str | Path | None = None
    fps: float | None = None


def _is_plain(path: Path) -> bool:
    if path.is_dir():
        return bool(images_in(path)) and not find_event_files(path)
    return path.suffix.lower() in VIDEO_SUFFIXES


def find_sources(path: Path) -> dict[str, Path]:
    """Give the path of each source by its name."""
    if _is_plain(path):
        return {path.resolve().stem: path}
    return event_files_to_run(path)


def open_source(name: str, path: Path, options: SourceOptions) -> Source:
    """Open a recording with its pictures, or a plain video."""
    ledger = Ledger(path)
    if _is_plain(path):
        video = open_pictures(path, options.fps, time_unit=options.time_unit)
        return Source(name, path, video.size, None, video, options.period, ledger)
    given = stated(sensor_size=options.sensor_size, time_unit=options.time_unit, camera=options.camera)
    file = RepairingFile(open_events(path, options.sensor_size, time_unit=options.time_unit, camera=options.camera))
    pictures = pictures_of(path, file.size, camera=options.camera)
    if options.pictures is not None:
        pictures = open_pictures(options.pictures, options.fps, size=file.size)
    return Source(name, path, file.size, file, pictures, options.period, ledger, given)
