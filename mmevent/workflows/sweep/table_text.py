"""Writing a user's value into a table so that it stays text, and a number stays a number."""

import html
import re
from numbers import Real
from typing import Any

from mmevent.labels.box_csv import escape_formula

# An underscore between two letters or digits marks nothing. A colon in a word, the at sign and 'www.' would make links.
_MARKDOWN_MARKS = re.compile(r'[\\`*\[\]|~${}@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.', re.IGNORECASE)
_LATEX_LETTERS = str.maketrans(
    {
        **{letter: f'\\{letter}' for letter in '&%$#_{}'},
        **{letter: f'{{{letter}}}' for letter in '[]*'},  # The \\ of the row before would take these for its own.
        '\\': r'\textbackslash{}',
        '~': r'\textasciitilde{}',
        '^': r'\textasciicircum{}',
        '<': r'\textless{}',
        '>': r'\textgreater{}',
        '|': r'\textbar{}',
        '`': r'\textasciigrave{}',
        "'": r'\textquotesingle{}',
        '"': r'\texttt{\char34}',
    }
)


def in_one_line(value: Any) -> str:
    """Give a value as text, with escapes such as ``\\n`` for the letters that cannot be printed."""
    letters = []
    for letter in str(value):
        if not letter.isprintable():
            letter = repr(letter)[1:-1]
        letters.append(letter)
    return ''.join(letters)


def for_csv(value: Any) -> str:
    if isinstance(value, Real):
        return str(value)
    return escape_formula(in_one_line(value).strip())


def for_markdown(value: Any) -> str:
    return html.escape(_MARKDOWN_MARKS.sub(r'\\\g<0>', in_one_line(value)), quote=False)


def for_latex(value: Any) -> str:
    text = in_one_line(value).translate(_LATEX_LETTERS)
    return re.sub(r'-(?=-)', '-{}', text)  # Two hyphens would become a dash.
