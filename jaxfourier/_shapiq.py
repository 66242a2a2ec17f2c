"""Handing a spectrum to shapiq."""

from typing import Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.spectrum import Spectrum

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
        raise ValueError("to_shapiq takes a Spectrum; from a result, pass result.spectrum")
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

    # shapiq's plots expect a value for every single player.
    values: dict[tuple[int, ...], float] = {(): 0.0} | {(i,): 0.0 for i in range(spectrum.n)}
    values |= spectrum.interactions(_INDICES[index], order)
    baseline = values[()] = values[()] if index == "FBII" else float(np.sum(spectrum.values))
    result = shapiq.InteractionValues(
        values=values,
        index="SII" if index == "k-SII" else index,
        max_order=order,
        min_order=0,
        n_players=spectrum.n,
        baseline_value=baseline,
    )
    if index == "k-SII":
        from shapiq.game_theory.aggregation import aggregate_base_interaction

        return aggregate_base_interaction(result)
    return result
