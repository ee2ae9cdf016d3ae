"""The learning curves in a work dir."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

Curves = dict[str, list[tuple[float, float]]]


def log_files(work_dir: Path) -> list[Path]:
    return sorted(path for pattern in ('', '*/', '*/*/') for path in work_dir.glob(f'{pattern}vis_data/scalars.json'))


def read_curves(work_dir: Path) -> Curves:
    """(step, value) for the loss, the learning rate and the validation mAP. A later run replaces what it repeats."""
    points: dict[str, dict[float, float]] = defaultdict(dict)
    for path in log_files(work_dir):
        entries = []
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # A run that is killed can leave half a line.
                entries.append(json.loads(line))
        for name in ('loss', 'lr', 'event/mAP'):
            new = {
                entry['step']: entry[name]
                for entry in entries
                if isinstance(entry, dict) and {name, 'step'} <= entry.keys()
            }
            if new:
                first = min(new)
                points[name] = {step: value for step, value in points[name].items() if step < first} | new
    return {name: sorted(values.items()) for name, values in points.items() if values}
