"""This checkout against a release from git history, in CPU time. Each has a process, and they take turns."""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import describe_machine, print_table, street_events, write_tiled
from loader import CLIP, our_loader
from mmdet.registry import DATASETS
from scale import write_many

from mmevent.config import load_config

ROOT = Path(__file__).parents[2]
ROUNDS = {
    'GEN1, raw file to a dense batch': 60,
    'GEN1, raw file to a compact batch': 60,
    'Open 2,500 recordings, gen1': 3,
    'Open 2,500 recordings, 1mpx': 3,
}


def jobs(data: Path) -> dict[str, Callable[[], object]]:
    loaders = (our_loader('gen1', data / 'one', render_on_device=on_device) for on_device in (False, True))
    datasets = (load_config(name, dict(data_root=data / name)).train_dataloader.dataset for name in ('gen1', '1mpx'))
    return dict(
        zip(ROUNDS, [*(partial(next, each) for each in loaders), *(partial(DATASETS.build, d) for d in datasets)])
    )


def serve(data: Path) -> None:
    """For each name that comes in, run that job and answer with its seconds."""
    answers = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        by_name = jobs(data)
        for name in sys.stdin:
            start = time.process_time()
            by_name[name.strip()]()
            print(time.process_time() - start, file=answers, flush=True)


def compare(release: str, folder: Path) -> None:
    tile = street_events()
    write_tiled(folder / 'one', tile, 16 * CLIP)
    for name in ('gen1', '1mpx'):
        write_many(folder, name, tile)
    subprocess.run(['git', 'archive', '--output', folder / 'release.tar', release], cwd=ROOT, check=True)
    subprocess.run(['tar', 'xf', 'release.tar'], cwd=folder, check=True)
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, bufsize=1)
    command = [sys.executable, __file__, '--serve', folder]
    servers = [subprocess.Popen(command, env=dict(os.environ, PYTHONPATH=source), **pipes) for source in (folder, ROOT)]
    rows = []
    for name, rounds in ROUNDS.items():
        seconds = np.zeros((rounds + 1, 2))
        for turn, side in ((turn, (turn + offset) % 2) for turn in range(rounds + 1) for offset in range(2)):
            print(name, file=servers[side].stdin)
            seconds[turn, side] = float(servers[side].stdout.readline())
        before, now = 1e3 * np.median(seconds[1:], axis=0)
        rows.append([name, before, now, np.median(seconds[1:, 1] / seconds[1:, 0])])
    for server in servers:
        server.communicate()
    print_table(['CPU ms', release, 'This checkout', 'Median ratio'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--release', default='e9fdd6e')
    parser.add_argument('--serve', type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.serve:
        serve(args.serve)
    else:
        describe_machine()
        with tempfile.TemporaryDirectory() as temporary:
            compare(args.release, Path(temporary))
