"""What the header of a RAW file says of its encoding and its sensor. Old headers name only the camera."""

from pathlib import Path

from mmevent.events.events import Size
from mmevent.io.formats.evt import Encoding
from mmevent.utils.errors import InputError

_FORMAT_NAMES = {'evt2': '2.0', 'evt21': '2.1', 'evt3': '3.0'}
_SIZE_BY_PLUGIN = {'gen3': (640, 480), 'gen4': (1280, 720), 'imx636': (1280, 720), 'genx320': (320, 320)}
_FIRST_LITTLE_ENDIAN_SYSTEM = 55
_SYSTEMS = {
    **dict.fromkeys((21, 23, 25, 28, 29, 33, 34, 35, 41, 151, 153, 161, 162), ('2.0', (640, 480))),
    **dict.fromkeys((26, 31, 39), ('2.0', (1280, 720))),
    40: ('3.0', (640, 480)),
    **dict.fromkeys((30, 46, 48, 49, 50), ('3.0', (1280, 720))),
}


def _prophesee_system(fields: dict[str, str]) -> int:
    """The number of the camera's model, or 0."""
    system = fields.get('system_id', '')
    is_prophesee = fields.get('integrator_name', 'prophesee') == 'prophesee'
    return int(system) if is_prophesee and system.isdecimal() and len(system) < 10 else 0


def encoding_of(fields: dict[str, str], path: Path) -> Encoding:
    format_name, system = fields.get('format', '').split(';')[0], _prophesee_system(fields)
    version = _FORMAT_NAMES.get(format_name, format_name) or fields.get('evt') or _SYSTEMS.get(system, [''])[0]
    if version not in _FORMAT_NAMES.values():
        named = f'the encoding {version!r}, not' if version else 'neither a known camera nor one of the encodings'
        raise InputError(
            f"{path}: its header names {named} EVT 2.0, 2.1 or 3.0. Convert it with Metavision's "
            'metavision_file_to_dat.'
        )
    stated_order = fields.get('endianness', '') + fields.get('format', '').partition('endianness')[2]
    return Encoding(version, 'legacy' in stated_order if stated_order else 0 < system < _FIRST_LITTLE_ENDIAN_SYSTEM)


def implied_size(fields: dict[str, str]) -> Size | None:
    by_plugin = [size for name, size in _SIZE_BY_PLUGIN.items() if name in fields.get('plugin_name', '')]
    return by_plugin[0] if by_plugin else _SYSTEMS.get(_prophesee_system(fields), ('', None))[1]
