"""Arguments that several commands share."""

import argparse
import ast
import importlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmevent.utils.errors import InputError, check_range

if TYPE_CHECKING:
    from mmengine.config import Config

_TEXT_KEYS = ('data_root', 'work_dir', 'load_from', 'split', 'ann_file', 'img_prefix', 'out_dir', 'checkpoint')
_KEPT_SPACE = '\0'


def _with_spaces(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_with_spaces, value))
    return value.replace(_KEPT_SPACE, ' ') if isinstance(value, str) else value


def _option_value(key: str, text: str) -> Any:
    """As MMEngine reads it, but a name keeps its inner spaces, and a path its commas and digits too."""
    from mmengine.config import DictAction

    name = key.rpartition('.')[2]
    if name in _TEXT_KEYS and text != 'None':
        if not Path(text).exists() and name == 'data_root':
            is_bracketed = re.fullmatch(r'\[.*\]|\(.*\)', text)
            folders = [part.strip().strip('\'"') for part in (text[1:-1] if is_bracketed else text).split(',')]
            if is_bracketed or (len(folders) > 1 and any(Path(folder).is_dir() for folder in folders[1:])):
                return list(filter(None, folders))
        return text if Path(text).exists() else text.strip('\'"')
    spaced = re.sub(r'(?<=[^\s,\[(]) +(?=[^\s,\])])', lambda spaces: _KEPT_SPACE * len(spaces[0]), text)
    return _with_spaces(DictAction._parse_iterable(spaced))


class _OptionsAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, values: Any, flag: str | None = None) -> None:
        options = dict(getattr(namespace, self.dest) or {})
        for option in values:
            key, has_value, text = option.partition('=')
            if not has_value:
                parser.error(f'{flag} takes KEY=VALUE, not {option!r}. Put quotes around an option that holds spaces')
            try:
                options[key] = _option_value(key, text)
            except AssertionError:
                parser.error(f'the brackets in {option!r} do not match')
        setattr(namespace, self.dest, options)


def _sensor_size(text: str) -> tuple[int, int]:
    sides = re.fullmatch(r'\s*(\d+)\s*[xX*,\N{MULTIPLICATION SIGN}]\s*(\d+)\s*', text)
    if sides is None:
        raise argparse.ArgumentTypeError(f'{text!r} is not WIDTHxHEIGHT, such as 640x480')
    return int(sides[1]), int(sides[2])


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not a whole number of 1 or more')
    return int(text)


def import_user_modules(names: Sequence[str]) -> None:
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise InputError(f'The module {name} cannot be imported: {error}. Check its name.') from error


def add_imports(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--import', dest='modules', nargs='+', default=(), metavar='MODULE', help='to register yours')


def add_providers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--provider', nargs='+', metavar='NAME', help="ONNX Runtime's (default: CPUExecutionProvider)")


def add_tracker_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--tracker', nargs='+', default=(), metavar='KEY=VALUE', help='such as max_gap=500000')


def tracker_config(args: argparse.Namespace) -> dict[str, Any]:
    config: dict[str, Any] = dict(type='ByteTracker')
    for key, has_value, text in (option.partition('=') for option in args.tracker):
        if not has_value:
            raise InputError(f'--tracker takes KEY=VALUE, not {key!r}.')
        try:
            config[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            config[key] = text
    return config


def add_sensor_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--sensor-size', type=_sensor_size, metavar='WxH', help='for files or configs that state none')


def add_time_unit(parser: argparse.ArgumentParser) -> None:
    from mmevent.events.time_units import TIME_UNITS

    parser.add_argument('--time-unit', choices=TIME_UNITS, help='of event files whose format does not fix it')


def add_event_options(parser: argparse.ArgumentParser) -> None:
    """What an event file may leave open."""
    add_sensor_size(parser)
    add_time_unit(parser)
    parser.add_argument('--camera', help="in a file with several: its number, or its name such as 'left'")


def add_time_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--start', type=float, metavar='SECONDS', help='after the first event')
    parser.add_argument('--stop', type=float, metavar='SECONDS', help='after the first event')


def time_range(args: argparse.Namespace, first_time: int | None) -> tuple[int | None, int | None]:
    """``--start`` and ``--stop`` on the file's clock."""
    for flag, seconds in {'--start': args.start, '--stop': args.stop}.items():
        check_range(flag, seconds or 0, 0, 1e9)
    start, stop = (None if s is None else (first_time or 0) + round(s * 1e6) for s in (args.start, args.stop))
    return start, stop


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def add_label_time_unit(parser: argparse.ArgumentParser) -> None:
    from mmevent.events.time_units import TIME_UNITS

    parser.add_argument('--label-time-unit', choices=TIME_UNITS, help='of box files (default: us)')


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--overwrite', action='store_true', help='replace files that mmevent did not write')


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action=_OptionsAction,
        metavar='KEY=VALUE',
        help='override settings, as in MMDetection; data_root=DIR moves all datasets',
    )


def add_config(parser: argparse.ArgumentParser, with_checkpoint: bool = False) -> None:
    parser.add_argument('config', help='a file, or the name of a shipped config')
    if with_checkpoint:
        parser.add_argument('checkpoint')
    add_options(parser)


def add_model(parser: argparse.ArgumentParser, kinds: str = 'the weights') -> None:
    parser.add_argument('config', nargs='?', help='only for a checkpoint that does not describe its model')
    parser.add_argument('checkpoint', help=kinds)
    add_imports(parser)
    add_options(parser)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--work-dir', help='for logs and checkpoints (default: work_dirs/<config name>)')
    add_overwrite(parser)
    parser.add_argument('--launcher', choices=('none', 'pytorch', 'slurm', 'mpi'), default='none')
    parser.add_argument('--local_rank', '--local-rank', type=int, help=argparse.SUPPRESS)  # Older launchers pass it.


def run_config(args: argparse.Namespace) -> 'Config':
    from mmevent.config import load_config

    cfg = load_config(args.config, args.cfg_options)
    cfg.launcher = args.launcher
    if args.work_dir is not None:
        cfg.work_dir = args.work_dir
    return cfg
