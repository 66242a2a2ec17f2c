"""Pictures of `Estimates`: concentration, noise stability and Shapley values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core import display, estimates
from jaxfourier._core.estimates import Estimates
from jaxfourier.plot._drawing import (
    BLUE,
    axes,
    bars,
    error_bars,
    estimates_of,
    largest_indices,
    limits,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINEAR_DEGREES = 130  # with more, the axis is logarithmic, so that low degrees can be read


def concentration(weights: Estimates, ax: Axes | None = None) -> Axes:
    """The weight of f up to each degree, inside its band.

    Args:
        weights: The result of `jf.concentration`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> weights = jf.concentration(lambda x: x[0] * x[1], 3, key=0, epsilon=0.05)
        >>> ax = jf.plot.concentration(weights, Figure().add_subplot())
        >>> ax.lines[0].get_ydata().round(1).tolist()
        [0.0, 0.0, 1.0, 1.0]
    """
    estimates_of(weights, estimates.WEIGHTS, "concentration")
    ax, degrees = axes(ax), np.arange(len(weights.values))
    text = f"bounds, with {display.probability(weights.delta, weights.bound)}"
    ax.fill_between(degrees, weights.lower, weights.upper, color=BLUE, alpha=0.25, lw=0, label=text)
    ax.plot(degrees, weights.values, color=BLUE, label="estimate")
    if len(degrees) > _LINEAR_DEGREES:
        ax.set_xscale("symlog", linthresh=10)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="degree k", ylabel="weight on |S| ≤ k", title="Fourier concentration")
    bottom, top = limits(weights.values, weights.lower, weights.upper)
    ax.set(xlim=(0, max(1, degrees[-1])), ylim=(max(0, bottom), top))
    ax.legend(loc="lower right")
    return ax


def noise_stability(measured: Estimates, ax: Axes | None = None) -> Axes:
    """The result of `jf.noise_stability` against ρ, with its bounds.

    Args:
        measured: The result of `jf.noise_stability`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> measured = jf.noise_stability(lambda x: x[0], 4, [0.2, 0.6, 1], key=0, epsilon=0.02)
        >>> ax = jf.plot.noise_stability(measured, Figure().add_subplot())
        >>> [round(float(y), 1) for y in ax.lines[0].get_ydata()]  # one variable's stability is ρ
        [0.2, 0.6, 1.0]
    """
    rhos = np.asarray(estimates_of(measured, estimates.NOISE_STABILITY, "noise_stability").at)
    ax, order = axes(ax), np.argsort(rhos)
    errors = error_bars(measured)[:, order]
    ax.errorbar(rhos[order], measured.values[order], errors, fmt=".-", color=BLUE, capsize=2)
    ax.set(xlabel="correlation ρ", ylabel="E[f(x) f(y)]", title="Noise stability")
    ax.set_ylim(limits(measured.values, measured.lower, measured.upper))
    return ax


def shapley_values(found: Estimates, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """The `top` largest Shapley values by name, with their 95% intervals.

    Args:
        found: The result of `jf.shapley_values`.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most bars.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> found = jf.shapley_values(lambda x: x[0] - 3 * x[2], 3, budget=8, key=0)
        >>> ax = jf.plot.shapley_values(found, Figure().add_subplot(), top=2)
        >>> [round(float(bar.get_width()), 6) for bar in ax.patches]
        [6.0, -2.0]
    """
    values = estimates_of(found, estimates.SHAPLEY_VALUES, "shapley_values").values
    order = largest_indices(values, top)
    labels = [display.printable(display.distinct(found.names)[i]) for i in order]
    ax = bars(ax, labels, values[order], error_bars(found)[:, order])
    title = f"Largest {len(order)} of {len(values):,} Shapley values"
    ax.set(xlabel=f"share of the change from the baseline, {found.baseline:.4g}", title=title)
    return ax
