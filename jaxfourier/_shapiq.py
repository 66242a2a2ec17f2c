"""Handing a spectrum to shapiq."""

import itertools
import math
from typing import Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels.bits import Subset

_MOST_LISTED = 10**5  # past this, a set whose value is zero is left out; shapiq reads it as zero
_INDICES = {
    "SV": "shapley",
    "SII": "shapley",
    "k-SII": "shapley",
    "BV": "banzhaf",
    "BII": "banzhaf",
    "FBII": "faith-banzhaf",
    "Moebius": "moebius",
}


def to_shapiq(spectrum: Spectrum, index: str = "k-SII", order: int | None = None) -> Any:
    """Convert a spectrum to `shapiq.InteractionValues`, so that shapiq's plots apply.

    The game is v(T) = h(x) with x_i = -1 for i in T. It needs the extra `shapiq`.

    Args:
        spectrum: The spectrum of the game.
        index: "SV", "SII", "k-SII", "BV", "BII", "FBII" or "Moebius".
        order: The size of the largest interaction: 1 for "SV" and "BV", and by default 2 otherwise.
    """
    if not isinstance(spectrum, Spectrum):
        raise ValueError(
            "to_shapiq takes a Spectrum; from a result, pass result.spectrum, or "
            "result[j].spectrum for one of its outputs"
        )
    if index not in _INDICES:
        raise ValueError(f"index must be one of {', '.join(_INDICES)}, not {index!r}")
    highest = 1 if index in ("SV", "BV") else spectrum.n
    order = checks.integer(
        f"the order of {index}", min(2, highest) if order is None else order, 1, highest
    )
    try:
        import shapiq
    except ImportError as error:
        raise ImportError("to_shapiq needs shapiq: pip install shapiq") from error

    def as_shapiq(values: dict[Subset, float], name: str) -> Any:
        listed = _in_order(values, spectrum.n, order)
        return shapiq.InteractionValues(
            values=listed,
            index=name,
            max_order=order,
            min_order=0,
            n_players=spectrum.n,
            baseline_value=baseline,
        )

    values = spectrum.interactions(_INDICES[index], order)
    baseline = values.get((), 0.0) if index == "FBII" else float(np.sum(spectrum.values))
    if index == "k-SII":
        from shapiq.game_theory.aggregation import aggregate_base_interaction

        values = aggregate_base_interaction(as_shapiq(values, "SII")).dict_values
    if index in ("SV", "k-SII"):  # these are efficient, so the empty set takes the rest
        values[()] = baseline
    return as_shapiq(values, index)


def _in_order(values: dict[Subset, float], n: int, order: int) -> dict[Subset, float]:
    """By size and then by player, as shapiq lists them, with zeros for the sizes that are short."""
    counts = itertools.accumulate(math.comb(n, size) for size in range(order + 1))
    sizes = sum(1 for _ in itertools.takewhile(lambda count: count <= _MOST_LISTED, counts))
    zeros = {s: 0.0 for size in range(sizes) for s in itertools.combinations(range(n), size)}
    return dict(sorted((zeros | values).items(), key=lambda item: (len(item[0]), item[0])))
