"""The counts that ``mmevent simulate`` prints."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mmevent.events import Size
from mmevent.labels.boxes import is_ignored
from mmevent.workflows.simulate.scenes import Scene
from mmevent.workflows.simulate.source_labels import Labels


class Tally:
    """Counts what the recordings hold."""

    def __init__(self) -> None:
        self.recordings = 0
        self.events = 0
        self.microseconds = 0
        self.sizes: set[Size] = set()
        self.boxes: Counter[int] = Counter()
        self.ignored = 0
        self.times_with_boxes = 0
        self.empty_times = 0

    def add(self, scene: Scene, events: int, labels: Labels | None) -> None:
        self.recordings += 1
        self.events += events
        self.microseconds += scene.stop - scene.start
        self.sizes.add(scene.size)
        if labels is not None:
            self.boxes.update(labels.boxes['class_id'].tolist())
            self.ignored += int(is_ignored(labels.boxes).sum())
            self.times_with_boxes += len(np.unique(labels.boxes['t']))
            self.empty_times += len(labels.empty_times)

    def lines(self, classes: Sequence[str]) -> list[str]:
        recordings = f'{self.recordings:,} recordings'
        if self.recordings == 1:
            recordings = '1 recording'
        sizes = ', '.join(f'{width}x{height}' for width, height in sorted(self.sizes)[:3])
        lines = [f'Simulated {recordings} of {sizes}: {self.events:,} events in {self.microseconds / 1e6:,.2f} s.']
        if not self.times_with_boxes + self.empty_times:
            return lines
        names = dict(enumerate(classes))
        counts = [f'{count:,} {names.get(each, f"class_{each}")}' for each, count in self.boxes.most_common(8)]
        if len(self.boxes) > len(counts):
            counts.append('and others')
        about_boxes = f'Labels: {self.boxes.total():,} boxes ({", ".join(counts) or "none"})'
        if self.ignored:
            about_boxes += f', of which {self.ignored:,} are ignored'
        return [*lines, f'{about_boxes}.', f'Frames: {self.times_with_boxes:,} with boxes, {self.empty_times:,} empty.']
