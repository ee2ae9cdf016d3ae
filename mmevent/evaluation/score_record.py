"""The record of a score: the scores together with the seed, the config and the versions that gave them.

Programs read a file of ``--metrics`` as a flat mapping of scores, so its record is a second file beside it.
"""

import json
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from mmevent.utils.errors import InputError
from mmevent.utils.format_versions import check_version
from mmevent.utils.outputs import OutputGuard

RECORD_VERSION = 1
RUN_RECORD = 'run_record.json'
"""The record that ``test --out`` puts beside the detections, so that later scores of them know their origin."""
_PACKAGES = (
    *('mmevent', 'torch', 'numpy', 'numba', 'onnxruntime', 'onnxruntime-gpu'),
    *('mmengine', 'mmcv', 'mmcv-lite', 'mmdet'),
)


def record_beside(metrics_file: str | Path) -> Path:
    """Give the path of a score file's record: ``scores_record.json`` for ``scores.json``."""
    path = Path(metrics_file)
    return path.parent / f'{path.stem}_record.json'


def installed_versions() -> dict[str, str]:
    """Give the versions of Python, and of those packages behind a score that are installed."""
    versions = dict(python=platform.python_version())
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _plain(value: Any) -> Any:
    """Stand in for what JSON cannot hold: the NumPy values and tensors of a metric, or an object in a config."""
    if hasattr(value, 'tolist'):
        return value.tolist()
    return str(value)


def _write(path: Path, content: Mapping[str, Any], guard: OutputGuard) -> None:
    guard.write_text(path, json.dumps(content, indent=2, default=_plain) + '\n')


def write_scores(path: Path, scores: Mapping[str, Any], guard: OutputGuard) -> None:
    """Write scores as a flat mapping."""
    _write(path, scores, guard)


def write_record(path: Path, scores: Mapping[str, Any], facts: Mapping[str, Any], guard: OutputGuard) -> None:
    """Write scores with the versions, and with ``facts`` such as the seed and the config."""
    _write(path, dict(version=RECORD_VERSION, scores=scores, versions=installed_versions(), **facts), guard)


def read_record(path: Path) -> dict[str, Any]:
    """Read what ``write_record`` wrote."""
    try:
        record = json.loads(path.read_bytes())
        is_whole = isinstance(record['version'], int) and isinstance(record['scores'], dict)
    except (ValueError, KeyError, TypeError):
        is_whole = False
    if not is_whole:
        raise InputError(f'{path} is damaged, or is no record of scores. Delete it, and test again.')
    check_version(record['version'], RECORD_VERSION, path)
    return record
