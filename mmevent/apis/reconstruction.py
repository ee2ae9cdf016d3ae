"""Grey pictures of any moment of a recording, made from its events."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch

from mmevent.events import Events
from mmevent.io.event_file import EventFile
from mmevent.io.motion_steps import MotionSteps
from mmevent.io.opening import open_events
from mmevent.models.reconstruction.network import State
from mmevent.models.reconstruction.weights import load_reconstructor
from mmevent.representations import StackedHistogram
from mmevent.visualization.tones import grey_picture

_WARM_UP = 24
_RUN = 72
"""The memory starts afresh every so many steps, and is used once it has seen ``_WARM_UP`` of them."""


class Reconstruction:
    """The pictures of one recording. That of a time depends on no later event, and not on which others were asked for.

    Args:
        recording: An opened event file, or its path.
        mirrored: Mirror the events from left to right, and so the pictures.
        weights: A checkpoint of a ``Reconstructor``, or its ``.safetensors`` file. The default is the shipped one.

    Example:
        >>> picture = Reconstruction('street.raw').picture_at(2_000_000)  # doctest: +SKIP
    """

    def __init__(
        self, recording: EventFile | str | Path, *, mirrored: bool = False, weights: str | Path | None = None
    ) -> None:
        if isinstance(recording, str | Path):
            recording = open_events(recording)
        self._size = recording.size
        self._file = recording
        self._mirrored = mirrored
        self._model = load_reconstructor(weights)
        self._histogram = StackedHistogram(self._model.bins)
        self._steps: MotionSteps | None = None
        self._state: State | None = None
        self._seen = range(0)

    def picture_at(self, time: int) -> np.ndarray:
        """Give the (height, width) uint8 picture at ``time``, on the file's own clock. Rising times are quickest."""
        if self._steps is None:
            self._steps = MotionSteps(self._file)
        complete = self._steps.count_until(int(time))
        first = max(complete - _WARM_UP, 0) // _RUN * _RUN
        if first != self._seen.start or complete < self._seen.stop:
            self._state = None
            self._seen = range(first, first)
        for step in range(self._seen.stop, complete):
            self._state = self._after(self._steps.events_of(step))
            self._seen = range(first, step + 1)
        # The state after the open step is not kept, or later pictures would depend on this time.
        state = self._after(self._steps.events_of(complete, until=int(time)))
        width, height = self._size
        if state is None:
            return grey_picture(np.zeros((height, width), np.float32))
        return grey_picture(state[0][0, 0, :height, :width].numpy())

    def _after(self, events: Events) -> State | None:
        """Give the state that these events lead to."""
        if not len(events):
            return self._state
        x = events.x
        if self._mirrored:
            x = self._size[0] - 1 - x
        frame = self._histogram(Events.unchecked(_ranks(events.t), x, events.y, events.p), self._size)
        with torch.inference_mode():
            _, state = self._model.extract_feat(torch.from_numpy(frame).float()[None, None], self._state)
        return state


def _ranks(times: np.ndarray) -> np.ndarray:
    """Count the events before each one's time. On this clock, a pause takes up none of a step's bins."""
    is_new = np.diff(times, prepend=times[0]) > 0
    return np.maximum.accumulate(np.arange(len(times)) * is_new)


def iter_reconstructions(
    events_file: EventFile | str | Path,
    times: Iterable[int],
    *,
    mirrored: bool = False,
    weights: str | Path | None = None,
) -> Iterator[np.ndarray]:
    """Give a (height, width) uint8 picture for each time, in memory that does not grow with the recording.

    Args:
        events_file: An opened event file, or its path.
        times: Microseconds on the file's own clock, at any spacing. Rising ones are quickest.
        mirrored, weights: As in ``Reconstruction``.

    Example:
        >>> pictures = list(iter_reconstructions('street.raw', [500_000, 600_000]))  # doctest: +SKIP
    """
    return map(Reconstruction(events_file, mirrored=mirrored, weights=weights).picture_at, times)
