import subprocess
from pathlib import Path

import pytest

from mmevent.workflows.sweep import processes
from mmevent.workflows.sweep.trial_build import build_all
from mmevent.workflows.sweep.worker import train_and_test


@pytest.fixture
def in_this_process(monkeypatch):
    """Lets the check and the runs happen here, which saves each of them the time to import torch."""

    def start(command, log, gpu=None):
        role, folder, *words = command[3:]
        if role == 'check':
            build_all(Path(folder))
        else:
            log.touch()
            train_and_test(Path(folder), [word for word in words if word != '--amp'], '--amp' in words)
        return subprocess.Popen(['true'])

    monkeypatch.setattr(processes, 'start', start)
