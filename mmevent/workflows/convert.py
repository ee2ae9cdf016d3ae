"""Converting event files to DAT, and other projects' checkpoints to ours. Only the checkpoints need torch."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mmevent.events import Size
from mmevent.io.dat_conversion import convert_to_dat
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import open_events
from mmevent.labels.recording_files import event_files_to_run
from mmevent.utils.errors import InputError, check_choice
from mmevent.utils.ledger import Ledger
from mmevent.utils.outputs import OutputGuard, note_input, protecting_inputs

PROJECTS = ('rvt', 's5', 'evrtdetr')


@dataclass(frozen=True)
class ConvertedEvents:
    """What ``convert_events`` made of one recording.

    Attributes:
        path: The DAT file.
        num_events: How many events it holds.
        origin: The microseconds that were subtracted from its times, so that they fit DAT's 32 bits.
        ledger: What was dropped or moved in reading the source.
    """

    path: Path
    num_events: int
    origin: int
    ledger: Ledger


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
        written.append(ConvertedEvents(targets[path], count, origin, file.ledger))
        if on_written is not None:
            on_written(written[-1])
    return written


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
    from mmevent.converters.evrtdetr import convert_evrtdetr_folder
    from mmevent.converters.rvt import convert_rvt_checkpoint
    from mmevent.converters.saving import how_it_runs

    source = Path(source).expanduser()
    target = Path(target).expanduser()
    cfg = None
    if config:
        cfg = load_config(config)
    with OutputGuard('convert', overwrite=overwrite).writing(target):
        if project == 'evrtdetr':
            description = convert_evrtdetr_folder(source, target, cfg)
        else:
            description = convert_rvt_checkpoint(source, target, cfg, project)
    return ConvertedCheckpoint(target, description, how_it_runs(target))
