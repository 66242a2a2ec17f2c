"""Pictures of a family of functions, such as a network's checkpoints: curves along the outputs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.keys import Term
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Found
from jaxfourier._core.spectrum import label as term_label
from jaxfourier.plot._drawing import axes, label_ticks, limits, spectrum_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DEGREES = 10  # as many as have colours of their own
_LINES = "-", "--", ":"  # for each ten curves
_LEGEND_COLUMNS = 40


def coefficients(outputs: Outputs[Any], ax: Axes | None, top: int) -> Axes:
    """The subsets that are largest in any output. A search that did not find one leaves a gap."""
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
    labels = [term_label(spectra[0], subset) for subset in subsets]
    ax = _draw(ax, outputs, values, labels, errors)
    ax.set(ylabel="coefficient", title=f"The {len(subsets)} largest coefficients of any output")
    return ax


def weight_by_degree(outputs: Outputs[Any], ax: Axes | None) -> Axes:
    """The degrees that hold the most weight in any output."""
    each = [spectrum_of(result).weight_by_degree() for result in outputs]
    weights = np.array([np.pad(row, (0, max(map(len, each)) - len(row))) for row in each])
    heaviest = np.argsort(-weights.max(axis=0), kind="stable")[:_MOST_DEGREES]
    degrees = np.sort(heaviest[weights[:, heaviest].any(axis=0)])
    return _draw(ax, outputs, weights[:, degrees], [f"degree {k}" for k in degrees], np.zeros(1))


def _draw(
    ax: Axes | None,
    outputs: Outputs[Any],
    values: np.ndarray,
    labels: list[str],
    errors: np.ndarray,
) -> Axes:
    """A curve for each column of values, inside its band."""
    ax, places = axes(ax), np.arange(len(outputs))
    lower, upper, lines = values - errors, values + errors, []
    for k, label in enumerate(labels):
        style, text = "." + _LINES[k // 10 % len(_LINES)], label[:_LEGEND_COLUMNS]
        lines += ax.plot(places, values[:, k], style, label=text + "…" * (text != label))
        if errors.any():
            colour = lines[-1].get_color()
            ax.fill_between(places, lower[:, k], upper[:, k], color=colour, alpha=0.12, lw=0)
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
