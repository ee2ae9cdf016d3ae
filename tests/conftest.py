import os

# Tests run side by side and start ranks of their own, so each process gets one thread.
os.environ.setdefault('OMP_NUM_THREADS', '1')

import socket
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import init_default_scope

from mmevent.cli import main
from mmevent.simulation.demo_scenes import write_split
from mmevent.workflows.demo import run_demo
from tests.concat_cases import write_wide
from tests.helpers import ROOT
from tests.own_modules import forgetting_imports_from

settings.register_profile(
    'seeded', derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile('seeded')


@pytest.fixture(scope='session', autouse=True)
def _no_real_downloads():
    """Published weights are asked for at a closed port, which this socket keeps from being given to anyone else."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(('127.0.0.1', 0))
        patch.setenv('MMEVENT_WEIGHTS_MIRROR', f'http://127.0.0.1:{closed.getsockname()[1]}')
        patch.setenv('no_proxy', f'127.0.0.1,{os.environ.get("no_proxy", "")}'.rstrip(','))
        yield


@pytest.fixture(autouse=True)
def _own_scope_and_cache(tmp_path_factory, monkeypatch):
    init_default_scope('mmdet')
    for manager in (MMLogger, MessageHub):  # Runs that start in one second would share these.
        manager._instance_dict.clear()
    monkeypatch.setenv('MMEVENT_CACHE', str(tmp_path_factory.mktemp('cache')))


@pytest.fixture(autouse=True)
def _own_modules(tmp_path_factory):
    with forgetting_imports_from(tmp_path_factory.getbasetemp()):
        yield


@pytest.fixture
def mmevent(capsys):
    """Runs a command, and gives what it printed."""

    def call(*arguments, status=0):
        capsys.readouterr()
        result, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert result == status, printed.err
        return printed

    return call


@pytest.fixture(scope='session')
def shared():
    """Real recordings and the peers' own outputs, which may not be redistributed."""
    folder = Path(os.environ.get('MMEVENT_TEST_DATA', ROOT.parent / 'shared')).resolve()
    if not (folder / 'samples').is_dir():
        pytest.skip(f'no real samples in {folder}; set MMEVENT_TEST_DATA')
    return folder


@pytest.fixture(scope='session')
def simulated(tmp_path_factory):
    """A small dataset for the demo's configs."""
    root = tmp_path_factory.mktemp('simulated')
    for split, lengths in dict(train=[30, 17, 24, 9], val=[7, 4], test=[12, 5, 1]).items():
        write_split(root, split, lengths)
    return root


@pytest.fixture(scope='session')
def wide(tmp_path_factory):
    """A second dataset beside ``simulated``, with another sensor."""
    return write_wide(tmp_path_factory.mktemp('wide'))


@pytest.fixture(scope='session')
def trained(tmp_path_factory):
    """The folder of a short run of the demo: a model that detects something, and depends on its memory.

    To keep it from one run of the tests to the next, name a folder in ``MMEVENT_TEST_TRAINED``.
    """
    folder = tmp_path_factory.getbasetemp()
    folder = (folder.parent if 'PYTEST_XDIST_WORKER' in os.environ else folder) / 'trained'
    folder = Path(os.environ.get('MMEVENT_TEST_TRAINED', folder))
    with FileLock(f'{folder}.lock'):
        if not (folder / 'detections.png').exists():
            run_demo(folder, iterations=120, options=dict(log_level='WARNING'))
    return folder
