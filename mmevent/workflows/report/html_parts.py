"""The tables, pictures and charts of the report, as HTML.

A user's names appear only in escaped HTML, and never in a chart, where ``$`` and ``_`` would have a meaning.
"""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

import numpy as np
from matplotlib.figure import Figure

COLOURS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#000000', '#999999')


def _colour_of_run(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def legend_name(number: int, name: str) -> str:
    """Put a square in the colour of a run's lines before its name."""
    return f'<span style="color:{_colour_of_run(number)}">&#9632;</span> {escape(name)}'


def score_cell(value: float) -> str:
    if value < 0:  # There were no labels to score.
        return '&ndash;'
    return f'{value:.4f}'


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Make a table of cells that are HTML already. The first cell of each row is its name."""
    titles = ''.join(f'<th>{cell}</th>' for cell in header)
    lines = [f'<tr>{titles}</tr>']
    for name, *cells in rows:
        values = ''.join(f'<td>{cell}</td>' for cell in cells)
        lines.append(f'<tr><th>{name}</th>{values}</tr>')
    return f'<table>{"".join(lines)}</table>'


def row(parts: Iterable[str]) -> str:
    """Set parts side by side."""
    return f'<div class="row">{"".join(parts)}</div>'


def figure(content: bytes, kind: str, caption: str, style: str = '') -> str:
    """Embed the bytes of a picture file. ``kind`` is its type, such as 'png', and ``style`` a CSS class."""
    source = f'data:image/{kind};base64,{base64.b64encode(content).decode()}'
    caption = escape(caption)
    return f'<figure class="{style}"><img alt="{caption}" src="{source}"><figcaption>{caption}</figcaption></figure>'


def chart(lines: Sequence[np.ndarray], caption: str, ticks: Sequence[str] = (), **settings: object) -> str:
    """Draw a line of (N, 2) points for each run, in its colour. ``settings`` are those of Matplotlib's axes."""
    width = 4.4 if ticks else 3.5
    canvas = Figure(figsize=(width, 2.7), layout='constrained')
    axes = canvas.subplots()
    for number, points in enumerate(lines):
        x, y = np.reshape(points, (-1, 2)).T
        marker = 'o' if len(points) < 30 else None
        axes.plot(x, y, color=_colour_of_run(number), marker=marker, clip_on=False)
    if ticks:
        axes.set_xticks(range(len(ticks)), ticks, fontsize=8)
    axes.set(**settings)
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(alpha=0.3)
    content = io.BytesIO()
    canvas.savefig(content, format='svg')
    return figure(content.getvalue(), 'svg+xml', caption)
