"""Reading a file whose time steps back a long way, or that holds zeros, so that it cannot end a long run."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property

import numpy as np

from mmevent.events.events import Events
from mmevent.events.packed import PackedEvents
from mmevent.io.event_file import EventFile
from mmevent.io.loss_reasons import FAR_AHEAD, FAR_BEHIND, SLIGHTLY_BEHIND, ZEROED, enter_whole_count
from mmevent.io.records import DisorderError, Extent, Records
from mmevent.io.repair.repaired_records import RepairedRecords
from mmevent.io.repair.steps_back import MAX_STEP_BACK
from mmevent.io.repair.survey import Survey, records_without, survey_of
from mmevent.utils.errors import InputError, warn

BLOCK = 2**16
_QUICK_PROBES = 9


class RepairingFile(EventFile):
    """Reads a sound file as ``file`` does, and any other with its faults repaired and a warning.

    The first read surveys the whole file, so every window is a part of one and the same whole. Opening a dataset must
    not pay for that: ``first_time``, ``glance`` and the three estimates of the last time look at only a few events.
    """

    @classmethod
    def of(cls, file: EventFile) -> 'RepairingFile':
        """Wrap ``file``, unless it is wrapped already."""
        if isinstance(file, cls):
            return file
        return cls(file)

    def __init__(self, file: EventFile) -> None:
        super().__init__(file.name, None, None)
        self.width, self.height = file.width, file.height
        self.time_shift = file.time_shift
        self.stored = file
        self.ledger = file.ledger
        self._counted = file._counted

    @cached_property
    def survey(self) -> Survey:
        survey = survey_of(self.stored, BLOCK)
        self._enter_survey(survey)
        return survey

    def _open(self) -> AbstractContextManager[Records]:
        if self.survey.is_sound:
            return self.stored.records()
        return self._open_repaired(self.survey)

    @contextmanager
    def _open_repaired(self, survey: Survey) -> Iterator[Records]:
        with records_without(self.stored, survey.zeroed) as records:
            yield RepairedRecords(records, survey.ahead, survey.latest, survey.block)

    @property
    def extent(self) -> Extent:
        return self.stored.extent

    @property
    def first_time(self) -> int | None:
        return self.stored.first_time

    def estimate_last_time(self) -> int:
        return self.stored.estimate_last_time()

    def glance(self, start: int, stop: int) -> Events:
        try:
            return self.stored.glance(start, stop)
        except DisorderError:
            return self.read(start, stop)

    @property
    def last_time(self) -> int | None:
        if self.survey.is_sound:
            return self.stored.last_time
        if not len(self.survey.latest):
            return None
        return int(self.survey.latest[-1])

    @cached_property
    def probed_last_time(self) -> int | None:
        """The last time, found without a survey unless some events, ever closer to the end, show a step back."""
        with suppress(DisorderError):
            with self.stored.records() as records:
                from_end = [len(records) - 2**power for power in range(len(records).bit_length())]
                positions = sorted({*records.spaced_positions(_QUICK_PROBES), *from_end})
                times = np.array([records.time_at(position) for position in positions], np.int64)
            if (np.maximum.accumulate(times) - times).max(initial=0) <= MAX_STEP_BACK:
                return self.stored.last_time
        return self.last_time

    @cached_property
    def likely_last_time(self) -> int:
        """The last time, taken from a few events alone if those rise. Opening a dataset may ask this of every file."""
        with self.stored.records() as records:
            times = records.sample_times(_QUICK_PROBES)
        if len(times) and (np.diff(times) >= 0).all():
            return int(times[-1])
        return self.probed_last_time or 0

    def limit(self, start: int | None, stop: int | None) -> tuple[int, int]:
        """The part of [start, stop) that the recording covers."""
        first, last = self.first_time, self.last_time
        if first is None or last is None:
            raise InputError(f'{self.name} holds no events. Record it again, or move it away.')
        if start is None or start < first:
            start = first
        if stop is None or stop > last + 1:
            stop = last + 1
        if start >= stop:
            raise InputError(f'{self.name} lasts {(last - first) / 1e6:.3f} s. Choose a time range in it.')
        return start, stop

    def read(self, start: int | None = None, stop: int | None = None) -> Events:
        if not self.survey.is_sound:
            self.stored.expect_reads()
            return super().read(start, stop)
        events = self.stored.read(start, stop)
        self.dropped = self.stored.dropped
        return events

    def read_packed(self, start: int, stop: int) -> PackedEvents:
        if not self.survey.is_sound:
            return super().read_packed(start, stop)
        if self.survey.is_tidy(self.stored._largest_size):
            packed = self.stored.read_tidy(start, stop)
        else:
            packed = self.stored.read_packed(start, stop)
        self.dropped = self.stored.dropped
        return packed

    def read_last(self, count: int, start: int, stop: int) -> PackedEvents:
        if not self.survey.is_sound:
            return super().read_last(count, start, stop)
        packed = self.stored.read_last(count, start, stop)
        self.dropped = self.stored.dropped
        return packed

    def repair(self) -> None:
        """Survey the file now, and not at the first read."""
        _ = self.survey

    def _enter_survey(self, survey: Survey) -> None:
        findings = survey.findings
        ledger = self.ledger
        ledger.add_total('events', len(self) - ledger.totals['events'])
        is_reported = ledger[FAR_AHEAD] or ledger[FAR_BEHIND]
        enter_whole_count(ledger, ZEROED, int(np.diff(survey.zeroed).sum()))
        enter_whole_count(ledger, FAR_AHEAD, findings.far_ahead)
        enter_whole_count(ledger, FAR_BEHIND, findings.far_behind)
        enter_whole_count(ledger, SLIGHTLY_BEHIND, findings.slightly_behind)
        self._counted[SLIGHTLY_BEHIND].add_everything()
        moved = findings.far_ahead + findings.far_behind
        if moved and not is_reported:
            warn(
                f'{self.name}: Time steps back by {findings.largest_move} us near t={findings.where}. {moved:,} of its '
                f'{len(self):,} events are moved to the times of their neighbours, so frames there may be wrong. If '
                'its clock restarts there, split the file. If the events are in another order, sort them by time.'
            )
