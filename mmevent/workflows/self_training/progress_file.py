"""``self_training.json``: what a work dir's rounds were made from, and the results of those that are done."""

import json
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmevent.config.tree import LOADING_SPEED_KEYS, effective_settings
from mmevent.engine.work_dir import LAST_NAME
from mmevent.utils.errors import InputError
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import OutputGuard, reading_earlier_results, write_json
from mmevent.utils.outputs.guard import digest_of_file

FILE_NAME = 'self_training.json'
FORMAT_VERSION = 1
LABELS_KEY = 'the training recordings and their labels'
WEIGHTS_KEY = 'the weights in load_from'
# A setting that has one of these in its path may change between two starts.
_WITHOUT_EFFECT = frozenset(
    (
        *('work_dir', 'launcher', 'resume', 'env_cfg', 'log_level', 'log_processor', 'logger', 'visualizer'),
        *('data_root', 'label_root', 'experiment_name', 'test_evaluator', 'tta'),
        *LOADING_SPEED_KEYS,
    )
)


def deciding_settings(cfg: Config) -> dict[str, Any]:
    """Give the plain values of a config that decide the result, by their dotted keys."""
    settings = {}
    for path, value in effective_settings(cfg.to_dict()).items():
        if isinstance(value, str | int | float) and _WITHOUT_EFFECT.isdisjoint(path.split('.')):
            settings[path] = value
    weights = Path(cfg.get('load_from') or '').expanduser()
    if weights.is_file():
        settings[WEIGHTS_KEY] = digest_of_file(weights)
    return settings


def _refuse_foreign_rounds(work_dir: Path, guard: OutputGuard) -> None:
    """Refuse files that would pass for finished stages, though no record says what they were made from."""
    for path in sorted(work_dir.glob('round_*/**/*')):
        if path.is_file():
            objection = f'{path} is not from this command, or {FILE_NAME} is gone. Choose another --work-dir.'
            raise InputError(guard.objection_as_input(path) or objection)


class ProgressFile:
    """The record of one work dir. All ranks read it, and the first one saves it.

    Attributes:
        rounds: For each round by its number as text, its 'labels' and its 'scores', as far as they are done.
            'scored_on' is the digest of the validation set that gave those scores.
    """

    def __init__(self, work_dir: Path, settings: dict[str, Any], guard: OutputGuard) -> None:
        self.path = work_dir / FILE_NAME
        self.settings = settings
        self.rounds: dict[str, dict[str, Any]] = {}
        objection = guard.objection_as_input(self.path)
        if objection is not None:
            raise InputError(objection)
        earlier = self._read()
        if earlier is None:
            guard.check(self.path)
            _refuse_foreign_rounds(work_dir, guard)
        elif earlier['settings'] == settings:
            self.rounds = earlier['rounds']
        elif earlier['rounds'] or (work_dir / 'round_0' / LAST_NAME).exists():
            keys = {**earlier['settings'], **settings}
            changed = [key for key in keys if earlier['settings'].get(key) != settings.get(key)]
            raise InputError(
                f'{work_dir} has rounds of another run, which differs in {", ".join(changed[:3])}. Undo the change to '
                'go on with that run, or choose another --work-dir.'
            )

    @reading_earlier_results()
    def _read(self) -> dict[str, Any] | None:
        try:
            content = json.loads(self.path.read_bytes())
            earlier = dict(settings=dict(content['settings']), rounds=dict(content['rounds']))
            version = content['version']
        except (OSError, ValueError, KeyError, TypeError):
            return None
        check_version(version, FORMAT_VERSION, self.path)
        return earlier

    def of_round(self, number: int) -> dict[str, Any]:
        """Give the entries of a round, to read or to add to."""
        return self.rounds.setdefault(str(number), {})

    def save(self) -> None:
        rounds = {number: entries for number, entries in self.rounds.items() if entries}
        write_json(self.path, dict(version=FORMAT_VERSION, rounds=rounds, settings=self.settings))
