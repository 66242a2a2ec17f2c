"""shapiq's SPEX and ProxySPEX, as learners. They need `shapiq[sparse,proxy]`."""

import contextlib
import io
import warnings

import numpy as np
from shapiq.approximator import SPEX, ProxySPEX

from bench.cases.models import Target


def _surrogate(peer: type, fn: Target, n: int, budget: int, seed: int) -> Target:
    """Run a peer, and return its whole Möbius surrogate, before any cut to a maximum order."""
    moebius: dict[tuple[int, ...], float] = {}

    class Recording(peer):
        def _process_moebius(self, moebius_transform):
            moebius.update(moebius_transform)
            return super()._process_moebius(moebius_transform)

    # LightGBM prints tens of thousands of lines at its defaults.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        Recording(n=n, random_state=seed).approximate(
            budget, lambda coalitions: fn(np.where(coalitions, -1, 1).astype(np.float32))
        )

    def predict(x: np.ndarray) -> np.ndarray:
        present, total = np.ascontiguousarray(x.T < 0), np.zeros(len(x))
        for subset, value in moebius.items():
            total += value * present[list(subset)].all(axis=0)
        return total

    return predict


def proxyspex(fn: Target, n: int, budget: int, seed: int) -> Target:
    """The surrogate that ProxySPEX, at its defaults, builds from `budget` queries."""
    return _surrogate(ProxySPEX, fn, n, budget, seed)


def spex(fn: Target, n: int, budget: int, seed: int) -> Target | None:
    """The surrogate that SPEX builds at its defaults, or None if it refuses so small a budget."""
    try:
        return _surrogate(SPEX, fn, n, budget, seed)
    except ValueError as error:
        if "Insufficient budget" in str(error):
            return None
        raise
