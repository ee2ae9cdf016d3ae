"""A training step of RVT-tiny on GEN1-sized clips, against a release from git history. The processes take turns."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from common import describe_machine, print_table, street_events, write_tiled
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from turns import ROOT, Server, extract_release, serve

from mmevent.config import load_config


def make_step(data: Path, batch_size: int, compiled: bool, amp: bool) -> Callable[[], float]:
    cfg = load_config('rvt_tiny_gen1', dict(data_root=data))
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    batch = pseudo_collate([dataset[-1] for _ in range(batch_size)])
    model = MODELS.build(cfg.model).to(get_device())
    if get_device() == 'cuda':
        batch['inputs'] = [clip.pin_memory() for clip in batch['inputs']]
    if compiled:
        model.compile_parts()
    optimizer = (AmpOptimWrapper if amp else OptimWrapper)(optimizer=torch.optim.AdamW(model.parameters(), 2e-4))
    return lambda: model.train_step(batch, optimizer)['loss'].item()  # Reading it waits for a GPU.


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--batch-size', type=int, default=1)
    parser.add_argument('--rounds', type=int, default=9)
    parser.add_argument('--release', default='e9fdd6e', help='a commit, or a folder with its source')
    parser.add_argument('--amp', action='store_true', help='on a GPU')
    parser.add_argument('--no-compile', action='store_true')
    parser.add_argument('--serve', type=Path, help=argparse.SUPPRESS)
    parser.add_argument('--compiled', action='store_true', help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.serve:
        serve(lambda: dict(step=make_step(args.serve, args.batch_size, args.compiled, args.amp)), time.perf_counter)
        sys.exit()
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        write_tiled(Path(folder, 'train'), street_events(), 42)
        command = [__file__, *sys.argv[1:], '--serve', folder]
        servers = {args.release: Server(command, extract_release(args.release, folder)), 'Now': Server(command, ROOT)}
        if not args.no_compile:
            servers['Now, compiled'] = Server([*command, '--compiled'], ROOT)
        seconds = Server.take_turns(list(servers.values()), 'step', args.rounds, warm_up=2)
    rows = [[name, 1e3 * np.median(own), np.median(seconds[:, 0] / own)] for name, own in zip(servers, seconds.T)]
    print_table([f'{args.batch_size} x 21 frames, {get_device()}', 'Median ms a step', 'Median speed-up'], rows)
