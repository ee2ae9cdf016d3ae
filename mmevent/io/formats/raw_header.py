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
"""The version of EVT and the sensor size of each of Prophesee's camera models."""


def _prophesee_system(fields: dict[str, str]) -> int:
    """The number of the camera's model, or 0."""
    system = fields.get('system_id', '')
    is_prophesee = fields.get('integrator_name', 'prophesee') == 'prophesee'
    if is_prophesee and system.isdecimal() and len(system) < 10:
        return int(system)
    return 0


def _version_of(fields: dict[str, str]) -> str:
    """The version of EVT, from the field 'format', the field 'evt' or the camera's model. It is empty if none tells."""
    format_name = fields.get('format', '').split(';')[0]
    if format_name:
        return _FORMAT_NAMES.get(format_name, format_name)
    if fields.get('evt'):
        return fields['evt']
    version, _ = _SYSTEMS.get(_prophesee_system(fields), ('', None))
    return version


def _has_legacy_order(fields: dict[str, str]) -> bool:
    """Whether the halves of each word are swapped. Where the header does not say, the camera's model decides."""
    stated_order = fields.get('endianness', '') + fields.get('format', '').partition('endianness')[2]
    if stated_order:
        return 'legacy' in stated_order
    return 0 < _prophesee_system(fields) < _FIRST_LITTLE_ENDIAN_SYSTEM


def encoding_of(fields: dict[str, str], path: Path) -> Encoding:
    """The encoding that the header names or implies. One that is not read is refused."""
    version = _version_of(fields)
    if version not in _FORMAT_NAMES.values():
        if version:
            named = f'the encoding {version!r}, not'
        else:
            named = 'neither a known camera nor one of the encodings'
        raise InputError(
            f"{path}: its header names {named} EVT 2.0, 2.1 or 3.0. Convert it with Metavision's "
            'metavision_file_to_dat.'
        )
    return Encoding(version, _has_legacy_order(fields))


def implied_size(fields: dict[str, str]) -> Size | None:
    """The sensor size that follows from the name of the camera's plugin, or else from its model."""
    for name, size in _SIZE_BY_PLUGIN.items():
        if name in fields.get('plugin_name', ''):
            return size
    _, size_of_model = _SYSTEMS.get(_prophesee_system(fields), ('', None))
    return size_of_model
