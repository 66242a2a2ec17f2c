"""What all pictures share: colours, axes and their limits, bars, and reading a result."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.results import Report
from jaxfourier._core.spectrum import Spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#999999"  # readable with any colour blindness

_MAX_TICKS, _TICK_COLUMNS = 40, 20  # the most labels along an axis, and characters in each
# As shares of the values' range: how far an axis extends to show error bars, and its margin.
_BAND, _MARGIN = 0.3, 0.05


def refuse_many(result: object) -> None:
    if isinstance(result, Outputs):
        raise ValueError("this draws one output; pass result[j]")


def spectrum_of(result: Report | Spectrum) -> Spectrum:
    if not isinstance(result, Report | Spectrum):
        raise ValueError(f"expected a result or a Spectrum, not {type(result).__name__}")
    return result.spectrum if isinstance(result, Report) else result


def estimates_of(result: object, title: str, function: str) -> Estimates:
    """`result`, checked to be the kind of estimates with this title, which jf.`function` makes."""
    refuse_many(result)
    if not isinstance(result, Estimates) or result.title != title:
        raise ValueError(f"this draws the result of jf.{function}; measure f with that first")
    return result


def error_bars(measured: Estimates) -> np.ndarray:
    """[2, values]: the distances down to the lower bounds and up to the upper bounds."""
    return np.array([measured.values - measured.lower, measured.upper - measured.values])


def largest_indices(values: np.ndarray, top: int) -> np.ndarray:
    """The indices of the `top` nonzero values of the largest magnitude, largest first."""
    count = min(checks.integer("top", top, 0), np.count_nonzero(values))
    return np.argsort(-np.abs(values), kind="stable")[:count]


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def limits(values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """The limits of an axis that shows the values. Bounds far beyond them are cut off."""
    low, high = (np.nanmin(values), np.nanmax(values)) if values.size else (0.0, 0.0)
    reach = _BAND * (high - low or abs(high)) or np.inf
    low = max(np.nanmin(lower, initial=low), low - reach)
    high = min(np.nanmax(upper, initial=high), high + reach)
    margin = _MARGIN * (high - low) or 1.0
    return float(low - margin), float(high + margin)


def shortened(label: str, columns: int) -> str:
    return label[: columns - 1] + "…" if label[columns:] else label


def label_ticks(axis: Axis, labels: list[str]) -> None:
    """Label ticks with the user's text, shortened, and skip some if there are too many."""
    ticks = range(0, len(labels), 1 + len(labels) // _MAX_TICKS)
    texts = [shortened(labels[i], _TICK_COLUMNS) for i in ticks]
    axis.set_ticks(ticks, texts, parse_math=False, usetex=False, fontsize="x-small")


def bars(ax: Axes | None, labels: list[str], values: np.ndarray, error: Any) -> Axes:
    """Horizontal bars, the first on top. `error` is None, one number, or as from `error_bars`."""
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
