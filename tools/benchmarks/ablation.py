"""What mosaic, EMA and test-time augmentation each do on the PETS yardstick of ``pets.py``. The events are simulated.

It is one sweep in ``--work-dir``, so a second call goes on where the first one stopped.
"""

import argparse
from pathlib import Path

from common import describe_machine
from pets import STEPS, training_options, write_yardstick

import mmevent

EVERYTHING = """_base_ = ['pets.py']

load, *other_steps = _base_.train_pipeline
train_dataloader = dict(dataset=dict(pipeline=[load, dict(type='ClipMosaic'), *other_steps]))
custom_hooks = [dict(type='EMAHook', momentum=0.02, update_buffers=True)]
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/ablation_benchmark'))
    parser.add_argument('--data', type=Path, help='the folder of an earlier write_yardstick')
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    parser.add_argument('--steps', type=int, default=STEPS)
    parser.add_argument('--jobs', type=int, default=2)
    args = parser.parse_args()
    describe_machine()
    data = args.data or write_yardstick(args.work_dir / 'data')
    mmevent.init_config(data, 'convlstm_demo', args.work_dir / 'pets.py', iters=args.steps)
    config = args.work_dir / 'everything.py'
    config.write_text(EVERYTHING)
    options = training_options(0, args.steps)
    del options['randomness.seed']
    result = mmevent.run_sweep(
        config,
        args.seeds,
        args.work_dir / 'sweep',
        vary={key: [False, True] for key in ('ClipMosaic', 'EMAHook', 'model.tta')},
        one_at_a_time=True,
        cfg_options=options,
        scores=['mAP', 'mAP_50'],
        jobs=args.jobs,
        on_progress=print,
    )
    print(result.markdown)


if __name__ == '__main__':
    main()
