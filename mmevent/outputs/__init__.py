"""Writing results: whole files or nothing, never over a user's own, with progress on the terminal."""

from mmevent.outputs.atomic import atomic_path, make_output_folder, naming_output, write_json, write_text
from mmevent.outputs.guard import OutputGuard
from mmevent.outputs.progress import progress_bar

__all__ = [
    'OutputGuard',
    'atomic_path',
    'make_output_folder',
    'naming_output',
    'progress_bar',
    'write_json',
    'write_text',
]
