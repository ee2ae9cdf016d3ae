"""What the config of ``mmevent init`` validates on where no split is for that. It is never what it trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from mmevent.config import LOADERS, dataset_configs
from mmevent.config.parts import layout_of
from mmevent.datasets.recording import Recording
from mmevent.datasets.sources import FrameSource
from mmevent.utils.errors import warn
from mmevent.utils.registry import REPRESENTATIONS, build
from mmevent.workflows.init_base import Base, render_steps
from mmevent.workflows.init_labels import put_in_dataset
from mmevent.workflows.init_time_split import TimeSplit, split_by_time

_ABOUT_THE_BASES_DATA = ('only', 'exclude', 'seconds', 'label_fraction')


@dataclass
class Validation:
    """What is taken out of the training split. At most one of the three is filled.

    Attributes:
        held_out: The names of whole recordings.
        time_splits: The recordings that are cut in two.
        unscorable: The names of all recordings, if nothing can be spared.
    """

    held_out: list[str] = field(default_factory=list)
    time_splits: list[TimeSplit] = field(default_factory=list)
    unscorable: list[str] = field(default_factory=list)

    def remarks(self) -> list[str]:
        """Give sentences for the config's comments."""
        if self.unscorable:
            return ['The labels are too few to spare any, so there is no validation.']
        return [split.describe() for split in self.time_splits]

    def add_settings(self, settings: dict[str, Any], base: Base, splits: Sequence[str]) -> None:
        """Give the loaders their parts of the training split, and clear what the base chose among its own data."""
        for loader, split in zip(LOADERS, splits):
            dataset = next(dataset_configs(base.cfg[loader]))
            entries: dict[str, Any] = {key: None for key in _ABOUT_THE_BASES_DATA if dataset.get(key)}
            if split == splits[0]:
                is_training = loader == 'train_dataloader'
                if self.held_out:  # The setup sets it.
                    entries.pop('exclude' if is_training else 'only', None)
                entries |= self._entries(is_training)
            if entries.get('seconds') and 'seconds' in dataset:
                entries['seconds'] = dict(_delete_=True, **entries['seconds'])
            if entries:
                put_in_dataset(settings.setdefault(loader, {}), base.cfg[loader], entries)
        if self.unscorable:
            settings.update(val_dataloader=None, val_cfg=None, val_evaluator=None)

    def _entries(self, is_training: bool) -> dict[str, Any]:
        if self.time_splits and is_training:
            return dict(seconds={split.name: split.trained for split in self.time_splits})
        if self.time_splits:
            seconds = {split.name: split.scored for split in self.time_splits}
            return dict(only=list(seconds), seconds=seconds)
        if self.unscorable and not is_training:
            return dict(exclude=self.unscorable)
        return {}


def _least_gap(base: Base, recordings: Sequence[Recording], period: int, window: int) -> int:
    """Give the shortest gap. A stretch hides the events before it, but a stored frame holds its history already."""
    reaches = [period, window]
    if isinstance(recordings[0].source, FrameSource):
        for step in render_steps(base.cfg.train_dataloader):
            if step.get('representation'):
                reaches.append(build(REPRESENTATIONS, step['representation']).lookback or 0)
    return max(reaches)


def hold_out_stretches(found: Sequence[Recording], base: Base, period: int) -> Validation:
    """Hold out a stretch of each recording that has enough labels. ``period`` is that of the new config's frames."""
    recordings = [each for each in found if len(each)]
    window = _window_of(base, period)
    least_gap = _least_gap(base, recordings, period, window)
    cut = [split_by_time(recording, window, least_gap) for recording in recordings]
    time_splits = [split for split in cut if split is not None]
    if time_splits:
        warn(
            'No recording can be spared for validation, so a stretch of time is held out. '
            f'{time_splits[0].describe()} Both show one scene, so expect lower scores on others.'
        )
        return Validation(time_splits=time_splits)
    labelled = sum(int(each.labelled.sum()) for each in recordings)
    warn(
        f'No recording can be spared for validation, and the labelled frames are too few to split by time: '
        f'{labelled:,}. So training gives no score. Add a labelled recording, or label frames that lie further apart.'
    )
    return Validation(unscorable=[each.name for each in found])


def _window_of(base: Base, period: int) -> int:
    """Give the microseconds that a frame of the new config shows."""
    dataset = next(dataset_configs(base.cfg.train_dataloader))
    return int(layout_of(dataset).get('window') or period)
