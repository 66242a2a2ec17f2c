"""Pictures of a spectrum: its coefficients, its influences and its weight by degree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import display, estimates, term_labels
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.results import Report
from jaxfourier._core.spectrum import Spectrum
from jaxfourier.plot import _along_outputs
from jaxfourier.plot._drawing import (
    BLUE,
    axes,
    bars,
    error_bars,
    estimates_of,
    largest_indices,
    spectrum_of,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(
    result: Report | Spectrum | Outputs[Any], ax: Axes | None = None, *, top: int = 15
) -> Axes:
    """The largest coefficients by name, with error bars where the result bounds its errors.

    For `Outputs`, each subset is a curve across the outputs, with a gap where a search did not find
    it. To fill the gaps, pass the search's result to `estimate_coefficients`, and draw that.

    Args:
        result: A spectrum, or the result of a search, an estimator or a learner, or `Outputs`.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most bars or curves.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.Spectrum.from_dict({(0,): 0.25, (1, 2): -0.75, (3,): 0.5}, 4)
        >>> ax = jf.plot.coefficients(spectrum, Figure().add_subplot(), top=2)
        >>> ax.get_title(), [float(bar.get_width()) for bar in ax.patches]
        ('Largest 2 of 3 coefficients', [-0.75, 0.5])
    """
    if isinstance(result, Outputs):
        return _along_outputs.coefficients(result, ax, top)
    spectrum = spectrum_of(result)
    terms = spectrum.top(top).to_dict()
    labels = [
        term_labels.label(subset, spectrum.space, spectrum.names, limit=14) for subset in terms
    ]
    ax = bars(ax, labels, np.array(list(terms.values())), getattr(result, "tolerance", None))
    ax.set(xlabel="coefficient", title=f"Largest {len(terms)} of {len(spectrum):,} coefficients")
    return ax


def influences(
    result: Estimates | Report | Spectrum | Outputs[Any],
    ax: Axes | None = None,
    *,
    top: int | None = None,
) -> Axes:
    """The `top` most influential variables, by default 15.

    Those of `jf.influences` come with their bounds. Those of a search or a learner cover only the
    terms found, and the title tells how much that leaves out. Several outputs give a heat map of
    outputs against variables, by default all of them.

    Args:
        result: A spectrum, a result that holds one, that of `jf.influences`, or `Outputs` of these.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most variables.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.Spectrum.from_dict({(2,): 0.5, (0, 2): 0.5}, 4)
        >>> ax = jf.plot.influences(spectrum, Figure().add_subplot())
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['x2', 'x0']
    """
    if isinstance(result, Outputs):
        rows = list(map(_influences, result))
        values, names = np.array([row[0] for row in rows]), rows[0][1]
        ax = _along_outputs.influences(result, values, names, ax, top)
        ax.set_title("Influence of each variable on each output" + _left_out(*result))
        return ax
    values, names = _influences(result)
    order = largest_indices(values, 15 if top is None else top)
    errors = error_bars(result)[:, order] if isinstance(result, Estimates) else None
    ax = bars(ax, [display.printable(names[i]) for i in order], values[order], errors)
    ax.set(xlabel="influence", title="Most influential variables" + _left_out(result))
    return ax


def _influences(result: Estimates | Report | Spectrum) -> tuple[np.ndarray, tuple[str, ...]]:
    """The influence and the name of each variable."""
    if isinstance(result, Estimates):
        values, names = (
            estimates_of(result, estimates.INFLUENCES, "influences").values,
            result.names,
        )
    else:
        spectrum = spectrum_of(result)
        values, names = spectrum.influences(), estimates.variable_names(spectrum.names, spectrum.n)
    return values, display.distinct(names)


def weight_by_degree(result: Report | Spectrum | Outputs[Any], ax: Axes | None = None) -> Axes:
    """The energy that the spectrum holds at each degree. The title tells what a result misses.

    For `Outputs`, each of the ten heaviest degrees is a curve across the outputs.

    Args:
        result: A spectrum, a result that holds one, or `Outputs` of these.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.exact_spectrum(jf.functions.majority(3), 3)
        >>> ax = jf.plot.weight_by_degree(spectrum, Figure().add_subplot())
        >>> [float(bar.get_height()) for bar in ax.patches]
        [0.0, 0.75, 0.0, 0.25]
    """
    if isinstance(result, Outputs):
        ax, left_out = _along_outputs.weight_by_degree(result, ax), _left_out(*result)
    else:
        weights, ax, left_out = spectrum_of(result).weight_by_degree(), axes(ax), _left_out(result)
        ax.bar(np.arange(len(weights)), weights, color=BLUE, edgecolor=BLUE, linewidth=0.5)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set_xlabel("degree |S|")
    ax.set(ylabel="sum of squared coefficients", title="Weight by degree" + left_out)
    return ax


def _left_out(*results: object) -> str:
    """A second line for a title: the share of f's variance that the terms found leave out."""
    reports = [result for result in results if isinstance(result, Report)]
    if not reports:
        return ""
    if np.isnan(explained := np.mean([report.explained for report in reports])):
        return "\nthe terms found leave out some of the variance"
    notes = ["on average"] * (len(reports) > 1) + ["noise included"] * reports[0].random
    text = f"\nthe terms found leave out {min(1, 1 - explained):.1%} of the variance"
    return text + f"\n({', '.join(notes)})" * bool(notes)
