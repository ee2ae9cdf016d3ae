"""What a layout is asked, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmevent.datasets.census import Census
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import Window
from mmevent.events import Size
from mmevent.events.events import check_size
from mmevent.events.timeline import Timeline
from mmevent.io.decoded_file import DecodedFile
from mmevent.io.opening import open_events
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import REPEATED_BOXES, has_repeats
from mmevent.labels.label_filter import LabelFilter
from mmevent.labels.recording_files import NOTES, is_hidden, require_folder
from mmevent.utils.errors import InputError, MissingInputError, question_duration
from mmevent.utils.ledger import NEVER, Reason
from mmevent.utils.typecheck import checked

MAX_UNNAMED_CLASSES = 10_000
WITHOUT_LABELS = Reason('event files', 'dropped', 'without labels', NEVER)


@dataclass
class LabelRules:
    """The dataset's wishes about labels. A layout passes each file's boxes through ``clean``.

    Attributes:
        classes: The class names. Where None, a layout that knows them sets them.
        filter: Which boxes are kept.
        required: Whether a recording without labels is an error, as it is for training.
        census: What became of the labels, for the summary.
        allow_unlabelled: Whether a recording without labels is expected, so that only the summary counts it.

    Example:
        In a layout's ``recordings``::

            boxes = rules.clean(read_boxes(path), (304, 240), path)
    """

    classes: tuple[str, ...] | None = None
    filter: LabelFilter = field(default_factory=LabelFilter)
    required: bool = False
    census: Census = field(default_factory=Census)
    allow_unlabelled: bool = False

    def clean(self, boxes: np.ndarray, size: Size, path: object) -> np.ndarray:
        """Give the boxes of the file ``path`` that pass the filter, on a sensor of ``size``."""
        if isinstance(path, str | Path):
            self.census.label_files.append(Path(path))
        if has_repeats(boxes):
            self.census.doubt('label files with repeated boxes', REPEATED_BOXES.format(path))
        num_classes = MAX_UNNAMED_CLASSES
        if self.classes:
            num_classes = len(self.classes)
        return self.filter(boxes, size, num_classes, path, self.census.boxes)

    def missing(self, events: object, labels: object) -> None:
        """Report that ``events`` has no file ``labels``."""
        if self.allow_unlabelled:
            self.census.ledger.enter(WITHOUT_LABELS)
        elif self.required:
            raise MissingInputError(
                f'{events} has no labels: {labels} is missing. Add it, or move the recording away. '
                '`mmevent self-train` labels such recordings itself.'
            )
        else:
            self.census.doubt('recordings without labels', f'{events} has no labels ({labels}), so it is not scored.')

    def final_classes(self, recordings: Sequence[Recording]) -> tuple[str, ...]:
        """Give the names of the classes. Where none are known, they are made from the recordings' class ids."""
        if self.classes:
            return self.classes
        highest = 0
        for recording in recordings:
            highest = max(highest, int(recording.stated_boxes['class_id'].max(initial=0)))
        return tuple(f'class_{number}' for number in range(highest + 1))


@checked
class Layout(ABC):
    """Finds the recordings of a split, lays out their frames and attaches their labels.

    Register a subclass in ``mmevent.LAYOUTS`` to add your own. The arguments also tell ``mmevent infer`` and the
    streaming API how the model's frames were made.

    Args:
        frame_period: Microseconds from one frame to the next.
        window: Microseconds of events in a frame. The default is ``frame_period``.
        window_events: A number of events in a frame, in place of a duration.
        sensor_size: (width, height), for files that do not state it.

    Example:
        Each layout takes these in a dataset's config::

            layout=dict(type='prophesee', frame_period=25_000, window=50_000)
    """

    time_unit: str | None = None
    label_time_unit: str | None = None
    camera: str | int | None = None
    clock = 'auto'
    keep_decoded = False
    expects = ''
    """A sentence on the files looked for, for the message when there are none."""

    def __init__(
        self,
        frame_period: int | float = 50_000,
        window: float | None = None,
        window_events: int | None = None,
        sensor_size: Size | None = None,
    ) -> None:
        if window is not None and window_events is not None:
            raise InputError('The layout has both window and window_events. Give one of them.')
        self.timeline = Timeline(frame_period)  # type: ignore[arg-type]  # It explains a fraction.
        if window is None:
            window = frame_period
        else:
            question_duration('window', window)
        self.window = Window(int(window), window_events)
        if sensor_size is not None:
            sensor_size = check_size(sensor_size)
        self.sensor_size = sensor_size
        self._cache_claims: dict[Path, int] = {}

    @abstractmethod
    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        """Give the recordings of a split, in the same order on every machine."""

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        """Give the same recordings, with each label file read from its place below ``label_root``."""
        raise InputError(
            f'{type(self).__name__} takes no label_root. Leave it out, and put the labels below data_root. '
            f'{self.expects}'
        )

    def read_split(self, root: Path, label_root: Path | None, split: str, rules: LabelRules) -> Iterator[Recording]:
        """Give the recordings of a split, wherever their labels are."""
        if label_root is None:
            return self.recordings(root, split, rules)
        require_folder(label_root, 'Check label_root.')
        return self.recordings_with_labels_in(root, label_root, split, rules)

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        """Find the splits below ``root`` that look like this layout, for ``mmevent inspect``."""
        return []

    def _open_event_file(self, path: Path) -> RepairingFile:
        """Open a recording's events with the layout's options."""
        file = open_events(
            path, self.sensor_size, time_unit=self.time_unit, camera=self.camera, keep_decoded=self.keep_decoded
        )
        if isinstance(file, DecodedFile):
            file.claim_room(self._cache_claims)
        return RepairingFile(file)

    def split_folder(self, folder: Path) -> Path:
        """Give ``folder`` if it exists, or else say what this layout expects."""
        return require_folder(folder, f'Check data_root and split. {self.expects}')


def subfolders(folder: Path) -> list[Path]:
    """List the folders in ``folder``, without links to itself, to a folder above it, or to one listed already."""
    found: dict[Path, Path] = {}
    above = {folder.resolve(), *folder.resolve().parents}
    for path in sorted(folder.glob('*'), key=lambda path: (path.is_symlink(), path)):
        if path.is_dir() and not is_hidden(path.name) and path.resolve() not in above:
            found.setdefault(path.resolve(), path)
    return sorted(found.values())


def files_by_stem(folder: Path, *suffixes: str) -> dict[str, Path]:
    """Find the files with these suffixes, but no hidden files or notes, by their names without the suffix."""
    paths = sorted(path for path in folder.glob('[!.]*') if not NOTES.fullmatch(path.name))
    return {path.stem: path for path in paths if path.suffix.lower() in suffixes}
