"""The first and last rows of a table, as text and as HTML, without pandas."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

_ROWS_AT_EACH_END = 5


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f'{value:.2f}'
    return str(value)


def _rows(columns: Mapping[str, np.ndarray], part: slice) -> list[list[str]]:
    values = [column[part].tolist() for column in columns.values()]
    return [[_cell(value) for value in row] for row in zip(*values)]


def _shown_rows(columns: Mapping[str, np.ndarray]) -> list[list[str]]:
    rows = _rows(columns, slice(2 * _ROWS_AT_EACH_END + 1))
    if len(rows) <= 2 * _ROWS_AT_EACH_END:
        return rows
    return [*rows[:_ROWS_AT_EACH_END], ['...'] * len(columns), *_rows(columns, slice(-_ROWS_AT_EACH_END, None))]


def preview_text(lines: Sequence[str], columns: Mapping[str, np.ndarray]) -> str:
    """Write some lines, and below them the table in aligned columns."""
    rows = _shown_rows(columns)
    if not rows:
        return '\n'.join(lines)
    rows.insert(0, list(columns))
    widths = [max(map(len, cells)) for cells in zip(*rows)]
    table = ['  '.join(cell.rjust(width) for cell, width in zip(row, widths)) for row in rows]
    return '\n'.join([*lines, *table])


def preview_html(lines: Sequence[str], columns: Mapping[str, np.ndarray]) -> str:
    """Write the same as HTML. All text stays text, and the classes keep a notebook from typesetting ``$x$``."""
    parts = ['<div class="tex2jax_ignore mathjax_ignore">', f'<p>{"<br>".join(map(escape, lines))}</p>']
    rows = _shown_rows(columns)
    if rows:
        parts.append(f'<table><thead>{_html_row("th", list(columns))}</thead><tbody>')
        parts += [_html_row('td', row) for row in rows]
        parts.append('</tbody></table>')
    return '\n'.join([*parts, '</div>'])


def _html_row(tag: str, cells: Sequence[str]) -> str:
    return '<tr>' + ''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells) + '</tr>'
