"""A training step of RVT-tiny on GEN1-sized clips, with and without ``compile``. The two take turns."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from common import describe_machine, interleaved_medians, print_table, street_events, write_tiled
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.optim import AmpOptimWrapper, OptimWrapper

from mmevent import load_config


def make_step(data: Path, batch_size: int, compiled: bool, amp: bool) -> Callable[[], float]:
    """Give a function that trains for one step, always on the same batch. It has already run once."""
    cfg = load_config('rvt_tiny_gen1', dict(data_root=data))
    dataset = DATASETS.build(cfg.train_dataloader.dataset)
    batch = pseudo_collate([dataset[-1] for _ in range(batch_size)])
    model = MODELS.build(cfg.model).to(get_device())
    if get_device() == 'cuda':
        batch['inputs'] = [clip.pin_memory() for clip in batch['inputs']]
    if compiled:
        model.compile_parts()
    wrapper = AmpOptimWrapper if amp else OptimWrapper
    optimizer = wrapper(optimizer=torch.optim.AdamW(model.parameters(), 2e-4))

    def step() -> float:
        return model.train_step(batch, optimizer)['loss'].item()  # Reading it waits for a GPU.

    step()
    return step


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--batch-size', type=int, default=1)
    parser.add_argument('--rounds', type=int, default=9)
    parser.add_argument('--amp', action='store_true', help='on a GPU')
    parser.add_argument('--no-compile', action='store_true')
    args = parser.parse_args()
    torch.set_num_threads(1)
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        data = Path(temporary)
        write_tiled(data / 'train', street_events(), 42)
        steps = {'Plain': make_step(data, args.batch_size, compiled=False, amp=args.amp)}
        if not args.no_compile:
            steps['Compiled'] = make_step(data, args.batch_size, compiled=True, amp=args.amp)
        seconds = interleaved_medians(steps, args.rounds, time.perf_counter)
    rows = [[name, 1e3 * own, seconds['Plain'] / own] for name, own in seconds.items()]
    print_table([f'{args.batch_size} x 21 frames, {get_device()}', 'Median ms a step', 'Speed-up'], rows)
