"""Turning an error into one line, where the user's files or settings are at fault."""

import re
import traceback

from mmevent.utils.errors import MORE_SHARED_MEMORY, InputError

_RUNNER_SET_UP = ('build_', 'register_', 'from_cfg', 'set_randomness', 'setup_env')


def user_message(error: Exception) -> str | None:
    """Give the line to print, or None for a fault of the program, which keeps its traceback."""
    text = str(error).strip()
    if isinstance(error, KeyError) and error.args:  # Its own text is in quotes.
        text = str(error.args[0]).strip()
    if _is_from_killed_worker(error):
        return (
            'A worker of the dataloader was killed, most often because the memory ran out. '
            "Lower the dataloader's num_workers or batch_size. Training goes on from its last checkpoint with --resume."
        )
    if isinstance(error, InputError | OSError):
        if 'Traceback' in text:  # An error from a loader's worker comes wrapped in the worker's traceback.
            return text.rpartition(f'{type(error).__name__}: ')[2]
        return text
    if _is_lack_of_shared_memory(error):
        return f'No shared memory is left. {MORE_SHARED_MEMORY}'
    if isinstance(error, ModuleNotFoundError) and error.name in ('torch', 'mmengine', 'mmdet'):
        return f'This needs {error.name}, which is not installed. Without it, `infer` runs only exported .onnx files.'
    if isinstance(error, TypeError | ValueError | KeyError | AssertionError | AttributeError):
        part = _part_being_built(error)
        if part:
            cause = text.split('. Please check')[0][:240] or type(error).__name__
            return (
                f'The config is wrong in {part}: {cause}. '
                'Check the values, the spelling and custom_imports. MMEVENT_TRACEBACK=1 shows more.'
            )
    return None


def _is_from_killed_worker(error: Exception) -> bool:
    # torch notices the worker's end by a signal, by waiting in vain, or by the loss of a batch on its way.
    messages = f'{error} {error.__cause__} {error.__context__}'
    if 'Bus error' in messages:  # That is the lack of shared memory.
        return False
    if re.search(r'DataLoader worker \(pid.* (is killed by signal|exited unexpectedly)', messages):
        return True
    callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return isinstance(error, ConnectionError | EOFError) and '_try_get_data' in callers


def _is_lack_of_shared_memory(error: Exception) -> bool:
    if not isinstance(error, RuntimeError):
        return False
    return bool(re.search(r'shared memory|Bus error|file </torch_', f'{error} {error.__cause__}'))


def _part_being_built(error: Exception) -> str | None:
    """Name the innermost part of the config that MMEngine was building when ``error`` came, if any."""
    part = None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        function = frame.f_code.co_name
        is_in_runner = frame.f_globals['__name__'] == 'mmengine.runner.runner'
        if function == 'build_from_cfg':
            kind = frame.f_locals.get('obj_type') or frame.f_locals['registry'].name
            part = getattr(kind, '__name__', str(kind))
        elif is_in_runner and function == 'from_cfg':
            part = 'its top level'
        elif is_in_runner and function.startswith(_RUNNER_SET_UP):
            part = function.partition('_')[2]
        elif function == 'full_init':  # From here on, a dataset is reading its files.
            part = None
    return part
