"""Printing the names of files."""


def printable(text: object) -> str:
    """The text with an escape for each byte of a file's name that is not UTF-8, which a terminal would refuse."""
    return str(text).encode('utf-8', 'backslashreplace').decode('utf-8')
