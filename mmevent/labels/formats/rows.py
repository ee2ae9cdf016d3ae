"""The rows of numbers in a tool's text files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mmevent.utils.text_rows import is_comment, is_heading, numbered_lines, open_text, split_fields


def rows_of(path: Path, headings: list[list[str]] | None = None) -> Iterator[tuple[str, list[str]]]:
    """Give each row with its place, for messages. Titles and a header go to ``headings``, and comments nowhere."""
    has_begun = False
    with open_text(path) as file:
        for line_number, line in numbered_lines(file, path):
            fields = split_fields(line)
            if not fields or is_comment(line):
                continue
            if has_begun or not is_heading(fields) or 'BB_' in line.upper():
                has_begun = True
                yield f'{path}, line {line_number}', fields
            elif headings is not None:
                headings.append(fields)


def as_lines(lines: Sequence[str]) -> str:
    """Join lines into the text of a file, in which each ends with a line break."""
    return ''.join(f'{line}\n' for line in lines)
