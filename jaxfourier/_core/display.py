"""Terms as short tables, in text and in HTML."""

import html
from collections.abc import Sequence

from jaxfourier._kernels.bits import Subset

ROWS = 10
_SHOWN_VARIABLES = 8


def label(subset: Subset, names: Sequence[str] | None, limit: int | None = _SHOWN_VARIABLES) -> str:
    shown = [printable(names[i]) if names else f"x{i}" for i in subset[:limit]]
    if len(shown) < len(subset):
        shown.append(f"... {len(subset) - len(shown)} more")
    return "{" + ", ".join(shown) + "}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(name: str) -> str:
    """Escape control characters, which would otherwise steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)


def as_text(heading: Sequence[str], rows: Sequence[tuple[str, float]], total: int) -> str:
    lines = [*heading]
    if rows:
        lines += [f"{'coefficient':>12}  subset", *(f"{c:>+12.4g}  {s}" for s, c in rows)]
    if total > len(rows):
        lines.append(f"{'...':>12}  and {total - len(rows):,} more")
    return "\n".join(lines)


def as_html(heading: Sequence[str], rows: Sequence[tuple[str, float]], total: int) -> str:
    cells = [(f"{value:+.4g}", html.escape(subset)) for subset, value in rows]
    if total > len(rows):
        cells.append(("...", f"and {total - len(rows):,} more"))
    body = "".join(f'<tr><td>{c}</td><td style="text-align:left">{s}</td></tr>' for c, s in cells)
    # The classes stop notebooks from typesetting a name that holds dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{"<br>".join(map(html.escape, heading))}'
        f"</p><table><tr><th>coefficient</th><th>subset</th></tr>{body}</table></div>"
    )
