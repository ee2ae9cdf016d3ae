"""Arguments that several commands share."""

import argparse
import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmevent.cli.cfg_options import OptionsAction
from mmevent.utils.errors import InputError


def width_by_height(text: str) -> tuple[int, int]:
    """Read a size such as 640x480."""
    sides = re.fullmatch(r'\s*(\d+)\s*[xX*,\N{MULTIPLICATION SIGN}]\s*(\d+)\s*', text)
    if sides is None:
        raise argparse.ArgumentTypeError(f'{text!r} is not WIDTHxHEIGHT, such as 640x480')
    return int(sides[1]), int(sides[2])


def positive(text: str) -> int:
    """Read an argument that must be a whole number of 1 or more."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number of 1 or more')
    return int(text)


def add_imports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--import', dest='modules', nargs='+', default=(), metavar='MODULE', help='to register yours')


def add_providers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--provider', nargs='+', metavar='NAME', help="ONNX Runtime's (default: CPUExecutionProvider)")


def add_tracker_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--tracker', nargs='+', default=(), metavar='KEY=VALUE', help='such as max_gap=500000')


def tracker_config(args: argparse.Namespace) -> dict[str, Any]:
    """Turn the pairs of ``--tracker`` into a tracker's config."""
    return {'type': 'ByteTracker', **key_values('--tracker', args.tracker)}


def key_values(flag: str, options: Sequence[str]) -> dict[str, Any]:
    """Read the KEY=VALUE pairs of a flag. A value that is no Python literal stays text."""
    config: dict[str, Any] = {}
    for option in options:
        key, has_value, text = option.partition('=')
        if not has_value:
            raise InputError(f'{flag} takes KEY=VALUE, not {key!r}.')
        try:
            config[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            config[key] = text
    return config


def add_sensor_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--sensor-size', type=width_by_height, metavar='WxH', help='for files or configs that state none'
    )


def add_time_unit(parser: argparse.ArgumentParser) -> None:
    from mmevent.events.time_units import TIME_UNITS

    parser.add_argument('--time-unit', choices=TIME_UNITS, help='of event files whose format does not fix it')


def add_event_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags for what an event file may leave open: its size, its unit of time and its camera."""
    add_sensor_size(parser)
    add_time_unit(parser)
    parser.add_argument('--camera', help="in a file with several: its number, or its name such as 'left'")


def add_time_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--start', type=float, metavar='SECONDS', help='after the first event')
    parser.add_argument('--stop', type=float, metavar='SECONDS', help='after the first event')


def add_show(parser: argparse.ArgumentParser, meaning: str) -> None:
    from mmevent.workflows.showing import SHOW_CHOICES

    parser.add_argument('--show', choices=SHOW_CHOICES, default='events', help=f'{meaning} (default: %(default)s)')
    parser.add_argument('--reconstruction-weights', metavar='FILE', help='your own, for --show reconstruction')


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Pick those of the named arguments that the user gave."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def add_label_time_unit(parser: argparse._ActionsContainer) -> None:
    from mmevent.events.time_units import TIME_UNITS

    parser.add_argument('--label-time-unit', choices=TIME_UNITS, help='of box files (default: us)')


def add_label_root(parser: argparse._ActionsContainer, meaning: str = 'the labels') -> None:
    parser.add_argument('--label-root', type=Path, metavar='DIR', help=f'{meaning}, if they lie apart from the events')


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--overwrite', action='store_true', help='replace files that mmevent did not write')


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=OptionsAction,
        metavar='KEY=VALUE',
        help='override settings, as in MMDetection; data_root=DIR moves all datasets',
    )


def add_config(parser: argparse.ArgumentParser, with_checkpoint: bool = False) -> None:
    parser.add_argument('config', help='a file, or the name of a shipped config')
    if with_checkpoint:
        parser.add_argument('checkpoint', nargs='?', help="a file or a published name (default: the config's name)")
    add_options(parser)


def add_model(parser: argparse.ArgumentParser, kinds: str = 'a file, or the name of published weights') -> None:
    parser.add_argument('config', nargs='?', help='only for a checkpoint that does not describe its model')
    parser.add_argument('checkpoint', help=kinds)
    add_imports(parser)
    add_options(parser)


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--amp', action='store_true', help='mixed precision: fp16 on a GPU, bf16 on the CPU')
    parser.add_argument('--auto-scale-lr', action='store_true', help='scale the learning rate with the total batch')


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', help='for logs and checkpoints (default: work_dirs/<config name>)')
    add_overwrite(parser)
    parser.add_argument('--launcher', choices=('none', 'pytorch', 'slurm', 'mpi'), default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, help=argparse.SUPPRESS)  # Older launchers pass it.
