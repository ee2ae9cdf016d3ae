"""Events, pictures at 2 a second, and both, on the PETS yardstick of ``pets.py``. The events are simulated.

Each sensor first trains a model alone. In a second stage of as many steps, each of the two trains on, and a third model
starts from both. Each run leaves its scores in ``--work-dir``, so a second call goes on where the first one stopped.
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
FAULTS = dict(absent_prob=0.1, outage_prob=0.05)
SECOND_STAGE_SEEDS = 10  # Added to the seed, so that the second stage does not repeat the first one's clips.

Scores = dict[str, float]


def options_of(variant: str) -> dict[str, Any]:
    """Give the changes to ``convlstm_demo``. A model of pictures alone could learn nothing from losing them."""
    if variant == 'events':
        return {}
    options: dict[str, Any] = {
        'model.backbone.type': 'FusionBackbone',
        'model.backbone.in_channels': 6,
        'model.backbone.use_events': variant == 'both',
        'model.backbone.carry_pictures': variant == 'both',
    }
    base = mmevent.load_config('convlstm_demo')
    for loader in ('train_dataloader', 'val_dataloader', 'test_dataloader'):
        step = dict(type='LoadPictures')
        if loader == 'train_dataloader' and variant == 'both':
            step.update(FAULTS)
        first, *others = base[loader].dataset.pipeline
        options[f'{loader}.dataset.pipeline'] = [first, step, *others]
    return options


def train_once(data: Path, folder: Path, seed: int, steps: int, options: dict[str, Any]) -> Scores:
    """Train in ``folder`` unless that is done, and give the last step's scores."""
    saved = folder / 'scores.json'
    if not saved.exists():
        saved.write_text(json.dumps(train_and_score(data, folder, seed, steps=steps, cfg_options=options)))
    return json.loads(saved.read_text())


def score_without_pictures(folder: Path, steps: int) -> Scores:
    options = options_of('both')
    options |= {'setup.frame_period': 100_000, 'model.backbone.use_pictures': False, 'log_level': 'WARNING'}
    cfg = mmevent.load_config(folder / 'pets.py', dict(options, work_dir=str(folder / 'cut_off')))
    metrics = mmevent.run_test(cfg, folder / f'iter_{steps}.pth')
    return {name: metrics[f'event/{name}'] for name in ('mAP', 'mAP_50')}


def scores_of(seed: int, data: Path, work_dir: Path, steps: int) -> dict[str, Scores]:
    """Give the scores of one seed, by the name of their row."""
    folder = work_dir / f'{steps}_steps_seed_{seed}'
    rows = {}
    first_models = {}
    for sensor in ('events', 'pictures'):
        first = folder / f'{sensor}_first'
        rows[f'{sensor.title()} alone, first stage'] = train_once(data, first, seed, steps, options_of(sensor))
        first_models[sensor] = str(first / f'iter_{steps}.pth')
    seed += SECOND_STAGE_SEEDS
    both = dict(options_of('both'), load_from=first_models['events'])
    both['model.backbone.init_cfg'] = dict(type='Pretrained', checkpoint=first_models['pictures'], prefix='backbone')
    rows['Both'] = train_once(data, folder / 'both', seed, steps, both)
    rows['Both, with the pictures cut off in testing'] = score_without_pictures(folder / 'both', steps)
    for sensor, model in first_models.items():
        options = dict(options_of(sensor), load_from=model)
        rows[f'{sensor.title()} alone'] = train_once(data, folder / sensor, seed, steps, options)
    uncarried = {**both, 'model.backbone.carry_pictures': False}
    rows['Both, without carry_pictures'] = train_once(data, folder / 'uncarried', seed, steps, uncarried)
    return rows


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
    runs: dict[str, list[Scores]] = {}
    for seed in args.seeds:
        for row, scores in scores_of(seed, data, args.work_dir, args.steps).items():
            print(f'Seed {seed}, {row}: {scores}', flush=True)
            runs.setdefault(row, []).append(scores)
    rows = []
    for row, scores_by_seed in runs.items():
        rows.append([row, *(spell([scores[name] for scores in scores_by_seed]) for name in ('mAP', 'mAP_50'))])
    print_table(['Input', 'mAP', 'mAP_50'], rows)


if __name__ == '__main__':
    main()
