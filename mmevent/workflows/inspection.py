"""What a file or a dataset folder holds, and what is wrong with it. Reports are plain dicts, fit for JSON."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmevent.events import Size
from mmevent.events.events import MAX_SENSOR_SIDE
from mmevent.io.formats.numpy_arrays import map_npy
from mmevent.io.formats.ros_bags import is_bag_folder
from mmevent.io.opening import open_events
from mmevent.labels.box_csv import header_of
from mmevent.labels.boxes import read_boxes
from mmevent.labels.model_labels import model_labels_of
from mmevent.labels.recording_files import is_box_file
from mmevent.utils.errors import DataWarning, InputError, MissingInputError, warn
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.text_rows import open_text
from mmevent.workflows.box_scan import CountingRules, Report
from mmevent.workflows.common_options import stated
from mmevent.workflows.event_scan import scan_events
from mmevent.workflows.folder_scan import scan_folder
from mmevent.workflows.picture_scan import holds_pictures, scan_own_pictures, scan_pictures
from mmevent.workflows.suggested_config import suggest_config


def inspect_path(
    path: str | Path,
    sensor_size: Size | None = None,
    scan_all: bool = False,
    *,
    full: bool = False,
    time_unit: str | None = None,
    camera: str | int | None = None,
    label_time_unit: str | None = None,
    clock: str | None = None,
    frame_period: int | None = None,
    fps: float | None = None,
    label_root: str | Path | None = None,
    **options: Any,
) -> Report:
    """Say what a file or a dataset folder holds and what is wrong with it, as ``mmevent inspect`` does.

    Args:
        path: An event file, a box file, a dataset folder, a video, or a list or folder of pictures.
        sensor_size: The (width, height), for files that state none.
        full, scan_all: Two names for reading everything, and not only three files of each split and 100 pictures.
        time_unit, camera, label_time_unit: What the files leave open.
        clock: That of the labels, where events have two: 'auto', 'file' or 'shifted'.
        frame_period: Microseconds from one frame to the next. The default is the layout's.
        fps: The pictures a second, for a video or a folder of pictures.
        label_root: For a dataset folder, the folder of its labels if they lie apart from the events.
        options: Any further options of the layout.

    Returns:
        The facts by name. ``errors`` lists what keeps the data from being used, and ``warnings`` what does not.
        ``config`` is the source of a suggested dataset config.

    Example:
        >>> report = inspect_path('street.raw')  # doctest: +SKIP
        >>> print(report['events'], report['warnings'])  # doctest: +SKIP
    """
    path = Path(path).expanduser()
    if not path.is_dir():  # A folder's layout checks its own options.
        for name in options:
            warn(f'{name} has no effect on a single file. Check its spelling.')
    options = stated(
        sensor_size=sensor_size,
        time_unit=time_unit,
        camera=camera,
        label_time_unit=label_time_unit,
        clock=clock,
        frame_period=frame_period,
        **options,
    )
    if not path.exists():
        raise MissingInputError(f'{path} does not exist. Check the path.')
    if label_root is not None:
        label_root = Path(label_root).expanduser()
        if not path.is_dir() or is_bag_folder(path):
            raise InputError(f'--label-root is for a folder of recordings. Give that of {path}, or its box file.')
    report: Report = dict(path=str(path), errors=[], warnings=[])
    full = full or scan_all
    with _collecting_warnings(report['warnings']):
        is_only_pictures = _is_only_pictures(path)
        if fps is not None and not is_only_pictures:
            warn(f'fps={fps} has no effect on {path}. It is for a video or a folder of pictures.')
        if is_only_pictures:
            report.update(kind='pictures', **scan_pictures(path, fps, time_unit, full, report['errors']))
        elif path.is_dir() and not is_bag_folder(path):
            report.update(scan_folder(path, options, full, report['errors'], label_root))
        elif _holds_boxes(path):
            report.update(_inspect_boxes(path, options))
        else:
            report.update(_inspect_events(path, options, full, report['warnings']))
    return report


@contextmanager
def _collecting_warnings(lines: list[str]) -> Iterator[None]:
    """Add each warning about data to ``lines``, once, instead of showing it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always', DataWarning)
        yield
    messages = [str(warning.message) for warning in caught if warning.category is DataWarning]
    lines.extend(dict.fromkeys(messages))


def _is_only_pictures(path: Path) -> bool:
    if not holds_pictures(path):
        return False
    if path.is_dir():
        return not any(layout.find_splits(path) for layout in LAYOUTS.module_dict.values())
    return not _holds_boxes(path)


def _holds_boxes(path: Path) -> bool:
    if is_box_file(path):
        return True
    if path.suffix.lower() == '.csv':
        with open_text(path) as file:
            first_lines = file.read(4096).splitlines()[:10]
        return any(header_of(line) for line in first_lines)
    if path.suffix.lower() == '.npy':
        return 'class_id' in (map_npy(path).dtype.names or ())
    return False


def _inspect_boxes(path: Path, options: dict[str, Any]) -> Report:
    rules = CountingRules()
    by_model = model_labels_of(path)
    unit = options.get('label_time_unit') if by_model is None else None
    boxes = read_boxes(path, unit)
    rules.clean(boxes, options.get('sensor_size') or (MAX_SENSOR_SIDE, MAX_SENSOR_SIDE), path)
    report = dict(kind='boxes', **rules.summary(path))
    if by_model is not None and len(by_model.times):
        report.update(labels=str(by_model.labeller), model_labelled_frames=len(by_model.times))
    return report


def _inspect_events(path: Path, options: dict[str, Any], full: bool, warning_lines: list[str]) -> Report:
    file = open_events(
        path, options.get('sensor_size'), time_unit=options.get('time_unit'), camera=options.get('camera')
    )
    report = dict(kind='events', width=file.width, height=file.height, **scan_events(file))
    report.update(scan_own_pictures(file, options.get('camera'), full))
    layout = {'type': 'prophesee', **options}
    if file.width is None and path.is_file() and not path.stat().st_size:
        warning_lines.append(f'{path} is empty. Copy it again, or move it away.')
    elif file.width is None:
        warning_lines.append(f'{path} does not state its sensor size. Give it with --sensor-size WxH.')
    else:
        layout['sensor_size'] = file.size
    return dict(report, config=suggest_config(path.parent, '', layout, None))
