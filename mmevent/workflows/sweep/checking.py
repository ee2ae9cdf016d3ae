"""Checking every setting before the first run starts, in a process that keeps off the GPUs."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mmevent.config.source_text import config_text
from mmevent.utils.errors import InputError, warn
from mmevent.utils.outputs import note_input, write_text
from mmevent.workflows.sweep import processes
from mmevent.workflows.sweep.settings import Setting, describe

REPORT_NAME = 'report.json'


def check_settings(settings: Sequence[Setting]) -> list[dict[str, str]]:
    """Build all parts of each setting, and refuse the first that fails.

    Returns:
        For each setting, the digests of its data under 'train', 'val' and 'test'.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, setting in enumerate(settings):
            write_text(folder / f'{number:05}.py', config_text(setting.cfg))
        log = folder / 'check.log'
        process = processes.start(processes.command_for('check', folder), log, gpu='')
        try:
            process.wait()
        finally:
            processes.stop(process)
        if not (folder / REPORT_NAME).exists():
            output = log.read_text(encoding='utf-8', errors='replace')[-1000:]
            raise InputError(f'The check of the settings ended with status {process.returncode}: {output}')
        report = json.loads((folder / REPORT_NAME).read_bytes())
    for message in report['warnings']:
        warn(message)
    if report['error']:
        subject = describe(settings[len(report['data'])].values) or 'The config'
        raise InputError(f'{subject} cannot run, so nothing was started. {report["error"]}')
    for path in report['inputs']:
        note_input(path)
    return report['data']
