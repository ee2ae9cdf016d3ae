"""Listing and clearing the cache, which holds decoded event files and the indexes of RAW files."""

from mmevent.io.cache import Listing, remove_from_cache
from mmevent.io.cache import list_cache as all_entries


def list_cache(*, stale: bool = False) -> list[Listing]:
    """List the files of the cache, as ``mmevent cache`` does.

    Args:
        stale: List only the entries whose source has changed or is gone.

    Returns:
        An entry for each file, with its ``path``, its ``size`` in bytes, its ``source`` and ``is_stale``.

    Example:
        >>> megabytes = sum(entry.size for entry in list_cache()) / 1e6
    """
    entries = list(all_entries())
    if stale:
        return [entry for entry in entries if entry.is_stale]
    return entries


def clear_cache(*, stale: bool = False) -> list[Listing]:
    """Delete the files of the cache, as ``mmevent cache clear`` does. One that is being written stays.

    Args:
        stale: Delete only the entries whose source has changed or is gone.

    Returns:
        The entries that were deleted.

    Example:
        >>> removed = clear_cache(stale=True)  # doctest: +SKIP
    """
    removed = []
    for entry in list_cache(stale=stale):
        if remove_from_cache(entry.path):
            removed.append(entry)
    return removed
