"""This checkout against a release from git history, in CPU time. Each has a process, and they take turns."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import describe_machine, print_table, street_events, write_tiled
from loader import CLIP, our_loader
from mmdet.registry import DATASETS
from scale import write_many
from turns import ROOT, Server, extract_release, serve

from mmevent.config import load_config

ROUNDS = {
    'GEN1, raw file to a dense batch': 60,
    'GEN1, raw file to a compact batch': 60,
    'Open 2,500 recordings, gen1': 3,
    'Open 2,500 recordings, 1mpx': 3,
}


def jobs(data: Path) -> dict[str, Callable[[], object]]:
    dense = our_loader('gen1', data / 'one', render_on_device=False)
    compact = our_loader('gen1', data / 'one', render_on_device=True)
    found = {
        'GEN1, raw file to a dense batch': partial(next, dense),
        'GEN1, raw file to a compact batch': partial(next, compact),
    }
    for name in ('gen1', '1mpx'):
        dataset = load_config(name, dict(data_root=data / name)).train_dataloader.dataset
        found[f'Open 2,500 recordings, {name}'] = partial(DATASETS.build, dataset)
    return found


def compare(release: str, folder: Path) -> None:
    tile = street_events()
    write_tiled(folder / 'one', tile, 16 * CLIP)
    for name in ('gen1', '1mpx'):
        write_many(folder, name, tile)
    servers = [Server([__file__, '--serve', folder], source) for source in (extract_release(release, folder), ROOT)]
    rows = []
    for name, rounds in ROUNDS.items():
        seconds = Server.take_turns(servers, name, rounds)
        rows.append([name, *(1e3 * np.median(seconds, axis=0)), np.median(seconds[:, 1] / seconds[:, 0])])
    print_table(['CPU ms', release, 'This checkout', 'Median ratio'], rows)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--release', default='a61633a')
    parser.add_argument('--serve', type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.serve:
        serve(partial(jobs, args.serve))
    else:
        describe_machine()
        with tempfile.TemporaryDirectory() as temporary:
            compare(args.release, Path(temporary))
