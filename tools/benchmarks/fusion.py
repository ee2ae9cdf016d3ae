"""Events, pictures at 2 a second, and both, on the PETS yardstick of ``pets.py``. The events are simulated.

All three train the same network on the same schedule, with one of its two branches turned off or with both on. Each
run leaves its scores in ``--work-dir``, so a second call goes on where the first one stopped.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from common import describe_machine, print_table
from pets import STEPS, train_and_score, write_yardstick

import mmevent

PICTURE_RATE = 2
VARIANTS = dict(both='Both', events='Events alone', pictures='Pictures alone')
CUT_OFF = 'Both, with the pictures cut off in testing'
FAULTS = dict(absent_prob=0.1, outage_prob=0.05)


def options_of(variant: str) -> dict[str, Any]:
    """Give the changes to ``convlstm_demo``. A model of pictures alone could learn nothing from losing them."""
    options: dict[str, Any] = {
        'model.backbone.type': 'FusionBackbone',
        'model.backbone.in_channels': 6,
        'model.backbone.use_events': variant != 'pictures',
        'model.backbone.use_pictures': variant != 'events',
    }
    base = mmevent.load_config('convlstm_demo')
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        step = dict(type='LoadPictures')
        if loader == 'train_dataloader' and variant == 'both':
            step.update(FAULTS)
        first, *others = base[loader].dataset.pipeline
        options[f'{loader}.dataset.pipeline'] = [first, step, *others]
    return options


def scores_of(variant: str, seed: int, data: Path, work_dir: Path, steps: int) -> dict[str, dict[str, float]]:
    """Train a variant unless that is done, and give the scores of its rows."""
    folder = work_dir / f'{variant}_{steps}_steps_seed_{seed}'
    saved = folder / 'scores.json'
    if saved.exists():
        return json.loads(saved.read_text())
    options = options_of(variant)
    resuming = dict(options, resume=True)
    scores = {VARIANTS[variant]: train_and_score(data, folder, seed, steps=steps, cfg_options=resuming)}
    if variant == 'both':
        options |= {'setup.frame_period': 100_000, 'model.backbone.use_pictures': False, 'log_level': 'WARNING'}
        cfg = mmevent.load_config(folder / 'pets.py', dict(options, work_dir=str(folder / 'cut_off')))
        metrics = mmevent.run_test(cfg, folder / f'iter_{steps}.pth')
        scores[CUT_OFF] = {name: metrics[f'event/{name}'] for name in ('mAP', 'mAP_50')}
    saved.write_text(json.dumps(scores))
    return scores


def spell(values: list[float]) -> str:
    each = ', '.join(f'{value:.3f}' for value in values)
    return f'{np.mean(values):.3f} ({each})'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/fusion_benchmark'))
    parser.add_argument('--data', type=Path, help='the folder of an earlier write_yardstick, with pictures')
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    parser.add_argument('--steps', type=int, default=STEPS)
    args = parser.parse_args()
    describe_machine()
    data = args.data
    if data is None:
        data = write_yardstick(args.work_dir / 'data', PICTURE_RATE)
    runs: dict[str, list[dict[str, float]]] = {}
    for seed in args.seeds:
        for variant in VARIANTS:
            for row, scores in scores_of(variant, seed, data, args.work_dir, args.steps).items():
                print(f'Seed {seed}, {row}: {scores}', flush=True)
                runs.setdefault(row, []).append(scores)
    rows = []
    for row, scores_by_seed in runs.items():
        rows.append([row, *(spell([scores[name] for scores in scores_by_seed]) for name in ('mAP', 'mAP_50'))])
    print_table(['Input', 'mAP', 'mAP_50'], rows)


if __name__ == '__main__':
    main()
