"""Which process gets which GPU, with a small program in the place of a training."""

import json
import subprocess
import sys

import pytest
import torch

from mmevent.workflows.sweep.processes import _LOCK_NAME
from mmevent.workflows.sweep.run_folder import outcome_of
from mmevent.workflows.sweep.scheduling import Job, run_jobs, visible_gpus

# It holds a file for its GPU, and fails if another process has that at the same time.
PROGRAM = """
import json, os, pathlib, sys, time
test = pathlib.Path(sys.argv[1])
if 'dies' in test.parent.name:
    os.kill(os.getpid(), 9)
seen = {name: os.environ[name] for name in ('CUDA_VISIBLE_DEVICES', 'OMP_NUM_THREADS', 'MKL_NUM_THREADS')}
held = test.parent.with_name(seen['CUDA_VISIBLE_DEVICES'])
held.mkdir()
time.sleep(0.1 if 'quick' in test.parent.name else 1)
held.rmdir()
(test / 'scores.json').write_text(json.dumps(dict(version=1, scores=dict(a=1), seen=seen)))
"""


class SmallJob(Job):
    def command(self, role):
        return [sys.executable, '-S', '-c', PROGRAM, str(self.folder / 'test')]


def test_no_gpu_has_two_runs_at_once_and_a_killed_run_is_failed(tmp_path, monkeypatch):
    monkeypatch.delenv('OMP_NUM_THREADS')
    monkeypatch.delenv('MKL_NUM_THREADS', raising=False)
    jobs = [SmallJob(tmp_path / name, ('test',), False) for name in ('long', 'quick', 'dies', 'quick2', 'quick3')]
    for job in jobs:
        (job.folder / 'test').mkdir(parents=True)
    events = []
    run_jobs(jobs, 2, ['GPU-a', '5'], lambda job, gpu: events.append(gpu), lambda job: events.append('end'))
    assert events[:2] == ['GPU-a', '5'] and events.count('end') == 5
    outcomes = [outcome_of(job.folder / 'test') for job in jobs]
    assert [outcome.status for outcome in outcomes] == ['done', 'done', 'failed', 'done', 'done']
    assert 'killed by signal 9' in outcomes[2].reason
    seen = json.loads((tmp_path / 'quick/test/scores.json').read_text())['seen']
    assert seen == dict(CUDA_VISIBLE_DEVICES='5', OMP_NUM_THREADS='1', MKL_NUM_THREADS='1')


# It stands for the run of another sweep, which has its scores once its input is closed.
OTHER_SWEEP = """
import fcntl, pathlib, sys
lock = open(sys.argv[1], 'ab')
fcntl.lockf(lock, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
pathlib.Path(sys.argv[2]).write_text('{"version": 1, "scores": {"a": 1}}')
"""


def test_a_run_that_another_sweep_has_is_waited_for_and_not_done_twice(tmp_path):
    taken, free = jobs = [SmallJob(tmp_path / name, ('test',), False) for name in ('quick', 'quick2')]
    for job in jobs:
        (job.folder / 'test').mkdir(parents=True)
    command = [sys.executable, '-S', '-c', OTHER_SWEEP, taken.folder / _LOCK_NAME, taken.folder / 'test/scores.json']
    started = []
    ended = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()

        def on_end(job):
            ended.append((job, job.open_tests()))
            other.stdin.close()

        run_jobs(jobs, 2, ['0', '1'], lambda job, gpu: started.append(job), on_end)
    assert started == [free] and ended == [(free, []), (taken, [])]


@pytest.mark.parametrize(
    ('listed', 'count', 'expected'),
    [(None, 2, ['0', '1']), ('3, 1', 2, ['3', '1']), ('GPU-a,9,0', 1, ['GPU-a']), ('', 0, []), ('-1', 0, [])],
)
def test_only_visible_gpus_are_used(monkeypatch, listed, count, expected):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: count)
    monkeypatch.delenv('CUDA_VISIBLE_DEVICES', raising=False)
    if listed is not None:
        monkeypatch.setenv('CUDA_VISIBLE_DEVICES', listed)
    assert visible_gpus() == expected
