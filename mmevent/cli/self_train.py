"""Train on the labels that exist, label the rest of the training set, and train again."""

import argparse

from mmevent.cli.arguments import add_config, add_run_arguments, add_training_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_run_arguments(parser)
    parser.add_argument('--rounds', type=int, default=2, metavar='N', help='of labelling and training (default: 2)')
    parser.add_argument('--no-augment', dest='augment', action='store_false', help='add no shift and zoom to round 0')
    parser.add_argument('--no-motion', dest='motion', action='store_false', help='check no box against what moves')
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.self_training.command import self_train

    result = self_train(
        args.config,
        work_dir=args.work_dir,
        rounds=args.rounds,
        augment=args.augment,
        motion=args.motion,
        cfg_options=args.cfg_options,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        launcher=args.launcher,
        overwrite=args.overwrite,
        on_progress=lambda line: print(line, flush=True),
    )
    for line in result.summary[len(result.rounds) :]:  # Each round's line was printed when it ended.
        print(line)
