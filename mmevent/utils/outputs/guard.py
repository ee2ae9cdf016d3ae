"""The one place that decides whether a command may write to a path.

Each output folder has a hidden list, with a line of JSON for every file that mmevent wrote there. A file counts as
ours only while its content is still what the list says, so results that a user has corrected are safe too. It is
replaced only by the command that wrote it, so that detections never replace the demo's labels, or scores a model.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mmevent.utils.errors import InputError
from mmevent.utils.outputs.atomic import atomic_path, naming_output, remove_abandoned_partials
from mmevent.utils.outputs.inputs import identity_of, objection_to_replacing, reading_earlier_results
from mmevent.utils.outputs.unlisted_results import UnlistedResults

WRITTEN_LIST_NAME = '.mmevent-written'
WRITTEN_LIST_VERSION = 1


def digest_of_file(path: Path) -> str:
    """Give the SHA-256 of a file's content."""
    digest = hashlib.sha256()
    with path.open('rb') as file:
        for block in iter(lambda: file.read(2**20), b''):
            digest.update(block)
    return digest.hexdigest()


@reading_earlier_results()
def _digest(path: Path) -> str:
    return digest_of_file(path)


class OutputGuard:
    """Keeps one command from writing over its inputs, or over files that mmevent did not write.

    Args:
        command: Its name, such as 'infer'.
        inputs: Files that a program read before it called the command. What the command opens is known without this.
        overwrite: Replace any other file.
    """

    def __init__(self, command: str, inputs: Iterable[str | Path | None] = (), overwrite: bool = False) -> None:
        self.command = command
        self.overwrite = overwrite
        self._inputs: dict[tuple[int, int], Path] = {}
        self._written_lists: dict[Path, dict[str, dict[str, str]]] = {}
        self._unlisted = UnlistedResults(command)
        self.add_inputs(inputs)

    def add_inputs(self, inputs: Iterable[str | Path | None]) -> None:
        """Protect these files too. Empty names and files that do not exist are passed over."""
        for name in inputs:
            if not name:
                continue
            path = Path(name).expanduser()
            identity = identity_of(path)
            if identity is not None:
                self._inputs[identity] = path

    def objection_as_input(self, path: Path) -> str | None:
        """Why ``path`` must not be written even with ``overwrite``, or None if it is no input."""
        identity = identity_of(path)
        if identity in self._inputs:
            return f'Writing to {path} would overwrite the input {self._inputs[identity]}. Choose another place.'
        return objection_to_replacing(path)

    def objection(self, path: Path) -> str | None:
        """Why ``path`` must not be written, or None if it may."""
        digests = self._written_list(path.parent).get(path.name)
        if identity_of(path) is None:
            return None
        objection = self.objection_as_input(path)
        if objection is not None:
            return objection
        if path.is_dir():
            return f'{path} is a folder. Give the name of a file.'
        if not path.is_file():
            return f'{path} is a device or a pipe. Give the name of a file.'
        if self.overwrite or not path.stat().st_size:
            return None
        if self._is_own(path):
            return None
        cause = self._why_not_own(path, digests)
        if path.stem.endswith(('_bbox', '_gt')):
            cause += ', so it may be labels'
        return f'{path} {cause}. Choose another place, or pass --overwrite to replace it.'

    def _why_not_own(self, path: Path, digests: dict[str, str] | None) -> str:
        if not digests:
            return f'was not written by mmevent {self.command}'
        author = digests.get(_digest(path))
        if author:
            return f'is a result of mmevent {author}'
        return 'has been changed since mmevent wrote it'

    @reading_earlier_results()
    def _is_own(self, path: Path) -> bool:
        """Whether this command wrote the file, and nobody has changed it since."""
        digests = self._written_list(path.parent).get(path.name)
        if digests:
            return digests.get(_digest(path)) == self.command
        return path in self._unlisted

    def remove_outdated(self, paths: Iterable[Path]) -> list[Path]:
        """Delete this command's own earlier results among ``paths``, and give the others. ``overwrite`` is not used."""
        left = []
        for path in paths:
            if self.objection(path) is None and self._is_own(path):
                path.unlink()
            else:
                left.append(path)
        return left

    def remove_emptied_folder(self, folder: Path) -> None:
        """Delete a folder of results, if nothing but its hidden list is left in it."""
        if folder.is_symlink() or not folder.is_dir():
            return
        if [path.name for path in folder.iterdir()] == [WRITTEN_LIST_NAME]:
            (folder / WRITTEN_LIST_NAME).unlink()
            folder.rmdir()
            self._written_lists.pop(folder, None)

    def check(self, *paths: Path) -> None:
        """Refuse paths that must not be written, before any work is spent on them."""
        counts = Counter(map(os.path.abspath, paths))
        if len(counts) < len(paths):
            twice, _ = counts.most_common(1)[0]
            raise InputError(f'Two results would both be written to {twice}. Choose another place for one.')
        for path in paths:
            objection = self.objection(path)
            if objection is not None:
                raise InputError(objection)

    @contextmanager
    def writing(self, *paths: Path) -> Iterator[None]:
        """Check ``paths``, and enter those that the block writes in their folders' lists."""
        self.check(*paths)
        before = [identity_of(path) for path in paths]
        try:
            yield
        finally:
            for path, identity in zip(paths, before):
                if identity_of(path) not in (None, identity):
                    self._enter(path, _digest(path))

    def write_text(self, path: Path, text: str) -> None:
        """Check ``path`` and write it. It enters the list first, so a kill never leaves a result that looks foreign."""
        self.check(path)
        content = text.encode(errors='backslashreplace')
        with atomic_path(path) as partial:
            partial.write_bytes(content)
            self._enter(path, hashlib.sha256(content).hexdigest())

    def _written_list(self, folder: Path) -> dict[str, dict[str, str]]:
        """Read a folder's list. For each file name, it maps the digest of a content to the command that wrote it."""
        if folder not in self._written_lists:
            remove_abandoned_partials(folder)
            digests = self._written_lists.setdefault(folder, defaultdict(dict))
            with suppress(OSError):
                for line in (folder / WRITTEN_LIST_NAME).read_bytes().splitlines():
                    with suppress(ValueError, KeyError, TypeError):  # A full disk can cut a line short.
                        entry = json.loads(line)
                        digests[entry['name']][entry['sha256']] = entry['command']
        return self._written_lists[folder]

    def _enter(self, path: Path, digest: str) -> None:
        digests = self._written_list(path.parent)[path.name]
        if digests.get(digest) != self.command:
            digests[digest] = self.command
            list_path = path.with_name(WRITTEN_LIST_NAME)
            # Appending lets several commands share a folder.
            with naming_output(list_path), list_path.open('a', encoding='utf-8') as file:
                entry = dict(version=WRITTEN_LIST_VERSION, name=path.name, command=self.command, sha256=digest)
                file.write(f'\n{json.dumps(entry)}')
