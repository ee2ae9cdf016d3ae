"""Bringing labels with times to the clock of a recording's pictures, where the recording has two clocks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmevent.datasets.census import Census
from mmevent.datasets.label_checks import choose_shift
from mmevent.io.opening import open_events
from mmevent.io.repair.repairing_file import RepairingFile
from mmevent.labels.boxes import make_boxes
from mmevent.labels.formats.tool_labels import Drawn
from mmevent.utils.ledger import NEVER, Reason

FROM_SECOND_CLOCK = Reason('boxes', 'moved', "from the recording's second clock to its own", NEVER)
_WINDOW = 50_000
"""That of a dataset's usual frame, so that both choose the same clock."""


@dataclass(frozen=True)
class LabelClock:
    """The clock of a recording's labels: 'file', 'shifted', or 'auto' to choose as a dataset does."""

    recording: Path
    camera: str | int | None
    clock: str

    def shift_of(self, drawn: Drawn) -> int:
        """Find what to add to the times of ``drawn`` to put them on the file's own clock."""
        file = RepairingFile(open_events(self.recording, camera=self.camera))
        if not file.time_shift:
            return 0
        rows = sorted((box.time, box.corners) for box in drawn.boxes)
        boxes = make_boxes([time for time, _ in rows], [corners for _, corners in rows], 0)
        return choose_shift(file, np.array(sorted(drawn.seen), np.int64), boxes, _WINDOW, self.clock, Census())


def move_labels(drawn: Drawn, shift: int) -> None:
    """Add ``shift`` to all times of ``drawn``."""
    drawn.boxes = [box._replace(time=box.time + shift) for box in drawn.boxes]
    drawn.seen = {time + shift for time in drawn.seen}
    drawn.left_out = {time + shift for time in drawn.left_out}
    drawn.ledger.enter(FROM_SECOND_CLOCK, len(drawn.boxes))
