"""Listing and removing the published weights in the cache."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS
from mmevent.converters.published.places import Places
from mmevent.io.cache import Listing
from mmevent.utils.file_locks import trying_lock


class WeightsListing(Listing):
    """One file of published weights. Its ``source`` is None."""

    @property
    def is_weights(self) -> bool:
        return True

    @property
    def description(self) -> str:
        return f'{self.path} ({self._kind})'

    @property
    def _kind(self) -> str:
        if self.path.parent.name != 'fetched':
            if self.path.parent.suffix == '.partial':
                return 'unfinished weights'
            return 'weights put there by hand'
        if self.path.suffix == '.pth':
            return 'converted weights'
        return 'downloaded weights'


def _all_places() -> list[Places]:
    return [Places(weights) for weights in dict.fromkeys(PUBLISHED_WEIGHTS.values())]


def _listings(paths: list[Path], in_use: list[Path]) -> Iterator[WeightsListing]:
    for path in paths:
        with suppress(FileNotFoundError):  # Another process may be at work.
            yield WeightsListing(path, path.stat().st_size, None, path not in in_use)


def _our_files(places: Places) -> Iterator[WeightsListing]:
    """The files that we made. A copy is stale if its source has changed or is gone, or if it is of another version."""
    in_use = places.downloads()
    copies = places.copies()
    if copies:
        found = places.source()
        if found is not None:
            _, md5 = found
            in_use.append(places.copy(md5))
    return _listings([*places.downloads(), *copies, *sorted(places.unfinished.glob('*'))], in_use)


def list_weights() -> Iterator[WeightsListing]:
    """Describe each file of published weights, the user's own included."""
    for places in _all_places():
        by_hand = places.files_by_hand()
        yield from _listings(by_hand, by_hand)
        yield from _our_files(places)


def remove_weights(only_stale: bool) -> list[Listing]:
    """Delete the files that we made, except those of a model that is being fetched. The user's own stay."""
    removed: list[Listing] = []
    for places in _all_places():
        entries = [entry for entry in _our_files(places) if entry.is_stale or not only_stale]
        if not entries:
            continue
        with trying_lock(places.lock) as is_ours:
            if is_ours:
                for entry in entries:
                    entry.path.unlink(missing_ok=True)
                removed += entries
    return removed
