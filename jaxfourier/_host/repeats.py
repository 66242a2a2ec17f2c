"""Testing that f repeats itself: evaluate points again in other batches, and measure the gaps.

Unless f is random, every guarantee assumes that it gives a point one value. A pure JAX function of
one point does so by construction. A *gap* is the absolute difference between two answers at one
point; "The audit" in docs/proofs.md bounds its mean. Values here are float64[points, outputs].
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

Ask = Callable[[np.ndarray], np.ndarray]  # from packed points to f's values

FIRST_POINTS = 28  # evaluated again at the start, so that an obvious fault fails before the work
CHECK_SHARE = 1 / 20  # the largest share of queries for checks, until there is a result to certify
_BET = 7 / 8  # λ in the proof; at 1, a single gap of f's whole range would make the bound infinite
# Points are evaluated again in one large batch and this many small ones. If f tosses a coin for
# each batch, all ten match the first answers only once in 1000 runs.
_SMALL_BATCHES = 9
# The units in the last place (ulps) by which another order of summation may move a value.
_ULPS = {np.dtype(jnp.bfloat16): 1, np.dtype("f2"): 2, np.dtype("f4"): 16, np.dtype("f8"): 16}
_MIN_ULPS = 2  # of float32 or float64: always allowed, even for a constant f
_MAX_ROUNDING_RATIO = 8  # no single gap over this many times `_rounding` counts as rounding
_MAX_ROUNDING_SHARE = 1 / 8  # `_rounding` guesses at most this share of f's standard deviation
_EXACT_INTEGERS = 2**23  # integers below this are taken as exact; above it, every float32 is one


class AllowedGap(NamedTuple):
    """By how much two answers at one point may differ. It is enough to meet either limit."""

    mean: float = 0.0  # on the mean gap, which bounds the change in any coefficient
    relative_rms: float = 0.0  # on the root mean square gap, divided by f's standard deviation


# For calls that are given no accuracy. The tight gap is for exact results, and is about the error
# of half precision. The loose gap is for results that do not claim to be exact.
TIGHT_GAP = AllowedGap(relative_rms=2e-3)
LOOSE_GAP = AllowedGap(relative_rms=1 / 16)


class Mismatch(ValueError):
    """f gave one point two answers that are too far apart."""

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
    """How many points must show no gap to prove a mean gap under `share` of f's range.

    The proof fails with probability `delta`.
    """
    return math.ceil(math.log(1 / delta) / (_BET * share))


def share_for(points: int, delta: float) -> float:
    """The inverse of `points_for`."""
    return math.log(1 / delta) / (_BET * points)


class GapTest(NamedTuple):
    """Decides whether the gaps between f's answers are small enough."""

    allowed_gap: AllowedGap
    bound: float  # on |f|
    reference: np.ndarray  # a sample of f's values, for their standard deviation and precision

    def gap(self, first: np.ndarray, again: np.ndarray, points: int = 0) -> float:
        """Return the mean gap of the worst output, or raise `Mismatch` if it is not allowed.

        A gap d counts as -(R/λ) ln(1 - λd/R), where R is f's range, as in Lemma 5 of
        docs/proofs.md. That is about d for small gaps. If these answers are only the first of
        `points` in all, the rest count as having no gap.
        """
        points, scale, worst = points or len(first), 2 * self.bound / _BET, 0.0
        for output in np.flatnonzero((first != again).any(axis=0)):
            reference, gaps = self.reference[:, output], np.abs(first[:, output] - again[:, output])
            counted = (
                -scale * np.log1p(-np.minimum(gaps / scale, _BET)) if scale < math.inf else gaps
            )
            counted = np.maximum(counted, gaps)  # a second answer may lie beyond the bound
            # Rounding moves many answers a little, so it cannot explain a few large gaps.
            rounding = _rounding(reference)
            rounding *= gaps.max() <= _MAX_ROUNDING_RATIO * rounding
            mean, allowed = counted.sum() / points, max(self.allowed_gap.mean, rounding)
            allowed_rms = self.allowed_gap.relative_rms * reference.std()
            if not (mean <= allowed or np.linalg.norm(gaps) <= allowed_rms * math.sqrt(points)):
                row = gaps.argmax()
                raise Mismatch(first[row, output], again[row, output], max(allowed, allowed_rms))
            worst = max(worst, float(mean))
        return worst

    def requery(self, ask: Ask, points: np.ndarray, values: np.ndarray) -> float:
        """Evaluate the points again, in batches of several sizes, and return the `gap`."""
        half = -(-len(points) // 2)
        again = [ask(points[:half])]
        # Test the large batch first, since batch normalisation may crash on a single row.
        self.gap(values[:half], again[0], len(points))
        again += [
            ask(batch) for batch in np.array_split(points[half:], _SMALL_BATCHES) if len(batch)
        ]
        return self.gap(values, np.concatenate(again))


def _rounding(values: np.ndarray) -> float:
    """The gap that rounding could explain, given a sample of f's values.

    f's precision is guessed as the narrowest float type that holds them all. The guess may be too
    coarse, since values like 100 ± 0.5 fit any type, so the result is limited to a share of their
    standard deviation.
    """
    largest = float(np.abs(values).max())
    if largest < _EXACT_INTEGERS and (values == np.rint(values)).all():
        return 0.0
    with np.errstate(over="ignore"):
        fitting = [dtype for dtype in _ULPS if (values.astype(dtype).astype(float) == values).all()]
    ulps = [float(jnp.finfo(dtype).eps) * largest for dtype in fitting]
    full_ulp = ulps[-2] if len(ulps) > 1 else ulps[0]  # float32's if that fits, else float64's
    guessed = min(_ULPS[fitting[0]] * ulps[0], _MAX_ROUNDING_SHARE * float(values.std()))
    return max(guessed, _MIN_ULPS * full_ulp)
