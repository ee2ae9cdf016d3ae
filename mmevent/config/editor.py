"""Writing the values of a ``setup`` into a config, around those that a file further down states itself."""

from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from mmevent.compat.config_origins import ConfigFile, leaves
from mmevent.utils.errors import warn


def _is_within(path: str, place: str) -> bool:
    return path == place or path.startswith(f'{place}.')


class SetupEditor:
    """Changes a config on behalf of one key of ``setup`` at a time.

    Args:
        cfg: The config to change.
        setup: The settings that are applied.
        file: Where the values of both come from. Without it, the setup replaces every value.
    """

    def __init__(self, cfg: Config, setup: Mapping[str, Any], file: ConfigFile | None = None) -> None:
        self.cfg = cfg
        self._file = file
        self._writers: dict[str, ConfigFile] = {}  # By path, the file that states the value.
        self._key = ''  # The key of the setup that is being applied.
        self._author: ConfigFile | None = None  # The file that states that key.
        self._replaced: dict[ConfigFile, dict[str, str]] = {}  # For each file, its replaced paths, with the keys.
        if file is not None and setup:
            # A script may have changed a value since the file was read.
            values = dict(leaves({**cfg, 'setup': setup}))
            for path, writer in file.writers.items():
                if values.get(path) == file.values.get(path):
                    self._writers[path] = writer

    def _last_writer(self, place: str) -> ConfigFile | None:
        """Of the files that state a value at ``place`` or below it, the one furthest down the inheritance."""
        last = None
        for path, writer in self._writers.items():
            if _is_within(path, place) and (last is None or writer.inherits_from(last)):
                last = writer
        return last

    def act_for(self, key: str) -> None:
        """Make the edits that follow on behalf of this key of the setup, which may be dotted."""
        self._key = key
        self._author = self._last_writer(f'setup.{key}')

    def is_overridden(self, place: str) -> bool:
        """Whether a file that inherits the current key states a value at ``place``, or below it."""
        writer = self._last_writer(place)
        return self._author is not None and writer is not None and writer.inherits_from(self._author)

    def inherited_value(self, ending: str) -> Any:
        """The first setting whose path ends so, as it was before any file overrode the current key."""
        if self._file is None or self._author is None:
            return None
        for file in self._file.ancestors():
            if file.inherits_from(self._author):
                continue
            for path, value in file.values.items():
                if path.endswith(ending) and not path.startswith('setup.'):
                    return value
        return None

    def put(self, path: str, part: Any, key: str, value: Any) -> None:
        """Set ``part[key]``, where ``path`` leads to ``part``. What an inheriting file states there stays."""
        place = f'{path}.{key}'.removeprefix('.')
        old = part.get(key)
        if self.is_overridden(place):
            if not isinstance(old, Mapping) or self.is_overridden(f'{place}._delete_'):
                return
            value = self._with_overrides(place, old, value)
        new_leaves = dict(leaves(value, place))
        for leaf, before in leaves(old, place):
            if leaf not in new_leaves or new_leaves[leaf] != before:
                self.note_replaced(leaf, place)
        part[key] = value

    def _with_overrides(self, place: str, old: Mapping[str, Any], value: Any) -> dict[str, Any]:
        """The setup's value for a dict, with the entries that an inheriting file has put into that dict."""
        overrides = {name: entry for name, entry in old.items() if self.is_overridden(f'{place}.{name}')}
        if isinstance(value, Mapping):
            return {**value, **overrides}
        return overrides

    def note_replaced(self, leaf: str, place: str) -> None:
        """Remember ``place`` for the warning, if the file with the current key also states ``leaf``."""
        if self._author is not None and self._writers.get(leaf) is self._author:
            self._replaced.setdefault(self._author, {})[place] = self._key

    def warn_of_replaced(self) -> None:
        """Give one line for each file whose setup has replaced some of its own values."""
        for file, replaced in self._replaced.items():
            keys = ', '.join(f'setup.{key}' for key in dict.fromkeys(replaced.values()))
            places = ', '.join(list(replaced)[:3])
            if len(replaced) > 3:
                places += f' and {len(replaced) - 3} more'
            warn(
                f'In {file.path}, the setup ({keys}) replaces what the same file sets in {places}. To keep such a '
                'value, set it in a file that inherits from this one, or take that key out of the setup.'
            )
