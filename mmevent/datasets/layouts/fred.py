"""FRED, a dataset of drones."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.census import Census
from mmevent.datasets.layouts.base import LabelRules, subfolders
from mmevent.datasets.layouts.prophesee import PropheseeLayout
from mmevent.datasets.recording import Recording
from mmevent.labels.boxes import make_boxes
from mmevent.labels.recording_files import RecordingFiles
from mmevent.utils.errors import InputError
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.text_rows import is_comment, numbered_lines, open_text, to_number
from mmevent.utils.typecheck import checked

_EVENT_FILES = ('events.raw', 'events.hdf5', 'events.h5', 'events.dat')


def _child(folder: Path | None, name: str) -> Path | None:
    """Find the entry of ``folder`` with this lower-case name, in any letter case."""
    if folder is None:
        return None
    for path in folder.glob('*'):
        if path.name.lower() == name:
            return path
    return None


def _sequences(folder: Path) -> Iterator[RecordingFiles]:
    for sequence in subfolders(folder):
        event_folder = _child(sequence, 'event')
        for name in _EVENT_FILES:
            events = _child(event_folder, name)
            if events:
                yield RecordingFiles(sequence.name, events, _child(sequence, 'coordinates.txt'))
                break


@LAYOUTS.register_module('fred')
@checked
class FredLayout(PropheseeLayout):
    """``<root>/<split>/<sequence>/Event/events.raw`` or ``.hdf5``, with its ``coordinates.txt``. All boxes are drones.

    Args:
        frame_period: Microseconds. The default is that of the labels, which come at 30 Hz.
        options: Those of ``PropheseeLayout``.

    Example:
        Frames of the last 10 ms before each label, in a dataset's config::

            layout=dict(type='fred', window=10_000)
    """

    expects = "The layout 'fred' expects <split>/<sequence>/Event/events.raw or .hdf5, and <sequence>/coordinates.txt."

    def __init__(self, frame_period: int = 33_333, **options: Any) -> None:
        super().__init__(frame_period=frame_period, **options)

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        if any(_sequences(root)):
            return ['']
        return [folder.name for folder in subfolders(root) if any(_sequences(folder))]

    def find_files(self, folder: Path, census: Census) -> Iterator[RecordingFiles]:
        return _sequences(self.split_folder(folder))

    def find_files_apart(self, folder: Path, label_folder: Path, census: Census) -> Iterator[RecordingFiles]:
        for files in self.find_files(folder, census):
            yield files._replace(boxes=_child(label_folder / files.name, 'coordinates.txt'))

    def read_recording(self, files: RecordingFiles, rules: LabelRules) -> Recording:
        rules.classes = rules.classes or ('drone',)
        if files.boxes is None and rules.required and not rules.allow_unlabelled:
            rules.missing(files.events, 'coordinates.txt')
        return super().read_recording(files, rules)

    def read_labels(self, path: Path) -> tuple[np.ndarray, int]:
        rows: list[list[float]] = []
        with open_text(path) as file:
            for number, line in numbered_lines(file, path):
                fields = re.findall(r'[^\s:,;"]+', line)[:6]
                numbers = [to_number(field) for field in fields]
                values = [value for value in numbers if value is not None]
                is_title = not rows and not values
                if is_comment(line) or not fields or is_title:
                    continue
                if len(values) < 5 or None in numbers[:5]:
                    raise InputError(f'{path}, line {number}: expected "seconds: x1, y1, x2, y2", not {line[:80]!r}.')
                if len(values) == 5:
                    values.append(0)  # It has no track id.
                rows.append(values)
        table = np.array(sorted(rows, key=lambda row: row[0])).reshape(-1, 6)
        boxes = make_boxes(np.rint(table[:, 0] * 1e6), table[:, 1:5], 0, track_id=table[:, 5])
        return boxes, 2**63 - 1  # Text can hold any time.
