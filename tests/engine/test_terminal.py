"""What training prints, when all goes well and when a process is killed."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from mmdet.registry import HOOKS
from mmengine.hooks import Hook

from mmevent import build_model
from tests.helpers import finish, run, start


@pytest.fixture
def train(simulated, tmp_path, mmevent):
    def call(*options, status=0):
        options = (f'data_root={simulated}', 'val_dataloader=None', *options)
        return mmevent('train', 'convlstm_demo', '--work-dir', tmp_path, '--cfg-options', *options, status=status)

    return call


def test_a_short_run_shows_its_loss_and_leaves_the_listings_to_the_log(train, tmp_path):
    printed = train('setup.max_iters=2').out
    (log,) = tmp_path.glob('*/*.log')
    assert len(printed.splitlines()) < 20 and str(log) in printed
    assert [line for line in printed.splitlines() if 'loss: ' in line and '[2/2]' in line]
    for listing in ('System environment', 'train_dataloader = dict(', 'Hooks will be executed', 'torch.Size'):
        assert listing in log.read_text() and listing not in printed


def test_building_a_model_lists_no_parameters(capsys):
    build_model('convlstm_demo')
    assert 'torch.Size' not in capsys.readouterr().out


def test_the_mode_switch_of_yolox_is_refused_at_the_start(train):
    printed = train('default_hooks.switch.type=YOLOXModeSwitchHook', status=1)
    assert 'Take the hook out' in printed.err


@HOOKS.register_module()
class KillWorkerHook(Hook):
    def after_train_iter(self, runner, batch_idx, **_):
        if batch_idx == 0:
            (worker,) = runner.train_dataloader._iterator._workers
            os.kill(worker.pid, signal.SIGKILL)


def test_a_killed_worker_gives_one_line(train):
    options = ['train_dataloader.num_workers=1', 'train_dataloader.persistent_workers=True']
    printed = train(*options, 'default_hooks.kill.type=KillWorkerHook', status=1)
    assert printed.err.startswith('mmevent: error: A worker of the dataloader was killed')


KILLED_WITH_A_BUSY_WORKER = """
import os, signal, sys, time
from mmevent.cli import main
from mmdet.registry import TRANSFORMS

@TRANSFORMS.register_module()
class Stall:
    def __call__(self, clip):
        print('worker', os.getpid(), flush=True)
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(600)

main(['train', 'convlstm_demo', '--cfg-options', 'train_dataloader.num_workers=1', f'data_root={sys.argv[1]}',
      'train_dataloader.dataset.pipeline.0.type=Stall'])
"""


@pytest.mark.skipif(sys.platform != 'linux', reason='it reads /proc')
def test_a_busy_worker_ends_with_its_killed_run(simulated, tmp_path):
    def is_running(pid):
        try:
            return Path(f'/proc/{pid}/stat').read_text().rpartition(') ')[2][0] != 'Z'
        except OSError:
            return False

    process = start([sys.executable, '-c', KILLED_WITH_A_BUSY_WORKER, simulated], cwd=tmp_path)
    try:
        assert process.wait(300) == -signal.SIGKILL
        process.log.seek(0)
        worker = int(process.log.read().rpartition('worker ')[2].split()[0])
        for _ in range(300):
            if is_running(worker):
                time.sleep(0.1)
        assert not is_running(worker)
    finally:
        finish(process, succeeds=False)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason="it reads the settings of GNU's OpenMP")
def test_the_threads_of_the_demo_do_not_spin(tmp_path, monkeypatch):
    monkeypatch.delenv('OMP_WAIT_POLICY', raising=False)
    refused = [sys.executable, '-m', 'mmevent', 'demo', '--cfg-options', 'data_root=mine']
    assert "GOMP_SPINCOUNT = '0'" in run(refused, cwd=tmp_path, succeeds=False, OMP_DISPLAY_ENV='VERBOSE')
