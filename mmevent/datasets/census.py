"""What became of a dataset's labels on their way from the files to the frames."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.labels.label_filter import BoxTally, LedgerCounts
from mmevent.labels.model_labels import joined_words
from mmevent.utils.errors import warn
from mmevent.utils.ledger import Ledger

_SAMPLED_RECORDINGS = 64


class Census:
    """Notes what becomes of the labels, while a layout finds the recordings of a split.

    Args:
        boxes: What the label filter has seen. Its ledger is that of the whole census.
        dropped_times: How many label times are not those of a frame, by cause.
        clocks: Of the recordings that have two clocks, how many have their labels on each.
        label_files: Every file that labels were read from.
        side_files: Files that have the suffix of events, and hold something else.
        doubts: The warnings, by kind.
        muted: The kinds that are only counted.
    """

    def __init__(
        self,
        boxes: BoxTally | None = None,
        dropped_times: Mapping[str, int] | None = None,
        clocks: Counter[str] | None = None,
        label_files: list[Path] | None = None,
        side_files: list[Path] | None = None,
        doubts: dict[str, list[str]] | None = None,
        muted: set[str] | None = None,
    ) -> None:
        self.boxes = boxes or BoxTally()
        self.dropped_times.enter_all(dropped_times)
        self.clocks = clocks or Counter()
        self.label_files = label_files or []
        self.side_files = side_files or []
        self.doubts = defaultdict(list, doubts or {})
        self.muted = muted or set()

    @property
    def ledger(self) -> Ledger:
        """Every box and label time that was dropped or cut."""
        return self.boxes.ledger

    @property
    def dropped_times(self) -> LedgerCounts:
        return LedgerCounts(self.ledger, 'label times', 'dropped')

    def doubt(self, kind: str, message: str) -> None:
        """Warn of the first of each kind. The summary counts the others."""
        self.doubts[kind].append(message)
        if len(self.doubts[kind]) == 1 and kind not in self.muted:
            warn(message)

    def facts(self, recordings: Sequence[Recording]) -> dict[str, Any]:
        """Give the counts as plain data, for ``describe`` and ``mmevent inspect``."""
        period = real_frame_period(recordings)
        labelled = sum(int(np.count_nonzero(recording.labelled)) for recording in recordings)
        with_boxes = sum(recording.count_frames_with_boxes() for recording in recordings)
        frame_rate = None
        if period:
            frame_rate = round(1e6 / period, 2)
        return dict(
            recordings=len(recordings),
            frames=sum(len(recording) for recording in recordings),
            frame_rate_hz=frame_rate,
            labelled_frames=labelled,
            empty_frames=labelled - with_boxes,
            **labeller_facts(recordings),
            boxes_used=sum(len(recording.stated_boxes) for recording in recordings),
            boxes_dropped=self.ledger.counts('boxes', 'dropped'),
            boxes_cut=self.ledger.counts('boxes', 'cut'),
            label_times_dropped=self.ledger.counts('label times', 'dropped'),
            label_clocks=dict(self.clocks),
            side_files=len(self.side_files),
        )

    def describe(self, recordings: Sequence[Recording]) -> str:
        """Write the summary that is logged when a dataset opens."""
        facts = self.facts(recordings)
        rate = ''
        if facts['frame_rate_hz']:
            rate = f' at {facts["frame_rate_hz"]:g} Hz'
        noun = 'recording' if len(recordings) == 1 else 'recordings'
        lines = [
            f'{facts["recordings"]:,} {noun}, {facts["frames"]:,} frames{rate}, '
            f'{facts["labelled_frames"]:,} labelled ({facts["empty_frames"]:,} of them empty), '
            f'{facts["boxes_used"]:,} boxes.'
        ]
        if 'labels' in facts:
            lines.append(f'Of the labelled frames, {facts["model_labelled_frames"]:,} are {facts["labels"]}.')
        lines += self.ledger.summary()
        side_files = {}
        if self.side_files:
            side_files[f'such as {self.side_files[0].name}'] = len(self.side_files)
        parts: dict[str, Mapping[str, int]] = {
            'Recordings with two clocks': self.clocks,
            'Side files passed over': side_files,
            'Warned of once': {kind: len(messages) for kind, messages in self.doubts.items() if len(messages) > 1},
        }
        for title, counts in parts.items():
            if counts:
                listed = ', '.join(f'{count:,} {cause}' for cause, count in counts.items())
                lines.append(f'{title}: {listed}.')
        return '\n  '.join(lines)


def labeller_facts(recordings: Sequence[Recording]) -> dict[str, Any]:
    """Say how many frames a model labelled, and which model. A person's labels give no facts."""
    words = joined_words(recording.labeller_words for recording in recordings)
    if not words:
        return {}
    count = sum(int(recording.labelled_by_model.sum()) for recording in recordings)
    return dict(labels=words, model_labelled_frames=count)


def real_frame_period(recordings: Sequence[Recording]) -> float | None:
    """Find the usual time from one frame to the next. Frames follow the labels, so it may not be the one asked for."""
    sample = recordings[:: max(len(recordings) // _SAMPLED_RECORDINGS, 1)]
    gaps = np.concatenate([np.zeros(0), *(np.diff(recording.frame_times) for recording in sample)])
    if not len(gaps):
        return None
    return float(np.median(gaps))
