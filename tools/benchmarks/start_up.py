"""The CPU time of commands that need no model, against that of importing the training stack."""

import resource
import subprocess
import sys

import numpy as np
from common import describe_machine, print_table

PROGRAMS = {
    'Importing the training stack': ['-c', 'import mmevent.engine'],
    'mmevent --help': ['-m', 'mmevent', '--help'],
    'mmevent train, without its config': ['-m', 'mmevent', 'train'],
    'mmevent inspect --help': ['-m', 'mmevent', 'inspect', '--help'],
}


def cpu_seconds(arguments: list[str]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], capture_output=True, check=False)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


if __name__ == '__main__':
    describe_machine()
    seconds = np.median([[cpu_seconds(arguments) for arguments in PROGRAMS.values()] for _ in range(3)], axis=0)
    print_table(['Median of 3', 'CPU seconds', 'Share'], [*zip(PROGRAMS, seconds, seconds / seconds[0])])
