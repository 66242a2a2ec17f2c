"""Asking points again in other batches, and judging the gaps between their two answers.

Unless f is random, every guarantee assumes that it gives a point one value. A pure JAX function of
one point does by construction. Values here are float64[points, outputs].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

Ask = Callable[[np.ndarray], np.ndarray]  # from packed points to f's values

FIRST_POINTS = 28  # asked again at once, so that a plain fault is refused before the work
FIRST_SHARE = 1 / 20  # of a budget: the most for checks, until there is something to certify
_STAKE = 7 / 8  # λ in the proof; at 1, a single gap of f's whole range would undo any audit
_BATCHES = 9  # after the first; if f tosses a coin for each, they all match once in 1000 runs
# Units in the last place by which another order of adding may move a value.
_LAST_BITS = {np.dtype(jnp.bfloat16): 1, np.dtype("f2"): 2, np.dtype("f4"): 16, np.dtype("f8"): 16}
_LEAST_BITS = 2  # of float32 or float64: so many pass even if nothing else varies
_MOST_ROUNDINGS = 8  # times its usual reach, the largest gap that rounding may explain
_OF_SPREAD = 1 / 8  # the most of f's standard deviation that rounding may excuse
_WHOLE = 2**23  # below this, rounding does not make whole numbers


class Harmless(NamedTuple):
    """By how much two answers at one point may differ. Either limit will do."""

    mean: float = 0.0  # no coefficient moves by more than the mean gap
    of_spread: float = 0.0  # the root mean square, over f's standard deviation


FOR_EXACT = Harmless(of_spread=2e-3)  # where no accuracy is given; half precision is about so good
GROSS = Harmless(of_spread=1 / 16)  # where none is known, and no exactness is claimed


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


def points_for(share: float, delta: float) -> int:
    """The points after which the gap that none showed is under this share of f's range."""
    return math.ceil(math.log(1 / delta) / (_STAKE * share))


def share_for(points: int, delta: float) -> float:
    """The inverse of `points_for`."""
    return math.log(1 / delta) / (_STAKE * points)


class Limits(NamedTuple):
    """What a gap is measured against. `bound` is on |f|, and `usual` shows f's spread."""

    harmless: Harmless
    bound: float
    usual: np.ndarray

    def gap(self, first: np.ndarray, again: np.ndarray, points: int = 0) -> float:
        """The gap that these answers show, in the worst output. Raises unless it is harmless.

        They may be the first of more `points`. A gap near f's whole range counts for more than
        its size, as docs/proofs.md has it.
        """
        points, reach, worst = points or len(first), 2 * self.bound / _STAKE, 0.0
        for output in np.flatnonzero((first != again).any(axis=0)):
            usual, gaps = self.usual[:, output], np.abs(first[:, output] - again[:, output])
            counted = (
                -reach * np.log1p(-np.minimum(gaps / reach, _STAKE)) if reach < math.inf else gaps
            )
            counted = np.maximum(counted, gaps)  # a second answer may lie beyond the bound
            # Rounding moves many answers a little. It is no excuse for a few that move far.
            rounding = _rounding(usual)
            rounding *= gaps.max() <= _MOST_ROUNDINGS * rounding
            mean, allowed = counted.sum() / points, max(self.harmless.mean, rounding)
            of_spread = self.harmless.of_spread * usual.std()
            if not (mean <= allowed or np.linalg.norm(gaps) <= of_spread * math.sqrt(points)):
                row = gaps.argmax()
                raise Mismatch(first[row, output], again[row, output], max(allowed, of_spread))
            worst = max(worst, float(mean))
        return worst

    def ask_again(self, ask: Ask, points: np.ndarray, values: np.ndarray) -> float:
        """The `gap`, with these points asked in batches of several sizes."""
        half = -(-len(points) // 2)
        again = [ask(points[:half])]
        # The first batch is judged at once: batch normalisation may refuse a single row.
        self.gap(values[:half], again[0], len(points))
        again += [ask(batch) for batch in np.array_split(points[half:], _BATCHES) if len(batch)]
        return self.gap(values, np.concatenate(again))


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
