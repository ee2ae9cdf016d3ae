"""The one place that decides whether a checkpoint is a file, or the name of published weights."""

import re
from pathlib import Path

from mmevent.converters.published.catalogue import PUBLISHED_WEIGHTS
from mmevent.converters.published.fetching import fetch_converted
from mmevent.utils.errors import MissingInputError, nearest_name


def _is_bare_name(checkpoint: object) -> bool:
    """Whether this is one word of text that names no file. A folder, such as one of results, does not count."""
    if not isinstance(checkpoint, str) or not re.fullmatch(r'\w+', checkpoint):
        return False
    path = Path(checkpoint)
    return path.is_dir() or not (path.exists() or path.is_symlink())


def names_published_weights(checkpoint: object) -> bool:
    """Whether ``resolve_checkpoint`` takes this for the name of published weights. Nothing is fetched."""
    return _is_bare_name(checkpoint) and checkpoint in PUBLISHED_WEIGHTS


def resolve_checkpoint(checkpoint: str | Path) -> str | Path:
    """Give the file for the name of published weights, which are downloaded, checked and converted on first use.

    Every function that takes a checkpoint does this by itself.

    Args:
        checkpoint: A name such as 'rvt_tiny_gen1'. Anything else is given back as it is. So is a ``Path``, and a name
            that a file in the current folder has.

    Returns:
        The converted checkpoint in the cache, or the argument.

    Example:
        >>> path = resolve_checkpoint('rvt_tiny_gen1')  # doctest: +SKIP
    """
    if not _is_bare_name(checkpoint):
        return checkpoint
    name = str(checkpoint)
    if name in PUBLISHED_WEIGHTS:
        return fetch_converted(PUBLISHED_WEIGHTS[name])
    raise MissingInputError(
        f'The checkpoint {name} does not exist, and no published weights have that name. {_hint(name)}'
    )


def _hint(name: str) -> str:
    from mmevent.config import shipped_configs

    if name in shipped_configs():
        return 'It is a config that comes without weights. Train it, or choose from `mmevent config --weights`.'
    nearest = nearest_name(name, PUBLISHED_WEIGHTS, cutoff=0.8)
    if nearest is not None:
        return f'Did you mean {nearest}?'
    return 'Check the path, or the names in `mmevent config --weights`.'
