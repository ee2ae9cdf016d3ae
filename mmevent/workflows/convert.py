"""Converting event files to DAT, and other projects' checkpoints to ours. Only the checkpoints need torch."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.events import Size
from mmevent.io.dat_conversion import convert_to_dat
from mmevent.io.event_file import EventFile
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import open_events
from mmevent.io.pictures.finding import pictures_of, settings_for_copy, settings_path_of
from mmevent.labels.recording_files import event_files_to_run
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.ledger import NEVER, Ledger, Reason
from mmevent.utils.outputs import OutputGuard, note_input, protecting_inputs

PROJECTS = ('rvt', 's5', 'evrtdetr')
_LEFT_BEHIND = Reason('pictures', 'dropped', 'that DAT cannot hold', NEVER)


@dataclass(frozen=True)
class ConvertedEvents:
    """What ``convert_events`` made of one recording.

    Attributes:
        path: The DAT file.
        num_events: How many events it holds.
        origin: The microseconds that were subtracted from its times, so that they fit DAT's 32 bits.
        ledger: What was dropped or moved in reading the source.
        about_pictures: A sentence, if the source has pictures that the DAT file lacks.
    """

    path: Path
    num_events: int
    origin: int
    ledger: Ledger
    about_pictures: str = ''


@dataclass(frozen=True)
class ConvertedCheckpoint:
    """What ``convert_checkpoint`` made.

    Attributes:
        path: The new checkpoint.
        description: Which model it holds.
        how_it_runs: A sentence that says whether it needs a config.
    """

    path: Path
    description: str
    how_it_runs: str


@protecting_inputs()
def convert_events(
    source: str | Path,
    target: str | Path,
    *,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    overwrite: bool = False,
    on_written: Callable[[ConvertedEvents], object] | None = None,
) -> list[ConvertedEvents]:
    """Write event files as DAT, as ``mmevent convert events`` does.

    Args:
        source: An event file, or a folder of them.
        target: A ``.dat`` file. If ``source`` is a folder, the folder for each recording's ``<name>_td.dat``.
        sensor_size, time_unit, camera: What a file leaves open, as for ``open_events``.
        overwrite: Replace files that this function did not write. An input is never replaced.
        on_written: Is called as soon as each recording is done.

    Returns:
        An entry for each recording.

    Example:
        >>> convert_events('street.aedat4', 'street_td.dat')  # doctest: +SKIP
    """
    targets = _dat_targets(Path(source).expanduser(), Path(target).expanduser())
    files = {}
    for path in targets:
        note_input(path)  # The first result is written before the last of these is read.
        files[path] = open_events(path, sensor_size, time_unit=time_unit, camera=camera)
    guard = OutputGuard('convert', overwrite=overwrite)
    guard.check(*targets.values())
    written = []
    for path, file in files.items():
        with guard.writing(targets[path]):
            count, origin = convert_to_dat(file, targets[path])
        about_pictures = _pictures_left_behind(path, file, camera, targets[path], origin)
        written.append(ConvertedEvents(targets[path], count, origin, file.ledger, about_pictures))
        if on_written is not None:
            on_written(written[-1])
    return written


def _pictures_left_behind(source: Path, file: EventFile, camera: str | int | None, target: Path, origin: int) -> str:
    """Enter the source's pictures in its ledger, and say how the DAT file can use them, unless it finds them itself."""
    try:
        pictures = pictures_of(source, file.size, camera=camera)
        if pictures is None or not len(pictures):
            return ''
        of_target = pictures_of(target, file.size)
        if of_target is not None and np.array_equal(of_target.times, pictures.times - origin):
            return ''
    except InputError as error:
        return f'Its pictures are left behind, and could not be read: {error}'
    file.ledger.enter(_LEFT_BEHIND, len(pictures))
    settings = json.dumps(settings_for_copy(source, pictures, camera, origin))
    place = settings_path_of(target.absolute())
    if place == settings_path_of(source.absolute()):
        place = target.with_name(f'{target.stem}_pictures.json')
    return f'Its pictures are left behind. To go on using them, write {settings} into {place}.'


def _dat_targets(source: Path, target: Path) -> dict[Path, Path]:
    """Map each event file to the DAT file that it becomes."""
    if source.is_dir() and not is_bag_folder(source):
        return {path: target / f'{name}_td.dat' for name, path in event_files_to_run(source).items()}
    if target.suffix.lower() != '.dat':
        raise InputError(f'{target} must end in .dat. A dataset finds it as NAME_td.dat.')
    return {source: target}


@protecting_inputs()
def convert_checkpoint(
    project: str, source: str | Path, target: str | Path, *, config: str | Path | None = None, overwrite: bool = False
) -> ConvertedCheckpoint:
    """Convert another project's checkpoint without running code from it, as ``mmevent convert`` does.

    Args:
        project: The project that wrote it: 'rvt', 's5' or 'evrtdetr'.
        source: Its checkpoint, or the model's folder for 'evrtdetr'.
        target: The ``.pth`` file to write.
        config: A config to store in a checkpoint that is not one of the published models.
        overwrite: Replace a file that this function did not write. An input is never replaced.

    Returns:
        The new checkpoint's path, and what it holds.

    Example:
        >>> convert_checkpoint('rvt', 'rvt-t.ckpt', 'rvt_tiny_gen1.pth')  # doctest: +SKIP
    """
    check_choice('project', project, PROJECTS)
    from mmevent.config import load_config
    from mmevent.converters.projects import convert_project
    from mmevent.converters.saving import how_it_runs

    source = Path(source).expanduser()
    target = Path(target).expanduser()
    cfg = None
    if config:
        cfg = load_config(config)
    with OutputGuard('convert', overwrite=overwrite).writing(target):
        description = convert_project(project, source, target, cfg)
    return ConvertedCheckpoint(target, description, how_it_runs(target))
