"""The commands that take the results of ``mmevent labels auto``, spelled out for pasting."""

import shlex
from pathlib import Path

from mmevent.workflows.auto_label.sources import SourceOptions, is_plain, root_of


def _command(*words: object) -> str:
    return '  mmevent ' + shlex.join(str(word) for word in words)


def _flags(**values: object) -> list[object]:
    words: list[object] = []
    for name, value in values.items():
        if value is not None:
            words += ['--' + name.replace('_', '-'), value]
    return words


def next_steps(
    given: Path, sources: dict[str, Path], out: Path, options: SourceOptions, label_time_unit: str | None
) -> list[str]:
    """Give the lines that say what to run next on the path that was ``given``."""
    name, first = next(iter(sources.items()))
    if is_plain(first):
        labels = out
        if first == given:
            labels = out / f'{name}_bbox.npy'
        flags = _flags(fps=options.fps, time_unit=options.time_unit)
        return [
            'To turn it into events:',
            _command('simulate', given, '--labels', labels, *flags, '--out', 'simulated'),
        ]
    folder = root_of(given, sources)
    size = None
    if options.sensor_size is not None:
        size = '{}x{}'.format(*options.sensor_size)
    flags = _flags(
        sensor_size=size, time_unit=options.time_unit, camera=options.camera, label_time_unit=label_time_unit
    )
    if folder.resolve() != out.resolve():
        flags += ['--label-root', out]
    return [
        'To look at the labels, and to write a config that trains on them:',
        _command('browse', given, *flags, '--out', 'sheets'),
        _command('init', folder, *flags, '--from', 'convlstm_demo', '--out', 'mine.py'),
    ]
