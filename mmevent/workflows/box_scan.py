"""Counting the boxes of label files, for ``mmevent inspect``."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mmevent.datasets.layouts import LabelRules
from mmevent.events import Size
from mmevent.labels.class_lists import classes_near
from mmevent.labels.label_filter import LEAVING_SENSOR, OFF_SENSOR
from mmevent.utils.errors import warn

Report = dict[str, Any]


@dataclass
class CountingRules(LabelRules):
    """Counts the boxes as the files have them, before any thinning."""

    per_class: Counter[int] = field(default_factory=Counter)
    label_gaps: list[float] = field(default_factory=list)

    def clean(self, boxes: np.ndarray, size: Size, path: object) -> np.ndarray:
        kept = super().clean(boxes, size, path)
        self.per_class.update(kept['class_id'].tolist())
        self.note_times(np.unique(boxes['t']))
        return kept

    def note_times(self, times: np.ndarray) -> None:
        if len(times) > 1:
            self.label_gaps.append(float(np.median(np.diff(times))))

    def summary(self, path: Path) -> Report:
        clipped = self.census.boxes.cut[LEAVING_SENSOR]
        if clipped:
            warn(f'{clipped} boxes leave the frame, and are clipped.')
        dropped = self.census.boxes.dropped[OFF_SENSOR]
        if dropped:
            warn(f'{dropped} boxes are {OFF_SENSOR}, and are dropped.')
        for messages in self.census.doubts.values():  # A dataset gives only the first of each kind.
            for message in messages[1:]:
                warn(message)
        names = self.classes or [f'class_{number}' for number in range(max(self.per_class, default=-1) + 1)]
        if not self.classes:
            listed = classes_near(path)
            if len(listed) >= len(names):
                names = listed
        label_rate = None
        if self.label_gaps:
            label_rate = round(1e6 / float(np.median(self.label_gaps)), 2)
        return dict(
            boxes=sum(self.per_class.values()),
            boxes_per_class={name: self.per_class[number] for number, name in enumerate(names)},
            label_rate_hz=label_rate,
        )
