"""Choosing one of the cameras in a file."""

import re
from collections.abc import Sequence

from mmevent.utils.errors import InputError

Camera = str | int
"""A camera's name, a word of that name such as 'left', or its number from 0."""

_SHORT = {'left': 'l', 'right': 'r'}


class CameraChoiceError(InputError):
    """The file holds events, but it is not clear of which camera they are wanted."""


def choose_camera(names: Sequence[str], camera: Camera | None) -> int:
    """The position of ``camera`` among ``names``. A file with one camera needs no choice."""
    if camera is None and len(names) == 1:
        return 0
    wanted = str(camera).casefold().strip('/')
    words = [re.findall(r'[^\W_]+', name.casefold()) for name in names]
    rules = (
        [isinstance(camera, str) and name.casefold().strip('/') == wanted for name in names],
        [wanted == str(number) for number in range(len(names))],
        [wanted in each or _SHORT.get(wanted) in each for each in words],
        [f'/{wanted}/' in f'/{name.casefold()}/' for name in names],
    )
    for matches in rules if camera is not None else ():
        if sum(matches) == 1:
            return matches.index(True)
    listed = ', '.join(f'{number} ({name})' for number, name in enumerate(names))
    problem = f'It has {len(names)} cameras' if camera is None else f'camera={camera!r} is not one of its cameras'
    raise CameraChoiceError(
        f'{problem}: {listed}. Choose one by its number or name: --camera on the command line, or camera= in the '
        'layout or to open_events.'
    )
