"""Try training on this machine's device, with simulated data, and report what works and how fast it is."""

import argparse
import os
import re
import tempfile
from pathlib import Path

from mmevent.cli.arguments import positive
from mmevent.utils.errors import InputError

CHECKS = ('loss', 'gradients', 'detections', 'rendering', 'fp16', 'bf16', 'compile', 'resume', 'ranks', 'speed')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--device', help='cpu, cuda or cuda:N (default: a GPU if there is one)')
    parser.add_argument('--only', nargs='+', choices=CHECKS, default=CHECKS, metavar='NAME', help=', '.join(CHECKS))
    parser.add_argument('--ranks', type=positive, help='for the check of several ranks (default: one for each GPU)')


def _choose_device(name: str | None) -> None:
    """MMEngine takes the current GPU, if it sees one."""
    if name is not None and not re.fullmatch(r'cpu|cuda(:\d+)?', name):
        raise InputError(f'--device {name} is not known. Write cpu, cuda, or cuda:1 for the second GPU.')
    if name == 'cpu':
        os.environ['CUDA_VISIBLE_DEVICES'] = ''
    elif name is not None:
        import torch

        if (number := int(name.partition(':')[2] or 0)) >= torch.cuda.device_count():
            raise InputError(
                f'--device {name} is not there: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. '
                'Check nvidia-smi and the build of torch, or use --device cpu.'
            )
        torch.cuda.set_device(number)


def run(args: argparse.Namespace) -> None:
    _choose_device(args.device)
    from mmevent.workflows.device_check import DeviceCheck, describe_versions

    print(describe_versions(), flush=True)
    failed = []
    with tempfile.TemporaryDirectory() as folder:
        check = DeviceCheck(Path(folder), args.ranks)
        for name in args.only:
            verdict, details = check.run(name)
            print(f'{verdict:<5} {name:<11} {details}', flush=True)
            failed += [name] * (verdict == 'FAIL')
    if failed:
        raise InputError(f'These checks failed: {", ".join(failed)}. MMEVENT_TRACEBACK=1 shows where.')
