"""Writing results: whole files or nothing, never over a user's own, with progress on the terminal."""

from mmevent.utils.outputs.atomic import atomic_path, make_output_folder, naming_output, write_json, write_text
from mmevent.utils.outputs.guard import OutputGuard
from mmevent.utils.outputs.inputs import note_input, protecting_inputs, reading_earlier_results
from mmevent.utils.outputs.progress import progress_bar

__all__ = [
    'OutputGuard',
    'atomic_path',
    'make_output_folder',
    'naming_output',
    'note_input',
    'progress_bar',
    'protecting_inputs',
    'reading_earlier_results',
    'write_json',
    'write_text',
]
