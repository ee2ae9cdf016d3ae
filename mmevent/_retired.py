"""Released names that nothing of ours uses any more. ``_moved`` gives them at their old paths.

Each function imports what it needs itself, so that asking for a light one does not load torch.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mmevent.utils.errors import InputError

MAX_SILENT_END = 1_000_000
CHUNK_EVENTS = 2**18
CHUNK_BYTES = 2**20
HEADER_BYTES = 512
ROW = np.dtype([('t', '<u8'), ('x', '<u2'), ('y', '<u2'), ('p', '?')])
Decoder = Callable[[Path], Any]
Result = TypeVar('Result')


def __getattr__(name: str) -> Any:
    if name != 'CELLS':
        raise AttributeError(name)
    from mmevent.models import ConvGRU, ConvLSTM

    return globals().setdefault(name, {'lstm': ConvLSTM, 'gru': ConvGRU})


def pipeline_lookback(transforms: Sequence[Callable]) -> int | None:
    """How far back the steps need events, if one of them has a history."""
    return max((getattr(step, 'lookback', None) or 0 for step in transforms), default=0) or None


class WindowRequest(InputError):
    """A render step needs other events than were loaded: ``lookback`` microseconds, or for None the frames' own."""

    def __init__(self, lookback: int | None) -> None:
        super().__init__('RenderClip needs another window of events than was loaded.')
        self.lookback = lookback


def move_label_map(clip: dict[str, Any], geometry: Any) -> None:
    """Do nothing, since the label map is a layer, and follows the clip's geometry by itself."""


def load_from_local(filename: str, map_location: Any) -> dict[str, Any]:
    """Read a checkpoint without running code from it."""
    from mmevent.checkpoints.reading import read_checkpoint

    return read_checkpoint(filename, map_location)


def pair_files(label_folder: Path, detection_folder: Path, run: Mapping[str, Any] | None) -> list[Any]:
    """The labels and the detections of each recording in two folders."""
    from mmevent.evaluation.saved_runs import SavedResults

    return list(SavedResults(label_folder, detection_folder, run))


def box_file_for(name: str, folder: Path) -> Path:
    """Where to save the detections of a recording, unless that would replace its labels."""
    from mmevent.labels.recording_files import find_event_files

    path = folder / f'{name}_bbox.npy'
    if path.exists() and name in find_event_files(folder):
        raise InputError(f'{path} lies beside its events, so it may be labels. Choose another output folder.')
    return path


def run_config(args: Any) -> Any:
    """Load the config of ``mmevent train`` or ``mmevent test`` from its parsed arguments."""
    from mmevent.workflows.training import config_for_run

    return config_for_run(args.config, args.cfg_options, args.work_dir, args.launcher)


def time_range(args: Any, first_time: int | None) -> tuple[int | None, int | None]:
    """Put the parsed ``--start`` and ``--stop`` on the file's clock."""
    from mmevent.workflows.common_options import check_time_range, time_in_file

    check_time_range(args.start, args.stop)
    return time_in_file(args.start, first_time), time_in_file(args.stop, first_time)


def decode_raw(path: Path) -> Any:
    """The sensor size of a RAW file, and its events in pieces."""
    from mmevent.io.cached_file import Decoding
    from mmevent.io.formats.raw import RawFile

    file = RawFile(path)
    if file.width is None:
        return Decoding(None, file.stored_chunks())
    return Decoding(file.size, file.stored_chunks())


def check_not_input(output: str | Path, *inputs: str | Path) -> None:
    """Refuse an output that is one of these inputs."""
    for source in inputs:
        if Path(output).exists() and Path(source).exists() and Path(output).samefile(source):
            raise InputError(f'Writing to {output} would overwrite the input {source}. Choose another place.')
