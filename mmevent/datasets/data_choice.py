"""Which recordings a dataset uses, which stretch of each, and which of their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmevent.datasets.label_share import recording_seeds, share_of_frames, share_of_recordings
from mmevent.datasets.layouts.simulated_recordings import StillRecording
from mmevent.datasets.recording import Recording
from mmevent.datasets.recording_part import cut_to, whole_of, with_labels_on
from mmevent.datasets.sources import Window
from mmevent.datasets.time_span import Seconds, TimeSpan
from mmevent.utils.errors import InputError, MissingInputError, check_choice, check_range, nearest_name, warn
from mmevent.utils.typecheck import conform

_SHARES = dict(frames=share_of_frames, recordings=share_of_recordings)
_MOST_SECONDS = 100_000
"""More than a day. A larger number is surely in microseconds."""


def by_position(recordings: list[Recording], indices: int | Sequence[int] | None) -> list[Recording]:
    """Give the first so many recordings, the last so many if negative, or those at the listed positions."""
    if indices is None:
        return recordings
    if isinstance(indices, int):
        if indices < 0:
            return recordings[indices:]
        return recordings[:indices]
    for position in indices:
        check_range('indices', position, -len(recordings), len(recordings) - 1)
    return [recordings[position] for position in indices]


def _checked_seconds(setting: str, given: Any) -> Seconds:
    pair = conform(setting, given, Sequence[float | None])
    if len(pair) != 2:
        raise InputError(f'{setting}={given!r} must be a start and a stop, such as (0, 12.5) or (13.5, None).')
    start, stop = pair
    if not all(side is None or 0 <= side < _MOST_SECONDS for side in pair):
        raise InputError(
            f"{setting}={given!r} must be seconds from the recording's start, from 0 to {_MOST_SECONDS:,}, and not "
            'microseconds. None stands for its end.'
        )
    if stop is not None and stop <= (start or 0):
        raise InputError(f'{setting}={given!r} must stop after it starts.')
    return start, stop


def _count_labelled(recordings: Sequence[Recording]) -> int:
    return sum(int(np.count_nonzero(recording.labelled)) for recording in recordings)


def _class_ids(recordings: Sequence[Recording]) -> set[int]:
    ids: set[int] = set()
    for recording in recordings:
        ids.update(np.unique(recording.stated_boxes['class_id']).tolist())
    return ids


@dataclass
class DataChoice:
    """The arguments of ``EventVideoDataset`` that choose among what its layout finds. They act in this order."""

    only: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    indices: int | Sequence[int] | None = None
    real_labels_only: bool = False
    seconds: Any = None
    label_fraction: float | None = None
    label_fraction_of: str = 'frames'
    label_seed: int = 0

    def __post_init__(self) -> None:
        if isinstance(self.seconds, Mapping):
            self.seconds = {name: _checked_seconds(f'seconds[{name!r}]', pair) for name, pair in self.seconds.items()}
        elif self.seconds is not None:
            self.seconds = _checked_seconds('seconds', self.seconds)
        if self.label_fraction is not None and not 0 < self.label_fraction <= 1:
            raise InputError(f'label_fraction={self.label_fraction!r} must be over 0 and at most 1. A tenth is 0.1.')
        check_choice('label_fraction_of', self.label_fraction_of, _SHARES)

    @property
    def hides_labels(self) -> bool:
        """Whether only a share of the labels is kept."""
        return self.label_fraction not in (None, 1)

    def facts(self) -> dict[str, Any]:
        """Give the settings that take only a part of a recording or of its labels, as plain data."""
        facts = {}
        if self.seconds:
            facts['seconds'] = self.seconds
        if self.hides_labels:
            facts |= dict(
                label_fraction=self.label_fraction, label_fraction_of=self.label_fraction_of, label_seed=self.label_seed
            )
        return facts

    def apply(
        self, found: list[Recording], own_names: Mapping[str, str], window: Window, place: str, test_mode: bool
    ) -> tuple[list[Recording], list[str]]:
        """Choose among the recordings that were found in ``place``.

        Args:
            own_names: For each recording's name, the one that it has in its own folder.
            window: What a frame of events shows.

        Returns:
            The recordings to use, and lines for the dataset's summary.
        """
        self._check_names(found, place)
        names = set(self.only or own_names) - set(self.exclude or ())
        if not names:
            raise MissingInputError(
                f'exclude leaves no recording of {place}. `mmevent init` writes that where only training data could '
                'be tested. To test on other data, give the dataset its data_root, and exclude=None.'
            )
        chosen = by_position([recording for recording in found if recording.name in names], self.indices)
        lines = []
        if len(chosen) != len(found):
            lines.append(f'Used: {len(chosen)} of them.')
        if self.real_labels_only:
            chosen = [recording.without_model_labels() for recording in chosen]
            lines.append(f"Only the {_count_labelled(chosen):,} frames with a person's labels count.")
        if self.seconds and chosen:
            chosen, line = self._cut(chosen, window, place, test_mode)
            lines.append(line)
        if self.hides_labels and _count_labelled(chosen):
            chosen, line = self._keep_share(chosen, own_names, place, test_mode)
            lines.append(line)
        return chosen, lines

    def _check_names(self, found: Sequence[Recording], place: str) -> None:
        names = {recording.name for recording in found}
        naming = dict(only=self.only or (), exclude=self.exclude or ())
        if isinstance(self.seconds, Mapping):
            naming['seconds'] = list(self.seconds)
        unknown = {setting: set(listed) - names for setting, listed in naming.items() if set(listed) - names}
        if unknown:
            name = min(set().union(*unknown.values()))
            cleared = ' and '.join(f'{setting}=None' for setting in unknown)
            raise InputError(
                f'{place} has no recording {name!r}. The nearest is {nearest_name(name, names, 0)!r}. '
                f'If this is other data than the config was written for, give the dataset {cleared}.'
            )

    def _span(self, recording: Recording) -> TimeSpan:
        seconds = self.seconds
        if isinstance(seconds, Mapping):
            seconds = seconds.get(recording.name, (None, None))
        return TimeSpan.of_seconds(seconds, recording.start_time)

    def _cut(self, whole: list[Recording], window: Window, place: str, test_mode: bool) -> tuple[list[Recording], str]:
        parts = [cut_to(recording, self._span(recording), window) for recording in whole]
        frames = sum(map(len, parts))
        ends = [int(each.frame_times[-1]) - each.start_time for each in whole if len(each)]
        if ends and not frames:
            raise InputError(
                f'seconds={self.seconds!r} holds no whole frame of {place}, whose last frame ends at '
                f'{max(ends) / 1e6:g} s. Choose an earlier or a longer stretch.'
            )
        line = (
            f'seconds={self.seconds!r} keeps {frames:,} of {sum(map(len, whole)):,} frames, '
            f'{_count_labelled(parts):,} of them labelled.'
        )
        missed = [recording.name for part, recording in zip(parts, whole) if len(recording) and not len(part)]
        if missed:
            line += f' Recordings without a frame in it: {len(missed):,}.'
        if missed and isinstance(self.seconds, Mapping):  # One stretch for all may well pass over the short ones.
            warn(
                f'seconds[{missed[0]!r}]={self.seconds[missed[0]]!r} holds no whole frame of that recording of '
                f'{place}, so it is not used ({len(missed):,} in all). Choose an earlier or a longer stretch.'
            )
        if test_mode:  # In training they stay, since self-training may label them.
            parts = [part for part in parts if len(part)]
        return parts, line

    def _keep_share(
        self, recordings: list[Recording], own_names: Mapping[str, str], place: str, test_mode: bool
    ) -> tuple[list[Recording], str]:
        assert self.label_fraction is not None
        distinct = list({id(each): each for each in recordings}.values())  # `indices` may list one twice.
        seeds = recording_seeds(distinct, [own_names[each.name] for each in distinct], self.label_seed)
        masks = _SHARES[self.label_fraction_of]([each.labelled for each in distinct], seeds, self.label_fraction)
        thinned = {id(each): with_labels_on(each, mask) for each, mask in zip(distinct, masks)}
        kept = [thinned[id(each)] for each in recordings]
        self._question_share(recordings, kept, place, test_mode)
        with_labels = [sum(bool(each.labelled.any()) for each in group) for group in (kept, recordings)]
        line = (
            f'label_fraction={self.label_fraction:g} of the {self.label_fraction_of}, with label_seed='
            f'{self.label_seed}, keeps {_count_labelled(kept):,} of {_count_labelled(recordings):,} labelled frames, '
            f'in {with_labels[0]:,} of {with_labels[1]:,} recordings, with '
            f'{sum(len(each.stated_boxes) for each in kept):,} boxes. The other frames are unlabelled.'
        )
        return kept, line

    def _question_share(self, before: list[Recording], kept: list[Recording], place: str, test_mode: bool) -> None:
        if test_mode:
            warn(
                f'label_fraction={self.label_fraction:g} hides labels of {place}, so its scores count only '
                f'{_count_labelled(kept):,} of {_count_labelled(before):,} frames. To score all, set it in the '
                'training dataset alone.'
            )
        lost = sorted(_class_ids(before) - _class_ids(kept))
        if lost:
            warn(
                f'label_fraction={self.label_fraction:g} leaves {place} no box with the class id '
                f'{" or ".join(map(str, lost))}. Raise it, or choose another label_seed.'
            )
        if self.label_fraction_of == 'frames' and any(isinstance(whole_of(each), StillRecording) for each in before):
            warn(
                f'All frames of a still picture in {place} have the same labels, so a share of the frames hides few '
                "of them. For a share of the pictures, set label_fraction_of='recordings'."
            )
