"""Runs ``hub_cases.py`` in a process that has the extra "teachers", which the other tests must not pay for."""

import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT

EXTRA = ROOT / '.venv-teachers'


@pytest.mark.slow
def test_the_cases_with_the_extra():
    if not (EXTRA / 'transformers').is_dir():
        reason = f'{EXTRA} is absent; `make test-slow` installs it'
        if os.environ.get('MMEVENT_EXPECT_TEACHERS'):
            pytest.fail(reason)
        pytest.skip(reason)
    environment = {key: value for key, value in os.environ.items() if not key.startswith('PYTEST_')}
    environment['PYTHONPATH'] = os.pathsep.join([str(ROOT), str(EXTRA)])
    command = [sys.executable, '-m', 'pytest', '-q', '-p', 'no:cacheprovider', 'tests/auto_label/hub_cases.py']
    finished = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stdout[-6000:] + finished.stderr[-2000:]
