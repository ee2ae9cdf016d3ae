"""The ``mmevent`` command. Each subcommand is a module with ``add_arguments`` and ``run``.

A ``run`` calls one public function of ``mmevent`` and prints its result. It imports that function itself, so that help
and usage errors need not wait for torch.
"""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from mmevent.cli.error_messages import user_message
from mmevent.cli.parser import COMMANDS, build_parser
from mmevent.cli.warning_lines import warnings_as_lines

__all__ = ['COMMANDS', 'build_parser', 'main']


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status. ``argv`` is the words after ``mmevent``."""
    if argv is None:
        argv = sys.argv[1:]
    args = build_parser(only=argv[:1]).parse_args(argv)
    from mmevent.utils.outputs import protecting_inputs  # After the help and usage errors, which need not wait for it.

    if str(Path.cwd()) not in sys.path:  # For custom_imports. It comes last, so that no file there hides a library.
        sys.path.append(str(Path.cwd()))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name can hold bytes that are not UTF-8.
        sys.stdout.reconfigure(errors='backslashreplace')
    try:
        with warnings_as_lines(), protecting_inputs():
            args.run(args)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        message = user_message(error)
        if message is None or os.environ.get('MMEVENT_TRACEBACK'):
            raise
        print(f'mmevent: error: {" ".join(message.splitlines())}', file=sys.stderr)
        return 1
    return 0
