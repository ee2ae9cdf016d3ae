import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from mmdet.registry import MODELS

from mmevent import Events, EventVideoDataset, open_events, write_boxes, write_dat
from mmevent.config import load_config
from mmevent.labels.boxes import make_boxes

ROOT = Path(__file__).parent.parent
HISTOGRAM = dict(type='StackedHistogram', bins=2, cutoff=10)
PERIOD = 50_000


def random_events(count, size=(40, 30), start=0, stop=1_000_000, seed=0):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(start, stop, count))
    return Events(times, *(rng.integers(limit, size=count) for limit in (*size, 2)))


def as_rows(events):
    return np.stack([events.t, events.x, events.y, events.p], axis=1)


def assert_same_events(actual, expected):
    np.testing.assert_array_equal(as_rows(actual), as_rows(expected))


def write_recording(folder, name, label_times, size=(40, 30), events=None, box=(5, 6, 25, 20), class_id=0):
    if events is None:
        events = random_events(3000, size, 1, max(label_times) + 1)
    write_dat(folder / f'{name}_td.dat', events, size)
    write_boxes(folder / f'{name}_bbox.npy', make_boxes(label_times, [box] * len(label_times), class_id))
    return events


def spoil_the_middle(path):
    """Replace a DAT file by an array with an impossible polarity, which only reading that part shows."""
    rows = as_rows(open_events(path).read())
    rows[len(rows) // 2 + 1, 3] = 7
    np.save(path.with_suffix('.npy'), np.rec.fromarrays(rows.T, names=list('txyp')))
    path.unlink()
    return path.with_suffix('.npy')


def pipeline(*steps, representation=HISTOGRAM, after=(), pack='PackClipInputs'):
    render = dict(type='RenderClip', representation=representation)
    return [dict(type='LoadEventClip'), *steps, render, *after, dict(type=pack)]


def dataset(root, split='', **options):
    return EventVideoDataset(root, split, **{'pipeline': pipeline(), **options})


def collate(items):
    return {key: [item[key] for item in items] for key in items[0]}


def untrained_checkpoint(config, path, options=None):
    torch.manual_seed(0)
    torch.save(dict(state_dict=MODELS.build(load_config(config, options).model).state_dict()), path)
    return path


def free_port():
    with socket.socket() as listener:
        listener.bind(('127.0.0.1', 0))
        return listener.getsockname()[1]


def start(command, cwd=None, on_cpu=False, **env):
    """Start a program in a process group of its own, with this interpreter first on the path.

    Several ranks run ``on_cpu``, since a machine may have fewer GPUs.
    """
    env = dict(env, CUDA_VISIBLE_DEVICES='') if on_cpu else env
    path = f'{Path(sys.executable).parent}{os.pathsep}{os.environ["PATH"]}'
    env = {**os.environ, 'PATH': path, 'PYTHON': sys.executable, 'PORT': free_port(), **env}
    log = tempfile.TemporaryFile('w+')  # noqa: SIM115  A pipe would stay open in the workers of a killed run.
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env={key: str(value) for key, value in env.items()},
        stdout=log,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    process.log = log
    return process


def finish(process, succeeds=True, timeout=300):
    """Its output. A hang fails the test, and leaves no process behind."""
    hangs = False
    try:
        process.wait(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()  # torchrun passes this on to its ranks.
        process.wait(timeout=60)
        hangs = True
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    with process.log as log:
        log.seek(0)
        output = log.read()
    assert not hangs and (process.returncode == 0) == succeeds, output[-6000:]
    return output


def run(command, cwd=None, succeeds=True, **env):
    return finish(start(command, cwd, **env), succeeds)


def torchrun(ranks, script, *args, succeeds=True):
    command = ['-m', 'torch.distributed.run', f'--nproc_per_node={ranks}', f'--master_port={free_port()}']
    return run([sys.executable, *command, '--master_addr=127.0.0.1', script, *args], succeeds=succeeds, on_cpu=True)


def code_blocks(page, language):
    return re.findall(
        rf'^```{language}\n(.*?)^```', (ROOT / page).read_text(encoding='utf-8'), re.DOTALL | re.MULTILINE
    )


def named_examples(page):
    """The Python blocks of a page that begin with a comment that names their file."""
    return {name[1]: block for block in code_blocks(page, 'python') if (name := re.match(r'# (\w+\.py)\n', block))}
