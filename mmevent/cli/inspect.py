"""Say what a file or a dataset folder holds and what is wrong with it, and suggest a config."""

import argparse
import json
from pathlib import Path
from typing import Any

from mmevent.cli.arguments import add_event_options, add_label_root, add_label_time_unit, positive
from mmevent.utils.errors import InputError

MAX_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from mmevent.datasets.label_checks import CLOCKS
    from mmevent.workflows.folder_scan import SCANNED_RECORDINGS

    parser.add_argument('path', type=Path, help='an event file, a box file, a dataset folder, a video or pictures')
    add_event_options(parser)
    add_label_root(parser)
    add_label_time_unit(parser)
    parser.add_argument('--clock', choices=CLOCKS, help="of the labels, where events have two (default: 'auto')")
    parser.add_argument('--frame-period', type=positive, metavar='US', help="default: the layout's")
    parser.add_argument('--fps', type=float, help='of a video or a folder of pictures')
    parser.add_argument('--json', action='store_true', help='for scripts')
    parser.add_argument('--full', action='store_true', help=f'read everything, not {SCANNED_RECORDINGS} files a split')


def run(args: argparse.Namespace) -> None:
    from mmevent.workflows.inspection import inspect_path

    report = inspect_path(
        args.path,
        full=args.full,
        sensor_size=args.sensor_size,
        time_unit=args.time_unit,
        camera=args.camera,
        label_time_unit=args.label_time_unit,
        clock=args.clock,
        frame_period=args.frame_period,
        fps=args.fps,
        label_root=args.label_root,
    )
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        _print_report(report)
    if report['errors']:
        raise InputError(f'{report["errors"][0]} ({len(report["errors"])} in all)')


def _print_report(report: dict[str, Any]) -> None:
    _print_facts({key: value for key, value in report.items() if key not in ('errors', 'warnings', 'config')})
    _print_faults('error', report['errors'])
    _print_faults('warning', report['warnings'])
    if 'config' in report:
        print('\n`mmevent init` writes a whole config. This is the dataset alone.')
        print(f'# Suggested config\n{report["config"]}')


def _print_facts(facts: dict[str, Any], indent: str = '') -> None:
    for key, value in facts.items():
        if key == 'splits':
            for split, inner in value.items():
                print(f'split {split!r}')
                _print_facts(inner, '  ')
            continue
        if key == 'sensor_sizes':
            value = ', '.join(f'{width}x{height}' for width, height in value)
        elif isinstance(value, dict):
            value = ', '.join(f'{name}: {count}' for name, count in value.items())
        if value in (None, ''):
            value = '-'
        print(f'{indent}{key.replace("_", " "):<23}{value}')


def _print_faults(kind: str, lines: list[str]) -> None:
    for line in lines[:MAX_LISTED]:
        print(f'{kind}: {line}')
    if len(lines) > MAX_LISTED:
        print(f'... and {len(lines) - MAX_LISTED} more {kind}s; --json lists them all')
