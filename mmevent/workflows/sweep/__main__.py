"""The processes that a sweep starts. Users run ``mmevent sweep``."""

import argparse
import sys
from pathlib import Path

from mmevent.workflows.sweep.processes import end_with_parent


def main() -> int:
    if sys.path[0] == str(Path.cwd()):  # Python puts it first, where a user's file could hide a library.
        sys.path.append(sys.path.pop(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('role', choices=('check', 'run', 'slurm-task'))
    parser.add_argument('folder', type=Path)
    parser.add_argument('tests', nargs='*')
    parser.add_argument('--amp', action='store_true')
    args = parser.parse_args()
    if args.role == 'slurm-task':
        from mmevent.workflows.sweep.slurm import run_task

        return run_task(args.folder, args.tests, args.amp)
    end_with_parent()
    if args.role == 'check':
        from mmevent.workflows.sweep.trial_build import build_all

        build_all(args.folder)
    else:
        from mmevent.workflows.sweep.worker import train_and_test

        train_and_test(args.folder, args.tests, args.amp)
    return 0


if __name__ == '__main__':
    sys.exit(main())
