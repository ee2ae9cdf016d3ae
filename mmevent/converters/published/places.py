"""Where published weights lie in the cache.

``weights/<name>/`` is the user's, and is only ever read. ``weights/fetched/`` holds what we download and convert. Each
file there has its source's MD5 in its name, so a changed or damaged source never passes for the earlier one.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from mmevent.converters.published.catalogue import PublishedWeights
from mmevent.io.cache import cache_folder

COPY_VERSION = 1
"""Raise it when a converter, or the config of a published model, gives another result. Copies are then made again."""
_ANY_MD5 = '[0-9a-f]' * 32


def md5_of(files: Iterable[Path]) -> str:
    """The MD5 of the files' contents, one after another."""
    digest = hashlib.md5(usedforsecurity=False)
    for path in files:
        with path.open('rb') as file:
            for piece in iter(partial(file.read, 2**20), b''):
                digest.update(piece)
    return digest.hexdigest()


class Places:
    """The paths of one model's weights.

    Attributes:
        by_hand: The file, or for an archive the folder, that a user may fill.
        fetched: The folder of our downloads and converted copies.
        lock: Whoever writes or deletes this model's files holds it.
        unfinished: The folder in which the holder of the lock works.
    """

    def __init__(self, weights: PublishedWeights) -> None:
        self._name = weights.name
        self._is_archive = weights.archive is not None
        self.own_folder = cache_folder() / 'weights' / weights.name
        self.by_hand = self.own_folder
        if not self._is_archive:
            self.by_hand = self.own_folder / weights.file_name
        self.fetched = cache_folder() / 'weights' / 'fetched'
        self.lock = self.fetched / f'{weights.name}.lock'
        self.unfinished = self.fetched / f'{weights.name}.partial'

    def download(self, md5: str) -> Path:
        return self.fetched / f'{self._name}.{md5}.ckpt'

    def copy(self, md5: str) -> Path:
        """The converted copy of the source with this MD5."""
        return self.fetched / f'{self._name}.{md5}.v{COPY_VERSION}.pth'

    def downloads(self) -> list[Path]:
        return sorted(self.fetched.glob(f'{self._name}.{_ANY_MD5}.ckpt'))

    def copies(self) -> list[Path]:
        """The converted copies of every source and version."""
        return sorted(self.fetched.glob(f'{self._name}.{_ANY_MD5}.v*.pth'))

    def files_by_hand(self) -> list[Path]:
        """The user's files that a conversion may read. An archive may unpack into a folder of its own."""
        candidates = [self.by_hand]
        if self._is_archive:
            candidates = []
            for pattern in ('config.json', 'net_*.pth', '*/config.json', '*/net_*.pth'):
                candidates += sorted(self.by_hand.glob(pattern))
        return [path for path in candidates if path.is_file()]

    def source(self) -> tuple[Path, str] | None:
        """The authors' weights and their MD5, if they are here. The user's come before a download."""
        files = self.files_by_hand()
        if files:
            return self.by_hand, md5_of(files)
        for path in self.downloads():
            with suppress(FileNotFoundError):  # Another process may be clearing the cache.
                md5 = md5_of([path])
                if path == self.download(md5):
                    return path, md5
        return None
