"""The PETS yardstick: real scenes and real labels through a simulated sensor, by `simulate`, `init` and `train` alone.

Pictures 0 to 599 of PETS 2009 S2.L1 train, as six recordings, and 600 to 794 are scored. The score is that of the last
step, so nothing is chosen on them. It needs ``samples/video`` in ``$MMEVENT_TEST_DATA``.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmevent
from mmevent.simulation import SensorSettings

SAMPLES = Path(os.environ.get('MMEVENT_TEST_DATA', Path(__file__).parents[3] / 'shared'), 'samples/video')
SENSOR = replace(SensorSettings.load('clean'), on_threshold=0.22, off_threshold=0.22, log_offset=5)
PARTS = dict(train=dict(picture_range=(0, 599), split=10), val=dict(picture_range=(600, 794)))
STEPS = 600
CLIPS = 2


def write_yardstick(folder: Path, picture_rate: float | None = None) -> Path:
    """Simulate ``train/`` and ``val/`` in ``folder``, with so many pictures a second if a rate is given."""
    for split, options in PARTS.items():
        mmevent.simulate_recordings(
            SAMPLES / 'pets.mp4',
            folder / split,
            labels=SAMPLES / 'pets_gt.txt',
            classes=['person'],
            sensor=SENSOR,
            steps=4,
            keep_pictures=picture_rate,
            **options,
        )
    return folder


def training_options(seed: int, steps: int = STEPS) -> dict[str, Any]:
    """Give the settings with which every model of the yardstick is trained."""
    return {
        'setup.frame_period': 100_000,
        'train_dataloader.batch_size': CLIPS,
        'train_cfg.val_interval': steps,
        'randomness.seed': seed,
        'log_level': 'WARNING',
    }


def train_and_score(
    data: Path,
    work_dir: Path,
    seed: int = 0,
    base: str = 'convlstm_demo',
    steps: int = STEPS,
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """Train the config ``base`` on the yardstick in ``data``, and give the last step's scores on its ``val/``."""
    config = mmevent.init_config(data, base, work_dir / 'pets.py', iters=steps).path
    options = {**training_options(seed, steps), **(cfg_options or {})}
    runner = mmevent.train_model(config, cfg_options=options, work_dir=work_dir)
    return {name: float(runner.message_hub.get_scalar(f'val/event/{name}').current()) for name in ('mAP', 'mAP_50')}


def main() -> None:
    from common import describe_machine, print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seeds', type=int, nargs='+', default=[0])
    parser.add_argument('--data', type=Path, help='the folder of an earlier write_yardstick')
    args = parser.parse_args()
    describe_machine()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        data = args.data or write_yardstick(Path(scratch, 'data'))
        for seed in args.seeds:
            began = time.process_time()
            scores = train_and_score(data, Path(scratch, f'seed_{seed}'), seed)
            rows.append([seed, f'{scores["mAP"]:.3f}', f'{scores["mAP_50"]:.3f}', round(time.process_time() - began)])
    print_table(['Seed', 'mAP', 'mAP_50', 'CPU seconds'], rows)


if __name__ == '__main__':
    main()
