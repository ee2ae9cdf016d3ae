"""Checking that training works on this machine. The device is chosen here, before torch is loaded."""

import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mmevent.utils.errors import InputError, check_choice

CHECKS = ('loss', 'gradients', 'detections', 'lstm', 'rendering', 'fp16', 'bf16', 'compile', 'resume', 'ranks', 'speed')


class CheckResult(NamedTuple):
    """What one check found. Its ``verdict`` is 'pass', 'FAIL' or 'skip'."""

    name: str
    verdict: str
    details: str


def check_device(
    device: str | None = None,
    *,
    only: str | Sequence[str] = CHECKS,
    ranks: int | None = None,
    on_line: Callable[[str], object] | None = None,
) -> list[CheckResult]:
    """Try training on simulated data, as ``mmevent check`` does. A check that fails raises no error.

    Args:
        device: 'cpu', 'cuda' or 'cuda:N'. The default is a GPU if there is one. It holds for the rest of the program.
        only: The names of the checks to run. The default is all of them.
        ranks: How many ranks the check 'ranks' starts. The default is one for each GPU.
        on_line: Is called with the versions, and then with a line of text as soon as each check is done.

    Returns:
        The result of each check.

    Example:
        >>> results = check_device(only=['loss', 'speed'], on_line=print)  # doctest: +SKIP
    """
    if isinstance(only, str):
        only = [only]
    for name in only:
        check_choice('only', name, CHECKS)
    if device is not None:
        _choose_device(device)
    from mmevent.workflows.device_check import DeviceCheck, describe_versions

    if on_line is not None:
        on_line(describe_versions())
    results = []
    with tempfile.TemporaryDirectory() as folder:
        check = DeviceCheck(Path(folder), ranks)
        for name in only:
            verdict, details = check.run(name)
            results.append(CheckResult(name, verdict, details))
            if on_line is not None:
                on_line(f'{verdict:<5} {name:<11} {details}')
    return results


def _choose_device(name: str) -> None:
    if not re.fullmatch(r'cpu|cuda(:\d+)?', name):
        raise InputError(f'--device {name} is not known. Write cpu, cuda, or cuda:1 for the second GPU.')
    if name == 'cpu':
        _hide_gpus()
        return
    import torch

    number = int(name.partition(':')[2] or 0)
    if number >= torch.cuda.device_count():
        raise InputError(
            f'--device {name} is not there: torch {torch.__version__} sees {torch.cuda.device_count()} GPUs. '
            'Check nvidia-smi and the build of torch, or use --device cpu.'
        )
    torch.cuda.set_device(number)  # MMEngine takes the current GPU.


def _hide_gpus() -> None:
    os.environ['CUDA_VISIBLE_DEVICES'] = ''
    from mmengine.device import get_device

    if get_device() == 'cuda':  # MMEngine chooses its device once, as it is loaded.
        raise InputError('This program has chosen a GPU already. Check the CPU with `mmevent check --device cpu`.')
