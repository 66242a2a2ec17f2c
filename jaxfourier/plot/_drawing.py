"""What all pictures share: colours, axes and their limits, bars, and reading a result."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core.outputs import Outputs
from jaxfourier._core.results import Report
from jaxfourier._core.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"  # readable with any colour blindness

_MOST_TICKS, _TICK_COLUMNS = 40, 20  # labels along one side, and their length
_BAND, _MARGIN = 0.3, 0.05  # of the data's range: the most room for a band, and the room past it


def refuse_many(result: object) -> None:
    if isinstance(result, Outputs):
        raise ValueError("this draws one output; pass result[j]")


def spectrum_of(result: Report | Spectrum) -> Spectrum:
    if not isinstance(result, Report | Spectrum):
        raise ValueError(f"expected a result or a Spectrum, not {type(result).__name__}")
    return result.spectrum if isinstance(result, Report) else result


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def limits(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """Those of an axis that holds the values. A band that would dwarf them is cut off."""
    low, high = (np.nanmin(values), np.nanmax(values)) if values.size else (0.0, 0.0)
    room = _BAND * (high - low or abs(high)) or np.inf
    low = max(np.nanmin(lower, initial=low), low - room)
    high = min(np.nanmax(upper, initial=high), high + room)
    margin = _MARGIN * (high - low) or 1.0
    return float(low - margin), float(high + margin)


def shortened(label: str, columns: int) -> str:
    return label[: columns - 1] + "…" if label[columns:] else label


def label_ticks(axis: Axis, labels: list[str]) -> None:
    """With the user's own text, or as much of it as fits."""
    places = range(0, len(labels), 1 + len(labels) // _MOST_TICKS)
    texts = [shortened(labels[i], _TICK_COLUMNS) for i in places]
    axis.set_ticks(places, texts, parse_math=False, usetex=False, fontsize="x-small")


def bars(ax: Axes | None, labels: list[str], values: np.ndarray, error: Any) -> Axes:
    ax = axes(ax)
    rows = np.arange(len(values))
    colours = [ORANGE if value < 0 else BLUE for value in values]
    ax.barh(rows, values, xerr=error if len(rows) else None, color=colours or BLUE, capsize=2)
    # Names are the user's text: a dollar sign in one must not start a formula.
    wrapped = [textwrap.fill(label, 44, max_lines=2, placeholder=" ...") for label in labels]
    ax.set_yticks(rows, wrapped, parse_math=False, usetex=False, fontsize="small")
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    below, above = np.broadcast_to(0 if error is None else error, (2, len(values)))
    ax.set_xlim(limits(np.r_[0, values], values - below, values + above))
    ax.axvline(0, color="black", linewidth=0.6)
    return ax
