"""What became of a dataset's labels on their way from the files to the frames."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.recording import Recording
from mmevent.errors import warn
from mmevent.events.labels.label_filter import BoxTally

_SAMPLED_RECORDINGS = 64


@dataclass
class Census:
    """Filled in while a layout finds the recordings of a split.

    Attributes:
        dropped_times: How many label times are not those of a frame, by cause.
        clocks: Of the recordings that have two clocks, how many have their labels on each.
        label_files: Every file that labels were read from.
        side_files: Files that have the suffix of events, and hold something else.
        doubts: The warnings, by kind.
        muted: The kinds that are only counted.
    """

    boxes: BoxTally = field(default_factory=BoxTally)
    dropped_times: Counter[str] = field(default_factory=Counter)
    clocks: Counter[str] = field(default_factory=Counter)
    label_files: list[Path] = field(default_factory=list)
    side_files: list[Path] = field(default_factory=list)
    doubts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    muted: set[str] = field(default_factory=set)

    def doubt(self, kind: str, message: str) -> None:
        """Warn of the first of each kind. The summary counts the others."""
        self.doubts[kind].append(message)
        if len(self.doubts[kind]) == 1 and kind not in self.muted:
            warn(message)

    def facts(self, recordings: Sequence[Recording]) -> dict[str, Any]:
        """As plain data, for ``describe`` and ``mmevent inspect``."""
        period = real_frame_period(recordings)
        labelled = sum(int(np.count_nonzero(recording.labelled)) for recording in recordings)
        with_boxes = sum(int(np.count_nonzero(np.diff(recording.box_offsets))) for recording in recordings)
        return dict(
            recordings=len(recordings),
            frames=sum(map(len, recordings)),
            frame_rate_hz=round(1e6 / period, 2) if period else None,
            labelled_frames=labelled,
            empty_frames=labelled - with_boxes,
            boxes_used=sum(len(recording.boxes) for recording in recordings),
            boxes_dropped=dict(+self.boxes.dropped),
            boxes_cut=dict(+self.boxes.cut),
            label_times_dropped=dict(+self.dropped_times),
            label_clocks=dict(self.clocks),
            side_files=len(self.side_files),
        )

    def describe(self, recordings: Sequence[Recording]) -> str:
        facts = self.facts(recordings)
        rate = f' at {facts["frame_rate_hz"]:g} Hz' if facts['frame_rate_hz'] else ''
        lines = [
            f'{facts["recordings"]:,} recording{"s" * (len(recordings) != 1)}, {facts["frames"]:,} frames{rate}, '
            f'{facts["labelled_frames"]:,} labelled ({facts["empty_frames"]:,} of them empty), '
            f'{facts["boxes_used"]:,} boxes.'
        ]
        parts: dict[str, Mapping[str, int]] = {
            'Boxes dropped': facts['boxes_dropped'],
            'Boxes cut': facts['boxes_cut'],
            'Label times dropped': facts['label_times_dropped'],
            'Recordings with two clocks': self.clocks,
            'Side files passed over': {f'such as {path.name}': len(self.side_files) for path in self.side_files[:1]},
            'Warned of once': {kind: len(messages) for kind, messages in self.doubts.items() if len(messages) > 1},
        }
        for title, counts in parts.items():
            if counts:
                lines.append(f'{title}: {", ".join(f"{count:,} {cause}" for cause, count in counts.items())}.')
        return '\n  '.join(lines)


def real_frame_period(recordings: Sequence[Recording]) -> float | None:
    """The usual time from one frame to the next. Frames follow the labels, so it may not be the one asked for."""
    sample = recordings[:: max(len(recordings) // _SAMPLED_RECORDINGS, 1)]
    gaps = np.concatenate([np.zeros(0), *(np.diff(recording.frame_times) for recording in sample)])
    return float(np.median(gaps)) if len(gaps) else None
