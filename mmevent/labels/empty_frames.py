"""``<name>_empty.json``: which frames of a recording are labelled and hold no object. A box file cannot say that."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.events.time_units import stated_unit, to_microseconds
from mmevent.utils.errors import InputError
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import write_json

FORMAT_VERSION = 1
SUFFIX = '_empty.json'
_EXAMPLE = '{"version": 1, "times": [50000, 100000]} or {"version": 1, "times": "all"}'


class EmptyFrames(NamedTuple):
    """Frames that are empty: those at ``times`` or, with ``everywhere``, all that have no box."""

    times: np.ndarray = np.zeros(0, np.int64)
    everywhere: bool = False


def empty_frames_file(box_file: Path) -> Path:
    """Give the path of the list of empty frames that belongs to a box file."""
    return box_file.with_name(re.sub(r'_(bbox|gt)$', '', box_file.stem, flags=re.IGNORECASE) + SUFFIX)


def declare_empty_frames(box_file: str | Path, times: Iterable[float] | None = None) -> Path:
    """Say that frames of a recording were looked at and hold no object, so that a detection there is false.

    Args:
        box_file: The recording's ``<name>_bbox.npy``. For a recording without any object, it need not exist.
        times: The times of the empty frames, on the clock and in the unit of the box file. Without them, every
            frame that has no box is empty.

    Returns:
        The file written, ``<name>_empty.json``.

    Example:
        ::

            declare_empty_frames('my_data/walk_bbox.npy', [50_000, 100_000])
    """
    box_file = Path(box_file)
    if not re.search(r'_(bbox|gt)\.\w+$', box_file.name, flags=re.IGNORECASE):
        raise InputError(f'{box_file} is not the name of a box file. Give the path of <name>_bbox.npy.')
    listed: str | list[float] = 'all'
    if times is not None:
        listed = np.unique(list(times)).tolist()
    path = empty_frames_file(box_file)
    write_json(path, dict(version=FORMAT_VERSION, times=listed))
    return path


def read_empty_frames(path: Path | None, time_unit: str | None = None) -> EmptyFrames:
    """Read a list of empty frames, in microseconds. Without a file, no frame is empty."""
    if path is None:
        return EmptyFrames()
    try:
        content = {key.lower(): value for key, value in json.loads(path.read_bytes()).items()}
        version = float(content.get('version', FORMAT_VERSION))
        times = content['times']
        everywhere = isinstance(times, str) and times.strip().lower() == 'all'
        values = np.array([] if everywhere else times, np.float64).ravel()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f'{path} cannot be read ({error}). It must be like {_EXAMPLE}.') from error
    if version.is_integer():  # It may be stored as text, and is shown without a point.
        version = int(version)
    check_version(version, FORMAT_VERSION, path)
    if not np.isfinite(values).all() or (time_unit is None and (values != np.rint(values)).any()):
        raise InputError(f'{path}: times must be whole microseconds, or in the label_time_unit of the boxes.')
    return EmptyFrames(np.unique(to_microseconds(values, stated_unit(time_unit) or 1)).astype(np.int64), everywhere)
