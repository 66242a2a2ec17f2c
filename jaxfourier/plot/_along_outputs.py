"""The pictures of `_spectra` for `Outputs`, such as a network's checkpoints, all on one Axes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import checks, display, term_labels
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Found
from jaxfourier._core.term_format import Term
from jaxfourier.plot._drawing import axes, label_ticks, limits, shortened, spectrum_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOURS = 10  # in matplotlib's default cycle
_LINE_STYLES = "-", "--", ":"  # the style changes each time that the colours repeat
_LEGEND_COLUMNS = 40  # the most characters of a label


def coefficients(outputs: Outputs[Any], ax: Axes | None, top: int) -> Axes:
    """A curve for each subset that is among the largest, with a gap where a search missed it."""
    spectra = list(map(spectrum_of, outputs))
    top, largest = checks.integer("top", top, 0), dict[Term, float]()
    for spectrum in spectra:
        for subset, value in spectrum.top(top).to_dict().items():
            largest[subset] = max(abs(value), largest.get(subset, 0.0))
    subsets = sorted(largest, key=largest.__getitem__, reverse=True)[:top]
    values = np.array(
        [
            [h[s] if s in h or not isinstance(result, Found) else np.nan for s in subsets]
            for h, result in zip(spectra, outputs, strict=True)
        ]
    )
    errors = np.array([[getattr(result, "tolerance", None) or 0.0] for result in outputs])
    labels = [term_labels.label(subset, spectra[0].space, spectra[0].names) for subset in subsets]
    ax = _draw(ax, outputs, values, labels, errors)
    ax.set(ylabel="coefficient", title=f"The {len(subsets)} largest coefficients of any output")
    return ax


def weight_by_degree(outputs: Outputs[Any], ax: Axes | None) -> Axes:
    """A curve for each of the degrees that hold the most weight in any output."""
    each = [spectrum_of(result).weight_by_degree() for result in outputs]
    weights = np.array([np.pad(row, (0, max(map(len, each)) - len(row))) for row in each])
    heaviest = np.argsort(-weights.max(axis=0), kind="stable")[:_COLOURS]
    degrees = np.sort(heaviest[weights[:, heaviest].any(axis=0)])
    return _draw(ax, outputs, weights[:, degrees], [f"degree {k}" for k in degrees], np.zeros(1))


def influences(
    outputs: Outputs[Any],
    values: np.ndarray,
    names: tuple[str, ...],
    ax: Axes | None,
    top: int | None,
) -> Axes:
    """A heat map of values[outputs, n], for the `top` variables that are largest in any output."""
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
    return ax


def _draw(
    ax: Axes | None,
    outputs: Outputs[Any],
    values: np.ndarray,
    labels: list[str],
    errors: np.ndarray,
) -> Axes:
    """A curve for each column of values[outputs, curves], in a band of ± `errors`."""
    ax, x = axes(ax), np.arange(len(outputs))
    lower, upper, lines = values - errors, values + errors, []
    for k, label in enumerate(labels):
        style = "." + _LINE_STYLES[k // _COLOURS % len(_LINE_STYLES)]
        lines += ax.plot(x, values[:, k], style, label=shortened(label, _LEGEND_COLUMNS))
        if errors.any():
            colour = lines[-1].get_color()
            ax.fill_between(x, lower[:, k], upper[:, k], color=colour, alpha=0.12, lw=0)
    if lines:
        legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
        for entry in legend.get_texts():
            entry.set(parse_math=False, usetex=False)
    if outputs.names:
        label_ticks(ax.xaxis, output_labels(outputs))
        ax.tick_params(axis="x", labelrotation=90)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="output", ylim=limits(values, lower, upper))
    return ax
