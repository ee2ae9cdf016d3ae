"""``sweep.json``: the rows and seeds that the tables show, and the folder of each run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from mmevent.config.source_text import config_text
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import reading_earlier_results
from mmevent.workflows.sweep.identity import (
    WeightFiles,
    digest_of,
    result_settings,
    training_settings,
    validation_steers_training,
)
from mmevent.workflows.sweep.run_folder import RUNS
from mmevent.workflows.sweep.settings import Setting

PLAN_NAME = 'sweep.json'
PLAN_VERSION = 1


@dataclass(frozen=True)
class Plan:
    """What one call of a sweep asks for.

    Attributes:
        seeds: In rising order.
        values: For each row, the value of each varied key.
        tests: For each row and each seed, the folder of the test below the sweep's. Its parent is the training's.
        columns: The scores that the Markdown and LaTeX tables show. None stands for all.
    """

    seeds: list[int]
    values: list[dict[str, Any]]
    tests: list[list[str]]
    columns: list[str] | None

    def as_json(self) -> str:
        values = [{key: _as_shown(value) for key, value in row.items()} for row in self.values]
        content = dict(version=PLAN_VERSION, seeds=self.seeds, values=values, tests=self.tests, columns=self.columns)
        return json.dumps(content, indent=2) + '\n'


def _as_shown(value: Any) -> Any:
    """Give what JSON can hold, and what a table shows just as it shows the value. JSON would make a tuple a list."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(str(value))  # NumPy's float32 would otherwise gain digits.
    return str(value)


@reading_earlier_results()
def read_plan(out: Path) -> Plan:
    content = json.loads((out / PLAN_NAME).read_bytes())
    check_version(content.pop('version'), PLAN_VERSION, out / PLAN_NAME)
    return Plan(**content)


def name_tests(
    settings: Sequence[Setting], data: Sequence[dict[str, str]], seeds: Sequence[int], amp: bool
) -> list[list[str]]:
    """Give ``Plan.tests``. Rows that train alike get the same folder for each seed, with a test in it for each."""
    weights = WeightFiles()
    tests = []
    for setting, digests in zip(settings, data, strict=True):
        seen_in_training = [digests['train']]
        if validation_steers_training(setting.cfg):
            seen_in_training.append(digests['val'])
        training = digest_of(training_settings(setting.cfg), seen_in_training, weights.of(setting.cfg), bool(amp))
        test = digest_of(result_settings(setting.cfg), digests['test'])
        tests.append([f'{RUNS}/{training}_seed_{seed}/test_{test}' for seed in seeds])
    return tests


def config_of_run(setting: Setting, seed: int) -> str:
    """Give the source of a run's config."""
    cfg = setting.cfg.copy()
    cfg.randomness = dict(cfg.randomness, seed=seed)
    return config_text(cfg)
