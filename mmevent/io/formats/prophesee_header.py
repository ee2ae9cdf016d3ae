"""The ``% key value`` lines that open Prophesee's DAT and RAW files."""

import re
from pathlib import Path

from mmevent.events.events import Size
from mmevent.utils.errors import InputError

MAX_HEADER_BYTES = 2**20
_BINARY = re.compile(rb'[\x00-\x08\x0e-\x1f]')
# Some cameras end their serial number with NULs.
_PADDED_FIELD = re.compile(rb'[A-Za-z_]{4}\w* [^\x01-\x08\x0e-\x1f]*\n')


def read_header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, in lower case, and the header's length in bytes."""
    fields: dict[str, str] = {}
    length = 0
    with path.open('rb') as file:
        while 'end' not in fields and file.read(2) == b'% ':
            line = file.readline(MAX_HEADER_BYTES)
            if _BINARY.search(line) and not _PADDED_FIELD.fullmatch(line):
                break  # The first record happens to begin like a header line.
            length += 2 + len(line)
            if length > MAX_HEADER_BYTES:
                raise InputError(f'{path}: the header is longer than {MAX_HEADER_BYTES} bytes. Is it an event file?')
            if not line.endswith(b'\n'):
                raise InputError(f'{path} is truncated inside its header. Copy or download it again.')
            key, _, value = line.replace(b'\0', b'').decode('latin-1').strip().lower().partition(' ')
            fields[key] = value.strip()
    return fields, length


def stated_size(fields: dict[str, str], path: Path) -> Size | None:
    """The sensor size in the header, or None. It may stand in the field 'format', as in 'evt3;height=720;...'."""
    in_format = dict(re.findall(r'(\w+)=(\w+)', fields.get('format', '')))
    fields = in_format | fields
    if 'geometry' in fields:
        width, _, height = fields['geometry'].partition('x')
    elif 'width' in fields and 'height' in fields:
        width, height = fields['width'], fields['height']
    else:
        return None
    try:
        return int(width), int(height)
    except ValueError:
        raise InputError(f'{path}: the header gives the size as {width!r} by {height!r}. Correct it.') from None
