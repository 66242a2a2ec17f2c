"""What all pictures share: colours, axes, bars, and the refusal of many outputs."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core.outputs import Outputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"  # readable with any colour blindness


def refuse_many(result: object) -> None:
    if isinstance(result, Outputs):
        raise ValueError(
            "this draws one output; pass result[j]. Only plot.influences draws them all"
        )


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def bars(ax: Axes | None, labels: list[str], values: np.ndarray, error: Any) -> Axes:
    ax = axes(ax)
    rows = np.arange(len(values))
    colours = [ORANGE if value < 0 else BLUE for value in values]
    ax.barh(rows, values, xerr=error if len(rows) else None, color=colours or BLUE, capsize=2)
    # Names are the user's text: a dollar sign in one must not start a formula.
    wrapped = [textwrap.fill(label, 44, max_lines=2, placeholder=" ...") for label in labels]
    ax.set_yticks(rows, wrapped, parse_math=False, usetex=False, fontsize="small")
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.axvline(0, color="black", linewidth=0.6)
    return ax
