"""Pictures of what is known of f: coefficients, influences, weights and Shapley values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import checks, display, estimates
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Report
from jaxfourier._core.spectrum import Spectrum, label
from jaxfourier.plot import _curves
from jaxfourier.plot._drawing import BLUE, axes, bars, label_ticks, limits, refuse_many, spectrum_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINEAR_DEGREES = 130  # past this, the low degrees would be too close to read


def coefficients(
    result: Report | Spectrum | Outputs[Any], ax: Axes | None = None, *, top: int = 15
) -> Axes:
    """The largest coefficients by name, with error bars where the result bounds its errors.

    Several outputs give a curve along them for each subset, with a gap where a search did not find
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
        return _curves.coefficients(result, ax, top)
    spectrum = spectrum_of(result)
    terms = spectrum.top(top).to_dict()
    labels = [label(spectrum, subset, 14) for subset in terms]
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
        return _heat_map(result, ax, top)
    values, names = _influences(result)
    order = _largest(values, 15 if top is None else top)
    errors = _errors(result)[:, order] if isinstance(result, Estimates) else None
    ax = bars(ax, [display.printable(names[i]) for i in order], values[order], errors)
    ax.set(xlabel="influence", title="Most influential variables" + _left_out(result))
    return ax


def _influences(result: Estimates | Report | Spectrum) -> tuple[np.ndarray, tuple[str, ...]]:
    if isinstance(result, Estimates):
        values, names = _measured(result, estimates.INFLUENCES, "influences").values, result.names
    else:
        spectrum = spectrum_of(result)
        values, names = spectrum.influences(), estimates.variable_names(spectrum.names, spectrum.n)
    return values, display.distinct(names)


def _largest(values: np.ndarray, top: int) -> np.ndarray:
    count = min(checks.integer("top", top, 0), np.count_nonzero(values))
    return np.argsort(-np.abs(values), kind="stable")[:count]


def _errors(measured: Estimates) -> np.ndarray:
    return np.array([measured.values - measured.lower, measured.upper - measured.values])


def _left_out(*results: object) -> str:
    """A second line for the title of a picture that rests on the terms found."""
    reports = [result for result in results if isinstance(result, Report)]
    if not reports:
        return ""
    if np.isnan(explained := np.mean([report.explained for report in reports])):
        return "\nthe terms found leave out some of the variance"
    notes = ["on average"] * (len(reports) > 1) + ["noise included"] * reports[0].random
    text = f"\nthe terms found leave out {min(1, 1 - explained):.1%} of the variance"
    return text + f"\n({', '.join(notes)})" * bool(notes)


def _heat_map(outputs: Outputs[Any], ax: Axes | None, top: int | None) -> Axes:
    rows = list(map(_influences, outputs))
    values, names = np.array([row[0] for row in rows]), rows[0][1]
    order = np.argsort(-values.max(axis=0), kind="stable")
    shown = np.sort(order if top is None else order[: checks.integer("top", top, 1)])
    ax = axes(ax)
    image = ax.imshow(
        values[:, shown], "Blues", aspect="auto", vmin=0, vmax=values.max(initial=0) or 1
    )
    ax.figure.colorbar(image, ax=ax, label="influence")
    variables = [display.printable(names[i]) for i in shown]
    label_ticks(ax.xaxis, variables)
    label_ticks(ax.yaxis, output_labels(outputs))
    ax.tick_params(axis="x", labelrotation=90)
    ax.set(xlabel="variable", ylabel="output")
    ax.set_title("Influence of each variable on each output" + _left_out(*outputs))
    return ax


def weight_by_degree(result: Report | Spectrum | Outputs[Any], ax: Axes | None = None) -> Axes:
    """The energy that the spectrum holds at each degree. The title tells what a result misses.

    Several outputs give a curve along them for each degree, or for the ten heaviest.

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
        ax, left_out = _curves.weight_by_degree(result, ax), _left_out(*result)
    else:
        weights, ax, left_out = spectrum_of(result).weight_by_degree(), axes(ax), _left_out(result)
        ax.bar(np.arange(len(weights)), weights, color=BLUE, edgecolor=BLUE, linewidth=0.5)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set_xlabel("degree |S|")
    ax.set(ylabel="sum of squared coefficients", title="Weight by degree" + left_out)
    return ax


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
    _measured(weights, estimates.WEIGHTS, "concentration")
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
    rhos = np.asarray(_measured(measured, estimates.NOISE_STABILITY, "noise_stability").at)
    ax, order = axes(ax), np.argsort(rhos)
    errors = _errors(measured)[:, order]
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
    values = _measured(found, estimates.SHAPLEY_VALUES, "shapley_values").values
    order = _largest(values, top)
    labels = [display.printable(display.distinct(found.names)[i]) for i in order]
    ax = bars(ax, labels, values[order], _errors(found)[:, order])
    title = f"Largest {len(order)} of {len(values):,} Shapley values"
    ax.set(xlabel=f"share of the change from the baseline, {found.baseline:.4g}", title=title)
    return ax


def _measured(result: object, title: str, function: str) -> Estimates:
    refuse_many(result)
    if not isinstance(result, Estimates) or result.title != title:
        raise ValueError(f"this draws the result of jf.{function}; measure f with that first")
    return result
