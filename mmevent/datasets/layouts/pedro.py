"""PEDRo: one array of events and one label file for each 40 ms sample."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmevent.datasets.layouts.base import LabelRules, Layout, files_by_stem, subfolders
from mmevent.datasets.layouts.frame_labels import read_voc, read_yolo
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import EventClip, EventSource
from mmevent.events import Events, Size
from mmevent.events.packed import PackedEvents
from mmevent.events.time_units import stated_unit
from mmevent.io.formats.numpy_arrays import NpyFile, time_span
from mmevent.io.loss_reasons import SLIGHTLY_BEHIND
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.labels.boxes import concatenate_boxes
from mmevent.utils.errors import MissingInputError, check_choice
from mmevent.utils.ledger import Ledger
from mmevent.utils.registry import LAYOUTS
from mmevent.utils.typecheck import checked

_LABEL_SUFFIXES = {'yolo': '.txt', 'xml': '.xml'}


class _Sample(NamedTuple):
    path: Path
    start: int
    end: int


class SampleFiles(EventSource):
    """A source in which each frame is exactly the events of one file."""

    def __init__(self, samples: list[_Sample], size: Size, time_unit: float | None = None) -> None:
        self._time_unit = time_unit
        self.paths = [sample.path.absolute() for sample in samples]
        self.size = size
        self.ledger = Ledger(f'The samples from {samples[0].path}')
        self._starts = np.array([sample.start for sample in samples])
        self._ends = np.array([sample.end for sample in samples])

    def load(self, start: int, ends: np.ndarray, lookback: int | None) -> EventClip:
        stop = start + len(ends)
        first = start
        if lookback is not None:
            first = int(np.searchsorted(self._ends, ends[0] - lookback))
        files = [NpyFile(path, self.size, self._time_unit) for path in self.paths[first:stop]]
        parts = [file.read() for file in files]
        stored = Events.concatenate(parts)
        events = stored.monotonic()
        self.ledger.add_total('events', len(stored))
        if events is not stored:  # Samples may overlap a little.
            self.ledger.enter(SLIGHTLY_BEHIND, int(np.count_nonzero(events.t != stored.t)))
        packed = PackedEvents.pack(events)
        dropped = sum(file.dropped for file in files)
        edges = np.cumsum([0] + [len(part) for part in parts])[start - first :]
        if lookback is None:
            starts = self._starts[start:stop]
            lows = edges[:-1]
        else:
            starts = ends - lookback
            lows = packed.indices_of(starts)
        return EventClip(packed, np.stack([lows, edges[1:]], axis=1), starts, ends, dropped)


@LAYOUTS.register_module('pedro')
@checked
class PedroLayout(Layout):
    """``numpy/<split>/<stem>.npy`` with ``yolo/<split>/<stem>.txt`` or ``xml/<split>/<stem>.xml``.

    Args:
        labels: 'yolo' or 'xml'. The default is the first of these that is there.
        max_gap: A longer pause between two samples, in microseconds, begins a new recording. So does a step back.
        frame_period: Microseconds from one frame to the next.
        sensor_size: (width, height), where the data does not state it.
        time_unit: Of the events: 's', 'ms', 'us' or 'ns'.

    Example:
        The XML labels, in a dataset's config::

            layout=dict(type='pedro', labels='xml')
    """

    expects = "The layout 'pedro' expects numpy/<split>/*.npy with yolo/<split>/*.txt or xml/<split>/*.xml."

    def __init__(
        self,
        labels: str | None = None,
        max_gap: int = 500_000,
        frame_period: int = 40_000,
        sensor_size: Size = (346, 260),
        time_unit: str | None = None,
    ) -> None:
        super().__init__(frame_period=frame_period, sensor_size=sensor_size)
        check_choice('labels', labels, (None, *_LABEL_SUFFIXES))
        self.labels = labels
        self.max_gap = max_gap
        self.time_unit = time_unit

    @classmethod
    def find_splits(cls, root: Path) -> list[str]:
        return [folder.name for folder in subfolders(root / 'numpy')]

    def recordings(self, root: Path, split: str, rules: LabelRules) -> Iterator[Recording]:
        return self.recordings_with_labels_in(root, root, split, rules)

    def recordings_with_labels_in(
        self, root: Path, label_root: Path, split: str, rules: LabelRules
    ) -> Iterator[Recording]:
        assert self.sensor_size is not None
        size = self.sensor_size
        rules.classes = rules.classes or ('person',)
        event_files = files_by_stem(self.split_folder(root / 'numpy' / split), '.npy')
        kind = self._label_kind(label_root, split)
        label_files = files_by_stem(label_root / kind / split, _LABEL_SUFFIXES[kind])
        without_events = label_files.keys() - event_files.keys()
        if without_events:
            stem = min(without_events)
            raise MissingInputError(f'{label_files[stem]} has no events: {stem}.npy is missing. Add it, or move it.')
        for samples in self._split_by_time(sorted(event_files.values(), key=_natural_order)):
            self._question_unit(samples, rules)
            boxes = []
            for path, _, end in samples:
                label_file = label_files.get(path.stem)
                if label_file is None:
                    absent = label_root / kind / split / f'{path.stem}{_LABEL_SUFFIXES[kind]}'
                    if not label_files:
                        rules.missing(path, absent)
                    else:
                        note = 'so its frame is unlabelled. A frame without objects needs an empty file.'
                        rules.census.doubt('samples without labels', f'{path} has no labels ({absent}), {note}')
                    continue
                if kind == 'yolo':
                    found = read_yolo(label_file, end, size)
                else:
                    found = read_voc(label_file, end, rules.classes)
                boxes.append(rules.clean(found, size, label_file))
            yield Recording(
                name=samples[0].path.stem,
                source=SampleFiles(samples, size, stated_unit(self.time_unit)),
                size=size,
                frame_times=np.array([sample.end for sample in samples]),
                labelled=np.array([sample.path.stem in label_files for sample in samples]),
                boxes=concatenate_boxes(boxes),
                start_time=samples[0].start,
            )

    def _label_kind(self, root: Path, split: str) -> str:
        if self.labels:
            return self.labels
        if (root / 'xml').is_dir() and not (root / 'yolo' / split).is_dir():
            return 'xml'
        return 'yolo'

    def _question_unit(self, samples: list[_Sample], rules: LabelRules) -> None:
        longest = max(sample.end - sample.start for sample in samples)
        period = self.timeline.frame_period
        if self.time_unit is None and longest and not period / 200 < longest < period * 200:
            rules.census.doubt(
                'recordings with samples of an implausible length',
                f'{samples[0].path}: a sample would last {longest} us, but frame_period is {period}. '
                "Give the layout's time_unit: 's', 'ms', 'us' or 'ns'.",
            )

    def _split_by_time(self, paths: list[Path]) -> Iterator[list[_Sample]]:
        run: list[_Sample] = []
        for path in paths:
            previous_end = run[-1].end if run else 0
            # A sample without events has no time of its own, so it follows the one before it.
            span = time_span(path, stated_unit(self.time_unit))
            start, end = span or (previous_end, previous_end + self.timeline.frame_period)
            if run and not (-MAX_STEP_BACK <= start - previous_end <= self.max_gap and end > previous_end):
                yield run
                run = []
            run.append(_Sample(path, start, end))
        if run:
            yield run


def _natural_order(path: Path) -> list[str | int]:
    """Give a key by which frame2 comes before frame10."""
    parts: list = re.split(r'(\d+)', path.stem)
    parts[1::2] = [int(digits) for digits in parts[1::2]]
    return parts
