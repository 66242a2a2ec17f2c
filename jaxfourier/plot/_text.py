"""A text with its words coloured by their values, and the pairs of them that interact."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core import checks, display
from jaxfourier._core.estimates import Estimates
from jaxfourier.plot._drawing import BLUE, ORANGE, axes, refuse_many, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT = 11  # the font size, in points
_LINE, _GAP = 1.8, 0.55  # the distances between lines and between words, in font sizes
_HEADING = 50  # points that a new figure leaves for its title and margins
_LONGEST = 32  # the most characters of a word, so that two words and a value fit on a line
_DARKEST = 0.7  # the opacity for the largest value, on which black text stays readable
_ROUNDING = 1e-6  # a value under this share of the payoffs is rounding error, and counts as zero


def text(found: Estimates, ax: Axes | None = None, *, top: int = 10) -> Axes:
    """The words in order, blue where a word's value is positive and orange where it is negative.

    Under them come the largest pairs whose 95% intervals leave out zero. A word that occurs twice
    is labelled there with its position, as in "the[3]".

    Args:
        found: The result of `jf.shapley_values`, or of `jf.interactions` for the pairs too.
        ax: The axes to draw on, where the font shrinks to fit; by default, those of a new figure.
        top: The most pairs.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> f = jf.from_masking(lambda texts: ["not bad" in t for t in texts], "not bad", "")
        >>> ax = jf.plot.text(jf.interactions(f, budget=4, key=0), Figure().add_subplot())
        >>> [each.get_text() for each in ax.texts]
        ['not', 'bad', 'not & bad: +1']
    """
    refuse_many(found)
    if not isinstance(found, Estimates) or not found.subsets:
        raise ValueError("this draws the result of jf.shapley_values or jf.interactions")
    sizes = np.array(list(map(len, found.subsets)))
    words, margins = np.flatnonzero(sizes == 1), (found.upper - found.lower) / 2
    strengths = np.abs(found.values)
    rounding = _ROUNDING * (strengths.max() + abs(found.baseline or 0))
    clear = np.flatnonzero((sizes == 2) & (strengths > margins + rounding))
    pairs = clear[np.argsort(-strengths[clear], kind="stable")[: checks.integer("top", top, 0)]]
    names = tuple(shortened(display.printable(found.names[i]), _LONGEST) for i in words)
    labels, shown, distinct = list(names), np.r_[words, pairs], display.distinct(names)
    for i in pairs:
        value = f"{found.values[i]:+.3g}" + f" ± {margins[i]:.2g}" * bool(margins[i])
        labels.append(" & ".join(distinct[player] for player in found.subsets[i]) + f": {value}")

    is_new, ax = ax is None, axes(ax)
    width, height = np.multiply(ax.get_window_extent().size, 72 / ax.figure.dpi)
    size, widths = float(_FONT), _widths(labels[: len(words)])
    if is_new:
        height = size * _layout(widths, width / size, len(pairs))[-1, 1]
        ax.figure.set_figheight((height + _HEADING) / 72)  # type: ignore[union-attr]
    while size * (offsets := _layout(widths, width / size, len(pairs)))[-1, 1] > height:
        size *= 0.9

    largest = strengths[shown].max()
    for label, value, (left, down) in zip(labels, found.values[shown], size * offsets, strict=True):
        colour = ORANGE if value < 0 else BLUE, _DARKEST * abs(value) / (largest or 1)
        ax.annotate(
            label,
            (0, 1),
            (left, -down),
            xycoords="axes fraction",
            textcoords="offset points",
            fontsize=size,
            bbox={"facecolor": colour, "edgecolor": "none", "pad": size * _GAP / 3},
            parse_math=False,  # a dollar sign must not start a formula
            usetex=False,
            in_layout=False,
        )
    title = f"Blue raises the output and orange lowers it, by up to {largest:.3g}"
    if (sizes == 2).any():
        title += (
            f"\nPairs whose intervals exclude 0: {len(clear):,}, of which {len(pairs)} are shown"
        )
    ax.set_title(title, loc="left", fontsize="small")
    ax.set_axis_off()
    return ax


def _widths(words: list[str]) -> list[float]:
    """The width of each word, in font sizes."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=1)
    return [text_to_path.get_text_width_height_descent(word, font, False)[0] for word in words]


def _layout(widths: list[float], line_width: float, pairs: int) -> np.ndarray:
    """[words + pairs, 2]: offsets to the right and down, in font sizes.

    The words wrap at `line_width`. Under them, each pair has a line of its own.
    """
    offsets, left, line = [], 0.0, 1
    for width in widths:
        if left and left + width > line_width:
            left, line = 0.0, line + 1
        offsets.append((left, _LINE * line))
        left += width + _GAP
    return np.array(offsets + [(0, _LINE * (line + 1.5 + row)) for row in range(pairs)])
