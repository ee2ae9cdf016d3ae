"""The check that a stored file is not of a newer format than this mmevent knows."""

from mmevent.utils.errors import InputError

_USUAL_MESSAGE = '{path} has format version {found}. Upgrade mmevent to read it.'


def check_version(found: float, supported: int, path: object, message: str = _USUAL_MESSAGE) -> None:
    """Refuse a file whose format is newer than ``supported``. A version that is no number raises a TypeError.

    Args:
        found: The version that the file states.
        supported: The newest version that can be read.
        path: The file, or the words that name it.
        message: Another wording, in which ``{path}`` and ``{found}`` are filled in.
    """
    if found > supported:
        raise InputError(message.format(path=path, found=found))
