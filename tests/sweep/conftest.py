import subprocess
from pathlib import Path

import pytest

from mmevent.workflows.sweep import processes
from mmevent.workflows.sweep.trial_build import build_all
from mmevent.workflows.sweep.worker import train_and_test


def do_in_this_process(monkeypatch, *roles):
    """Let the check or the runs happen here, which saves each of them the time to import torch."""
    start_a_process = processes.start

    def start(command, log, gpu=None):
        role, folder, *words = command[3:]
        if role not in roles:
            return start_a_process(command, log, gpu)
        if role == 'check':
            build_all(Path(folder))
        else:
            log.touch()
            train_and_test(Path(folder), [word for word in words if word != '--amp'], '--amp' in words)
        return subprocess.Popen(['true'])

    monkeypatch.setattr(processes, 'start', start)


@pytest.fixture
def in_this_process(monkeypatch):
    do_in_this_process(monkeypatch, 'check', 'run')
