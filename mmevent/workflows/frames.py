"""Turning a recording into pictures or a video for a labelling tool."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.events import Size
from mmevent.events.timeline import Timeline
from mmevent.io.event_frames import frame_times
from mmevent.io.opening import open_events
from mmevent.io.pictures.finding import has_pictures
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.frame_table import FILE_NAME, FrameTable, valid_text
from mmevent.labels.recording_files import recording_name
from mmevent.utils.errors import InputError, check_choice, check_range, question_duration, warn
from mmevent.utils.outputs import OutputGuard, progress_bar, protecting_inputs, reading_earlier_results
from mmevent.visualization.backgrounds import Background
from mmevent.visualization.writers import VIDEO_FORMATS, video_writer, write_picture
from mmevent.workflows.common_options import check_time_range, time_in_file
from mmevent.workflows.showing import check_show, open_background

MAX_PICTURES = 1_000_000
DEFAULT_PERIOD = 50_000


@dataclass(frozen=True)
class WrittenFrames:
    """What ``write_frames`` made.

    Attributes:
        paths: The pictures in time order, or the one video.
        table_path: The ``frames.json``, which ``import_labels`` and ``export_labels`` take.
        table: What that file holds, such as the ``times`` of the frames.
        summary: The lines that the command prints.
    """

    paths: list[Path]
    table_path: Path
    table: FrameTable
    summary: list[str]


@protecting_inputs()
def write_frames(
    recording: str | Path,
    out: str | Path,
    *,
    show: str = 'events',
    reconstruction_weights: str | Path | None = None,
    period: int | None = None,
    window: int | None = None,
    video: str | bool | None = None,
    clock: str = 'file',
    start: float | None = None,
    stop: float | None = None,
    sensor_size: Size | None = None,
    time_unit: str | None = None,
    camera: str | int | None = None,
    overwrite: bool = False,
) -> WrittenFrames:
    """Turn a recording into pictures or a video, with a table of their times, as ``mmevent frames`` does.

    Args:
        recording: An event file.
        out: The folder to write to.
        show: 'events', their 'reconstruction' as grey pictures, or 'pictures' for the camera's own. Those keep their
            own times, and so do the labels on them.
        reconstruction_weights: Your own, in place of the shipped ones: a checkpoint or a ``.safetensors`` file.
        period: Microseconds from one frame to the next. The default is 50,000. Of pictures, the default is every one,
            and a period takes every second, third or further one, whichever comes nearest to it.
        window: The microseconds that a frame shows. The default is the period. More keeps slow objects visible.
        video: 'mp4' or 'webm', to write a video in place of the pictures. True means 'mp4'.
        clock: That of the table's times: 'file', or 'shifted', which is Metavision's.
        start, stop: The part to draw, in seconds after the first event.
        sensor_size, time_unit, camera: What the file leaves open, as for ``open_events``.
        overwrite: Replace files that this function did not write. An input is never replaced.

    Returns:
        The files, and the table.

    Example:
        >>> written = write_frames('street.raw', 'frames', period=100_000)  # doctest: +SKIP
        >>> print(written.paths[0], written.table.times[0])  # doctest: +SKIP
    """
    recording = Path(recording).expanduser()
    out = Path(out).expanduser()
    if video is True:
        video = 'mp4'
    if video:
        check_choice('video', video, VIDEO_FORMATS)
    check_choice('clock', clock, ('file', 'shifted'))
    check_time_range(start, stop)
    check_show(show, reconstruction_weights)
    if period is not None:
        Timeline(period)  # It checks the period.
    if window is not None:
        if show != 'events':
            raise InputError(f'--window is for events. Leave it out with --show {show}.')
        check_range('--window', window, 1)
        question_duration('--window', window)

    file = RepairingFile(open_events(recording, sensor_size, time_unit=time_unit, camera=camera))
    first, end = file.limit(time_in_file(start, file.first_time), time_in_file(stop, file.first_time))
    background = open_background(show, file, camera, reconstruction_weights)
    shift = 0
    if clock == 'shifted':
        shift = file.time_shift
    if background.own_times is None:
        period = period or DEFAULT_PERIOD
        times = _even_times(file, period, first, end, shift)
    else:
        part = _part_of(background.own_times, time_in_file(start, file.first_time), time_in_file(stop, file.first_time))
        if not len(part):
            raise InputError(f'{recording} has no {show} from --start to --stop. Choose a longer time range.')
        times, period = _thinned(part - shift, period)
        times = [time for time in times if background.can_show(time + shift)]
        if not times:
            raise InputError(f'None of the chosen {show} of {recording} can be read. Copy them again.')
    name = valid_text(recording_name(recording))
    table = FrameTable(name, file.size, period, window or period, times, clock, None, file.time_shift, show)
    if video:
        table.video = f'{name}.{video}'
        paths = [out / table.video]
    else:
        paths = [out / table.picture_name(number) for number in range(len(times))]

    guard = OutputGuard('frames', overwrite=overwrite)
    table_path = out / FILE_NAME
    guard.check(table_path)
    outdated = []
    if table_path.exists() and overwrite:
        outdated = sorted(_pictures_in(out, name) - set(paths))
    elif table_path.exists():
        _continue_table(table, table_path)
    with guard.writing(*paths, table_path), progress_bar(name, len(times)) as report:
        pictures = _pictures(background, table, shift, report)
        if video:
            with video_writer(paths[0], 1e6 / period) as append:
                for picture in pictures:
                    append(picture)
        else:
            for picture, path in zip(pictures, paths):
                write_picture(path, picture)
        table.write(table_path)
    left = guard.remove_outdated(outdated)
    if left:
        warn(f'{left[0]} is not one of these frames, and not as mmevent wrote it, so it stays. Move it away.')

    width, height = file.size
    heading = f'{len(times)} frames of {width}x{height}, at {1e6 / period:.6g} a second'
    written = str(paths[0])
    if not video:
        written += f' to {paths[-1].name}'
    summary = [heading, *background.ledger.summary(), valid_text(written), valid_text(table_path)]
    if show == 'events' and has_pictures(recording, file.size, camera):
        summary.insert(1, 'The recording has pictures too, which --show pictures writes.')
    return WrittenFrames(paths, table_path, table, summary)


def _even_times(file: RepairingFile, period: int, first: int, end: int, shift: int) -> list[int]:
    if (end - first) / period > MAX_PICTURES:
        raise InputError(
            f'That would be over {MAX_PICTURES:,} frames. Give a longer --period, in microseconds, or --stop.'
        )
    return list(frame_times(file, period, start=first, stop=end, shift=shift))


def _part_of(times: np.ndarray, start: int | None, stop: int | None) -> np.ndarray:
    if start is not None:
        times = times[times >= start]
    if stop is not None:
        times = times[times < stop]
    return times


def _thinned(times: np.ndarray, period: int | None) -> tuple[list[int], int]:
    """Take every so many of a camera's own ``times`` as comes nearest to ``period``. Give them, and their period."""
    if len(times) == 1:
        return times.tolist(), period or DEFAULT_PERIOD
    gap = float(np.median(np.diff(times)))
    step = max(round((period or gap) / gap), 1)
    return times[::step].tolist(), round(gap * step)


def _pictures(
    background: Background, table: FrameTable, shift: int, report: Callable[[float], None]
) -> Iterator[np.ndarray]:
    for done, time in enumerate(table.times, 1):
        yield background.draw(time + shift, table.window)
        report(done)


def _pictures_in(folder: Path, name: str) -> set[Path]:
    """Find the numbered pictures of one recording."""
    numbered = folder.glob('*_' + '[0-9]' * 6 + '.png')
    return {path for path in numbered if path.name.rpartition('_')[0] == name}


def _continue_table(table: FrameTable, path: Path) -> None:
    """Refuse to replace a table of other frames, and keep the video that an earlier table of these frames names."""
    with reading_earlier_results():
        before = FrameTable.read(path)
    if (before.recording, before.times, before.show) != (table.recording, table.times, table.show):
        raise InputError(
            f'{path} is of other frames, and labels drawn on those need it. Choose another --out for each '
            'recording, period and --show, or pass --overwrite.'
        )
    table.video = table.video or before.video
