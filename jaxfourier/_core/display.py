"""Printing results as short tables, in text and in HTML."""

import collections
import functools
import html
import math
from collections.abc import Sequence

Row = tuple[str, ...]  # a name, and its numbers as they are to be printed

ROWS = 10  # of a printed table, so that it fits a notebook cell
_TERM_COLUMNS = "coefficient", "subset"


@functools.lru_cache(maxsize=1)  # it is called again for each row of a table
def distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    """The names, with its position added to each one that is repeated, as in "the[3]"."""
    counts = collections.Counter(names)
    return tuple(f"{name}[{i}]" if counts[name] > 1 else name for i, name in enumerate(names))


def number(value: float, error: float | None = None) -> str:
    """A value with four significant digits, or with more if they are needed to show `error`."""
    digits = math.ceil(math.log10(abs(value) / error)) + 1 if error and error < abs(value) else 0
    return f"{value:+.{min(max(digits, 4), 15)}g}"


def probability(delta: float, bound: float) -> str:
    """An interval's confidence in words. With no bound on f it is not proved, and says "about"."""
    return f"probability {'about ' * (bound == math.inf)}{1 - delta:.12g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(name: str) -> str:
    """Escape control characters, which could steer a terminal. Zero-width joiners stay."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in name)


def as_text(
    heading: Sequence[str], rows: Sequence[Row], total: int, columns: Sequence[str] = _TERM_COLUMNS
) -> str:
    """A table of `rows`, which are the first of `total`, under the lines of `heading`."""
    lines = [*heading]
    cells = [columns, *map(_cells, rows)] if rows else []
    width = max([12, *(len(number) + 1 for *numbers, _ in cells for number in numbers)])
    for *numbers, name in cells:
        lines.append("".join(number.rjust(width) for number in numbers) + f"  {name}")
    if total > len(rows):
        lines.append(f"{'...':>{width}}  and {total - len(rows):,} more")
    return "\n".join(lines)


def as_html(
    heading: Sequence[str], rows: Sequence[Row], total: int, columns: Sequence[str] = _TERM_COLUMNS
) -> str:
    cells = list(map(_cells, rows))
    if total > len(rows):
        cells.append(["..."] * (len(columns) - 1) + [f"and {total - len(rows):,} more"])
    body = "".join(
        f"<tr><td>{'</td><td>'.join(numbers)}</td>"
        f'<td style="text-align:left">{html.escape(name)}</td></tr>'
        for *numbers, name in cells
    )
    return _table(heading, f"<tr><th>{'</th><th>'.join(columns)}</th></tr>{body}")


def lines_as_html(heading: str, labels: Sequence[str], lines: Sequence[str]) -> str:
    """An HTML table with a label and a line of text in each row."""
    row = '<tr><th>{}</th><td style="text-align:left">{}</td></tr>'.format
    return _table([heading], "".join(map(row, map(html.escape, labels), map(html.escape, lines))))


def _table(heading: Sequence[str], rows: str) -> str:
    # The classes stop notebooks from typesetting a name that holds dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{"<br>".join(map(html.escape, heading))}'
        f"</p><table>{rows}</table></div>"
    )


def _cells(row: Row) -> list[str]:
    """A row in the order of the printed columns, where the name comes last."""
    name, *numbers = row
    return [*numbers, name]
