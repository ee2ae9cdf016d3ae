"""Choosing one of the cameras in a file."""

import re
from collections.abc import Sequence

from mmevent.utils.errors import InputError

Camera = str | int
"""A camera's name, a word of that name such as 'left', or its number from 0."""

_SHORT = {'left': 'l', 'right': 'r'}


class CameraChoiceError(InputError):
    """The file holds events, but it is not clear of which camera they are wanted."""


def find_camera(names: Sequence[str], camera: Camera) -> int | None:
    """Try the whole name, the number, a word and a part of a path. The first rule that fits just one name decides."""
    wanted = str(camera).casefold().strip('/')
    names = [name.casefold() for name in names]
    words_of_names = [re.findall(r'[^\W_]+', name) for name in names]
    by_name = [isinstance(camera, str) and name.strip('/') == wanted for name in names]
    by_number = [wanted == str(number) for number in range(len(names))]
    by_word = [wanted in words or _SHORT.get(wanted) in words for words in words_of_names]
    by_path = [f'/{wanted}/' in f'/{name}/' for name in names]
    for matches in (by_name, by_number, by_word, by_path):
        if sum(matches) == 1:
            return matches.index(True)
    return None


def choose_camera(names: Sequence[str], camera: Camera | None) -> int:
    """The position of ``camera`` among ``names``. A file with one camera needs no choice."""
    if camera is None:
        if len(names) == 1:
            return 0
        problem = f'It has {len(names)} cameras'
    else:
        position = find_camera(names, camera)
        if position is not None:
            return position
        problem = f'camera={camera!r} is not one of its cameras'
    listed = ', '.join(f'{number} ({name})' for number, name in enumerate(names))
    raise CameraChoiceError(
        f'{problem}: {listed}. Choose one by its number or name: --camera on the command line, or camera= in the '
        'layout or to open_events.'
    )
