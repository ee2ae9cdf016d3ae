"""Train and test with several seeds and settings, and write tables of the mean and the spread."""

import argparse
from pathlib import Path

from mmevent.cli.arguments import add_config, add_overwrite, positive
from mmevent.cli.cfg_options import VaryAction
from mmevent.utils.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument('--seeds', type=int, nargs='+', action='extend', required=True, metavar='N')
    parser.add_argument(
        '--vary',
        nargs='+',
        action=VaryAction,
        metavar='KEY=A,B',
        help='values to try, as in --cfg-options; a class name such as EMAHook=False,True switches that part',
    )
    parser.add_argument('--one-at-a-time', action='store_true', help='change one setting from the first values')
    parser.add_argument('--out', type=Path, required=True, metavar='DIR', help='for the tables and the runs')
    parser.add_argument('--scores', nargs='+', metavar='NAME', help='the columns of .md and .tex (default: all)')
    parser.add_argument('--jobs', type=positive, metavar='N', help='runs at once (default: one for each GPU, or 1)')
    parser.add_argument('--amp', action='store_true', help='train in mixed precision')
    parser.add_argument('--slurm', action='store_true', help='run nothing, and write the array job DIR/sweep.sbatch')
    parser.add_argument('--gather', action='store_true', help='run nothing, and write the tables of what has run')
    add_overwrite(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.sweep.command import run_sweep

    result = run_sweep(
        args.config,
        args.seeds,
        args.out,
        vary=args.vary,
        one_at_a_time=args.one_at_a_time,
        cfg_options=args.cfg_options,
        scores=args.scores,
        jobs=args.jobs,
        amp=args.amp,
        slurm=args.slurm,
        gather=args.gather,
        overwrite=args.overwrite,
        on_progress=lambda line: print(line, flush=True),
    )
    if args.slurm:
        return
    print(f'\n{result.markdown}')
    print(f'Wrote {", ".join(map(str, result.paths))}')
    if result.failed or result.unfinished:
        raise InputError(
            f'Failed runs: {len(result.failed)} of {len(result.runs)}. Unfinished runs: {len(result.unfinished)}. '
            'They are in no mean. Start the sweep again to try them once more.'
        )
