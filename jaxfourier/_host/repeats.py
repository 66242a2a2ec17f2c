"""The check that f repeats itself. Unless f is random, every guarantee assumes that it does.

A pure JAX function of one point does by construction. A host function, a callback or a batched
function is asked a few points again, in other batches. Values here are float64[points, outputs].
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxfourier._core.randomness import Stream

Ask = Callable[[np.ndarray], np.ndarray]  # from packed points to f's values

# The batches in which a host function is asked again. If it tosses one coin for each batch, all of
# them match the first once in 1000 runs.
_BATCHES = (11, 1, 1, 1, 1, 1, 1, 1, 1, 9)
# Units in the last place by which another order of adding may move a value.
_LAST_BITS = {np.dtype(jnp.bfloat16): 1, np.dtype("f2"): 2, np.dtype("f4"): 16, np.dtype("f8"): 16}
_LEAST_BITS = 2  # of float32 or float64: so many pass even if nothing else varies
_OF_SPREAD = 1 / 8  # the most of f's standard deviation that rounding may excuse
_WHOLE = 2**23  # below this, rounding does not make whole numbers
_LEAST_QUERIES, _BUDGET_SHARE = 16, 1 / 8  # a small budget gets a shorter check

HOST_QUERIES = sum(_BATCHES)


class Harmless(NamedTuple):
    """By how much two answers may differ on average: the larger of these.

    No coefficient moves by more than that average.
    """

    absolute: float = 0.0
    of_spread: float = 1e-3  # times f's standard deviation; half precision is about this good


class Mismatch(ValueError):
    """One point has had two answers."""

    def __init__(self, first: float, again: float, allowed: float) -> None:
        super().__init__(first, again, allowed)
        self.first, self.again, self.allowed = first, again, allowed

    def __str__(self) -> str:
        return (
            f"f does not repeat itself: one point gave {self.first:.7g}, and {self.again:.7g} in "
            f"another batch, where the accuracy asked for allows a gap of {self.allowed:.2g}. If f "
            "uses batch statistics or dropout, put the model in evaluation mode. If it samples, as "
            "an imputer does, draw that sample once, outside f. If each row has noise of its own, "
            "study its mean with from_numpy(f, random=True) or from_random(f). If it thresholds a "
            "sum that can tie, move the threshold off the tie"
        )


def check_host(
    ask: Ask,
    points: np.ndarray,
    values: np.ndarray,
    budget: float,
    spare: float,
    harmless: Harmless,
) -> bool:
    """Ask again some of the points to which one batch gave these values. False if too few fit."""
    queries = int(min(HOST_QUERIES, max(_LEAST_QUERIES, _BUDGET_SHARE * budget), spare))
    rows = np.resize(Stream.of(0).generator().permutation(len(points)), queries)
    ask_again(ask, points, values, rows, harmless)
    return queries >= _LEAST_QUERIES


def ask_again(
    ask: Ask, points: np.ndarray, values: np.ndarray, rows: np.ndarray, harmless: Harmless
) -> None:
    """Raise unless these rows get their values again, in batches of several sizes."""
    batches = [batch for batch in np.split(rows, np.cumsum(_BATCHES)) if len(batch)]
    # The first batch is judged at once: batch normalisation may refuse a single row.
    for group in batches[:1], batches[1:]:
        if group:
            again = np.concatenate([ask(points[batch]) for batch in group])
            compare(values[np.concatenate(group)], again, values, harmless)


def compare(first: np.ndarray, again: np.ndarray, seen: np.ndarray, harmless: Harmless) -> None:
    """Raise unless the answers agree, in each output. `seen` gives its scale."""
    for output in np.flatnonzero((first != again).any(axis=0)):
        usual, gaps = seen[:, output], np.abs(first - again)[:, output]
        allowed = max(harmless.absolute, harmless.of_spread * usual.std(), _rounding(usual))
        if not gaps.mean() <= allowed:
            raise Mismatch(first[gaps.argmax(), output], again[gaps.argmax(), output], allowed)


def _rounding(values: np.ndarray) -> float:
    """How far the last bits reach, in the narrowest type that holds all these values.

    That type is a guess, since 100 ± 0.5 fits any. So it excuses little of what varies.
    """
    largest = float(np.abs(values).max())
    if largest < _WHOLE and (values == np.rint(values)).all():
        return 0.0
    with np.errstate(over="ignore"):
        fitting = [
            dtype for dtype in _LAST_BITS if (values.astype(dtype).astype(float) == values).all()
        ]
    last = [float(jnp.finfo(dtype).eps) * largest for dtype in fitting]
    in_full = last[-2] if len(last) > 1 else last[0]
    likely = min(_LAST_BITS[fitting[0]] * last[0], _OF_SPREAD * float(values.std()))
    return max(likely, _LEAST_BITS * in_full)
