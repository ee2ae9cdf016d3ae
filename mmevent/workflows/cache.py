"""Listing and clearing the cache, which holds decoded event files, the indexes of RAW files and published weights."""

from mmevent.converters.published.listing import list_weights, remove_weights
from mmevent.io.cache import Listing, remove_from_cache
from mmevent.io.cache import list_cache as all_entries


def list_cache(*, stale: bool = False, weights: bool = False) -> list[Listing]:
    """List the files of the cache, as ``mmevent cache`` does.

    Args:
        stale: List only the entries whose source has changed or is gone.
        weights: List only the files of published weights.

    Returns:
        An entry for each file, with its ``path``, its ``size`` in bytes, its ``source``, ``is_stale``, ``is_weights``
        and a ``description``.

    Example:
        >>> megabytes = sum(entry.size for entry in list_cache()) / 1e6
    """
    entries: list[Listing] = []
    if not weights:
        entries += all_entries()
    entries += list_weights()
    if stale:
        return [entry for entry in entries if entry.is_stale]
    return entries


def clear_cache(*, stale: bool = False, weights: bool = False) -> list[Listing]:
    """Delete what the cache holds of recordings, as ``mmevent cache clear`` does. A file that is being written stays.

    Args:
        stale: Delete only the entries whose source has changed or is gone.
        weights: Delete the downloaded and converted weights instead. Files that were put there by hand always stay.

    Returns:
        The entries that were deleted.

    Example:
        >>> removed = clear_cache(stale=True)  # doctest: +SKIP
    """
    if weights:
        return remove_weights(only_stale=stale)
    removed = []
    for entry in list(all_entries()):
        is_chosen = entry.is_stale or not stale
        if is_chosen and remove_from_cache(entry.path):
            removed.append(entry)
    return removed
