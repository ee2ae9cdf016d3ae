"""The learning curves in a work dir."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

Curves = dict[str, list[tuple[float, float]]]
"""The (step, value) points of each logged quantity."""


def log_files(work_dir: Path) -> list[Path]:
    """Find MMEngine's logs of scalars, up to two folders below ``work_dir``, oldest first."""
    paths: list[Path] = []
    for above in ('', '*/', '*/*/'):
        paths.extend(work_dir.glob(f'{above}vis_data/scalars.json'))
    return sorted(paths)


def read_curves(work_dir: Path) -> Curves:
    """Read the loss, the learning rate and the validation mAP. A later run replaces the steps that it repeats."""
    points: dict[str, dict[float, float]] = defaultdict(dict)
    for path in log_files(work_dir):
        entries = _read_entries(path)
        for name in ('loss', 'lr', 'event/mAP'):
            new = {entry['step']: entry[name] for entry in entries if name in entry}
            if new:
                first = min(new)
                earlier = {step: value for step, value in points[name].items() if step < first}
                points[name] = earlier | new
    return {name: sorted(values.items()) for name, values in points.items()}


def _read_entries(path: Path) -> list[dict[str, float]]:
    entries = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # A run that is killed can leave half a line.
            entry = json.loads(line)
            if isinstance(entry, dict) and 'step' in entry:
                entries.append(entry)
    return entries
