"""What joining and reversing clips cost: the CPU time from index to packed clip, against the same pipeline without."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from common import describe_machine, interleaved_medians, print_table, street_events, write_tiled
from loader import CLIP, dataset_config
from mmdet.registry import DATASETS

from mmevent import ClipSampler, LaneBatchSampler
from mmevent.config import load_config
from mmevent.simulation.demo_scenes import write_split

LANES = 8
STEPS = ('ClipMosaic', 'ClipMixUp', 'ClipTimeReversal')


def batch_loader(config: dict[str, Any], pipeline: Sequence[Any]) -> Callable[[], None]:
    """Give a function that loads the next batch, of random and streamed lanes."""
    dataset = DATASETS.build(dict(config, pipeline=pipeline))
    batches = cycle(LaneBatchSampler(ClipSampler(dataset, 'mixed', seed=0), LANES))

    def load() -> None:
        items = [dataset[index] for index in next(batches)]
        del items

    return load


def measure(name: str, config: dict[str, Any], position: int, rounds: int) -> list[Any]:
    """Give a row of the table, with each step at ``position`` in the dataset's pipeline."""
    plain = list(config['pipeline'])
    jobs = dict(plain=batch_loader(config, plain))
    for step in STEPS:
        jobs[step] = batch_loader(config, [*plain[:position], dict(type=step, prob=1), *plain[position:]])
    seconds = interleaved_medians(jobs, rounds)
    milliseconds = seconds['plain'] * 1e3 / (LANES * config['clip_length'])
    return [name, milliseconds, *(f'{seconds[step] / seconds["plain"]:.1f}x' for step in STEPS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--rounds', type=int, default=25)
    args = parser.parse_args()
    torch.set_num_threads(1)
    describe_machine()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write_tiled(root / 'gen1', street_events(), 16 * CLIP)
        write_split(root / 'demo', 'train', [40] * 8)
        gen1 = dataset_config('gen1', root / 'gen1')
        demo = dict(load_config('convlstm_demo').train_dataloader.dataset, data_root=root / 'demo')
        rows = [
            measure('GEN1', gen1, 1, args.rounds),
            measure("GEN1, with the step after RVT's flip and zoom", gen1, -2, args.rounds),
            measure('GEN1, with `render_on_device`', dict(gen1, render_on_device=True), 1, args.rounds),
            measure("The demo's simulated recordings", demo, 1, args.rounds),
        ]
    print_table(['Data', 'Plain: CPU ms a frame', *STEPS], rows)


if __name__ == '__main__':
    main()
