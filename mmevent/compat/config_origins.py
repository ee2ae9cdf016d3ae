"""Which file of a config and its bases wrote each value. MMEngine merges them without keeping that.

Importing this module wraps three private methods of ``Config``. Remove when MMEngine keeps the origin of each value.
"""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config


def leaves(node: Any, path: str = '') -> Iterator[tuple[str, Any]]:
    """The values below ``node``, by path. A list that holds no dict is one value."""
    if isinstance(node, Mapping) and node:
        children = list(node.items())
    elif isinstance(node, list | tuple) and any(isinstance(each, Mapping) for each in node):
        children = list(enumerate(node))
    else:
        yield path, _comparable(node)
        return
    for key, child in children:
        yield from leaves(child, f'{path}.{key}'.removeprefix('.'))


def _comparable(value: Any) -> Any:
    """A copy that later edits do not reach. A class is equal to its lazy stand-in, whose text is its name."""
    if isinstance(value, list | tuple):
        return tuple(_comparable(item) for item in value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, type):
        return value.__name__
    return str(value)


@dataclass(eq=False)
class ConfigFile:
    """One file of a config.

    Attributes:
        bases: The files that it names in ``_base_``.
        assigned: The paths that it assigns to, even if a base has the same value there.
        values: By path, its values and those that it inherits.
        writers: By path, the file that stated the value.
    """

    path: Path
    bases: list['ConfigFile'] = field(default_factory=list)
    assigned: set[str] = field(default_factory=set)
    values: dict[str, Any] = field(default_factory=dict)
    writers: dict[str, 'ConfigFile'] = field(default_factory=dict)

    def ancestors(self) -> Iterator['ConfigFile']:
        """The files that it inherits from, each before its own bases."""
        for base in self.bases:
            yield base
            yield from base.ancestors()

    def inherits_from(self, other: 'ConfigFile') -> bool:
        return other in self.ancestors()


def _words_of(path: Path) -> set[str] | None:
    """The names and texts outside ``setup`` in a file that can copy from its bases. None for any other file."""
    source = path.read_text(encoding='utf-8-sig')
    if not re.search(r'_base_[.\[]|read_base', source):
        return None
    try:
        statements = ast.parse(re.sub(r'\{\{[\'"]?\s*\$.*?\}\}', 'None', source)).body
    except SyntaxError:
        return None
    words: set[str] = set()
    for statement in statements:
        code = ast.unparse(statement)
        if not code.startswith('setup = '):
            words.update(re.findall(r'\w+', code))
    return words


def _is_spelled_out(path: str, value: Any, words: set[str] | None) -> bool:
    """Whether a file with these words states a value itself, and does not only copy it from a base.

    In ``dict(_base_.dataset, split='a')``, the file states the split and only copies the rest.
    """
    keys = [key for key in path.split('.') if not key.isdigit()]
    if words is None or keys[0] == 'setup':
        return True
    if keys[-1] == 'type':
        keys.append(str(value).rpartition('.')[2])
    return words.issuperset(keys)


def _is_copied_into_part(path: str, file: ConfigFile, inherited: dict[str, Any], words: set[str] | None) -> bool:
    """Whether a part of a ``ConcatEventDataset`` only copies this value from the dataset that it replaces.

    The file may well name the key, for another part. So it must name the value too.
    """
    found = re.fullmatch(r'(.+)\.datasets\.\d+(\..+)', path)
    if found is None or words is None or not str(file.values.get(f'{found[1]}.type')).endswith('ConcatEventDataset'):
        return False
    value = file.values[path]
    return inherited.get(found[1] + found[2]) == value and not words.issuperset(re.findall(r'\w+', str(value)))


def _writers_by_content(writers: dict[str, ConfigFile], values: dict[str, Any]) -> dict[tuple[str, Any], ConfigFile]:
    """For each pair of a last key and a value, the file furthest down the inheritance that states it."""
    by_content: dict[tuple[str, Any], ConfigFile] = {}
    for path, writer in writers.items():
        if path in values and not path.endswith('.type'):
            content = (path.rpartition('.')[2], values[path])
            if content not in by_content or writer.inherits_from(by_content[content]):
                by_content[content] = writer
    return by_content


def _find_writers(file: ConfigFile) -> None:
    """Fill in ``file.writers``, once its values and its bases are known."""
    inherited: dict[str, Any] = {}
    for base in file.bases:
        inherited |= base.values
        file.writers |= base.writers
    by_content = _writers_by_content(file.writers, inherited)
    words = _words_of(file.path)
    for path, value in file.values.items():
        is_changed = path not in inherited or inherited[path] != value
        is_own = _is_spelled_out(path, value, words) and not _is_copied_into_part(path, file, inherited, words)
        if (is_changed or path in file.assigned) and is_own:
            file.writers[path] = file
        elif is_changed:  # A copy belongs to the file that stated the original.
            file.writers.pop(path, None)
            original = by_content.get((path.rpartition('.')[2], value))
            if original is not None:
                file.writers[path] = original
    for path in file.assigned:
        if path.endswith('._delete_'):
            file.writers[path] = file


_being_read: ContextVar[ConfigFile | None] = ContextVar('config_file', default=None)


def _noting_files(read: Callable[..., tuple]) -> Callable[..., tuple]:
    """Wrap a method that reads one file, so that it notes the file as a base of the one that asked for it."""

    def read_and_note(filename: str, *args: Any, **kwargs: Any) -> tuple:
        child = _being_read.get()
        if child is None:
            return read(filename, *args, **kwargs)
        file = ConfigFile(Path(filename).expanduser())
        token = _being_read.set(file)
        try:
            result = read(filename, *args, **kwargs)
        finally:
            _being_read.reset(token)
        file.values = dict(leaves(result[0]))
        _find_writers(file)
        child.bases.append(file)
        return result

    return read_and_note


def _noting_assignments(merge: Callable[..., dict]) -> Callable[..., dict]:
    """Wrap the method that merges a file's own values ``a`` into its bases' ``b``, so that it notes their paths."""

    def merge_and_note(a: dict, b: dict, *args: Any, **kwargs: Any) -> dict:
        file = _being_read.get()
        if file is not None:
            file.assigned = {path for path, _ in leaves(a)}
        token = _being_read.set(None)  # The method calls itself for each inner dict, and those calls must note nothing.
        try:
            return merge(a, b, *args, **kwargs)
        finally:
            _being_read.reset(token)

    return merge_and_note


Config._file2dict = staticmethod(_noting_files(Config._file2dict))
Config._parse_lazy_import = staticmethod(_noting_files(Config._parse_lazy_import))
Config._merge_a_into_b = staticmethod(_noting_assignments(Config._merge_a_into_b))


def read_with_origins(path: Path) -> tuple[Config, ConfigFile]:
    """Read a config as ``Config.fromfile`` does, together with the record of where its values come from."""
    caller = ConfigFile(path)
    token = _being_read.set(caller)
    try:
        cfg = Config.fromfile(path)
    finally:
        _being_read.reset(token)
    return cfg, caller.bases[0]
