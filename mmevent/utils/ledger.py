"""The ledger: the one place where code reports that it dropped, moved or made up an event, a box or a frame."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mmevent.utils.errors import warn

ALWAYS = 0.0
"""As a reason's share: warn of the first entry."""
NEVER = float('inf')
"""As a reason's share: the entries are routine or were asked for, so only the summary shows them."""


@dataclass(frozen=True)
class Reason:
    """Why data did not come through as it was. Define each one once, beside the code that enters it.

    Attributes:
        unit: What is counted, in the plural: 'events', 'boxes', 'frames', 'label times'.
        fate: What became of it: 'dropped', 'moved', 'cut' or 'made up'.
        cause: The words that follow a count, as in "12 outside the sensor".
        share: A ledger warns once more than this share of the unit's total has been entered.
        advice: A sentence for the warning, with the likely mistake and its remedy.
        least_total: The share is not judged on a smaller total than this, unless ``review`` is called.
        warns_each_time: For what is rare and grave. Otherwise a ledger warns once.
    """

    unit: str
    fate: str
    cause: str
    share: float = ALWAYS
    advice: str = ''
    least_total: int = 0
    warns_each_time: bool = False


class Ledger:
    """Counts what became of the data of one file, stream, dataset or import, and warns once for each reason.

    Args:
        subject: What the data is from. Each warning begins with it.

    Example:
        >>> blurred = Reason('frames', 'dropped', 'too blurred', share=0.5)
        >>> ledger = Ledger('walk.mp4')
        >>> ledger.add_total('frames', 100)
        >>> ledger.enter(blurred, 3)
        >>> ledger.summary()
        ['Frames dropped: 3 too blurred.']
    """

    def __init__(self, subject: object = '') -> None:
        self.subject = str(subject)
        self.totals: Counter[str] = Counter()
        self.entries: Counter[Reason] = Counter()
        self._details: dict[Reason, str] = {}
        self._warned: set[Reason] = set()
        self._is_deferred = False

    def add_total(self, unit: str, count: int) -> None:
        """Count what was read, whatever becomes of it. Shares are judged against this."""
        self.totals[unit] += int(count)

    def enter(self, reason: Reason, count: int = 1, detail: str = '') -> None:
        """Report ``count`` cases of ``reason``. The warning includes the latest ``detail``, a sentence on this case."""
        if not count:
            return
        self.entries[reason] += int(count)
        if reason.warns_each_time:
            self._warned.discard(reason)
        if detail:
            self._details[reason] = detail
        if not self._is_deferred and self.totals[reason.unit] >= reason.least_total:
            self._judge(reason)

    def __getitem__(self, reason: Reason) -> int:
        return self.entries[reason]

    def has_warned(self, reason: Reason) -> bool:
        """Whether the warning has been given, so that a costly ``detail`` need not be worked out again."""
        return reason in self._warned

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Judge the shares only at the end of the block, when the totals are complete."""
        was_deferred = self._is_deferred
        self._is_deferred = True
        try:
            yield
        finally:
            self._is_deferred = was_deferred
        if not was_deferred:
            self.review()

    def review(self) -> None:
        """Judge every share now, however small the totals are."""
        for reason in self.entries:
            self._judge(reason)

    def _judge(self, reason: Reason) -> None:
        count = self.entries[reason]
        total = self.totals[reason.unit]
        if reason in self._warned or count / max(total, count) <= reason.share:
            return
        self._warned.add(reason)
        if total >= count:
            amount = f'{count:,} of {total:,} {reason.unit}'
        elif count == 1:
            singular = re.sub('(?<=x)es$|s$', '', reason.unit)
            amount = f'1 {singular}'
        else:
            amount = f'{count:,} {reason.unit}'
        finding = f'{reason.fate} {amount} {reason.cause}.'
        if self.subject:
            finding = f'{self.subject}: {finding}'
        else:
            finding = finding[0].upper() + finding[1:]
        sentences = [finding, self._details.get(reason), reason.advice]
        warn(' '.join(sentence for sentence in sentences if sentence))

    def counts(self, unit: str, fate: str) -> dict[str, int]:
        """The entries of one kind by their cause, as plain data for a report."""
        found: Counter[str] = Counter()
        for reason, count in self.entries.items():
            if (reason.unit, reason.fate) == (unit, fate):
                found[reason.cause] += count
        return dict(found)

    def summary(self) -> list[str]:
        """A line for each kind of entry. Clean data gives none."""
        lines = []
        kinds = dict.fromkeys((reason.unit, reason.fate) for reason in self.entries)
        for unit, fate in kinds:
            causes = ', '.join(f'{count:,} {cause}' for cause, count in self.counts(unit, fate).items())
            lines.append(f'{unit.capitalize()} {fate}: {causes}.')
        return lines
