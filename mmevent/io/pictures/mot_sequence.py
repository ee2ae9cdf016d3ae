"""A sequence of MOTChallenge, whose ``seqinfo.ini`` names the folder of its pictures and their rate."""

import re
from pathlib import Path

from mmevent.utils.errors import InputError
from mmevent.utils.text_rows import open_text

_SETTINGS_FILE = 'seqinfo.ini'


def _settings(sequence: Path) -> dict[str, str] | None:
    path = sequence / _SETTINGS_FILE
    if not path.is_file():
        return None
    with open_text(path) as file:
        pairs = re.findall(r'^\s*(\w+)[ \t]*[=:](.*)', file.read(), re.MULTILINE)
    return {key.lower(): value.strip().strip('"') for key, value in pairs}


def sequence_pictures(sequence: Path) -> Path | None:
    """The folder of pictures, if ``sequence`` is such a sequence."""
    settings = _settings(sequence)
    if settings is None:
        return None
    folder = sequence / (settings.get('imdir') or 'img1').replace('\\', '/')
    if not folder.is_dir():
        return None
    return folder


def sequence_rate(folder: Path) -> float | None:
    """The pictures a second, if ``folder`` holds those of a sequence that states its rate."""
    text = (_settings(folder.parent) or {}).get('framerate')
    if not text or sequence_pictures(folder.parent) != folder:
        return None
    if not re.fullmatch(r'[0-9]+([.,][0-9]*)?', text) or not float(text.replace(',', '.')):
        raise InputError(f'{folder.parent / _SETTINGS_FILE} has frameRate={text}. Correct it, or give --fps.')
    return float(text.replace(',', '.'))
