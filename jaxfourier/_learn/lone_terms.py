"""Scans for the terms that a search by neighbours misses, because no heavy term lies beside them.

A scan reads a model's residual, and returns *leads*: subsets that are one variable short of a term
that stands out in it. `noise` is the standard deviation of Σ residual χ_S, if S is no term.
"""

import math
from collections.abc import Callable

import numpy as np

from jaxfourier._core.rebasing import grouped
from jaxfourier._estimate.estimators import cube_coefficients
from jaxfourier._kernels import bits
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.ridge import BLOCK, PARENTS, TrainingSet

Scan = Callable[[TrainingSet, np.ndarray, float, Coding], np.ndarray]

_LEADS = PARENTS // 4  # of one kind, so that the model's own terms keep some places
_TRANSFORM_BITS = 26  # each further bit would double the time of a scan
_TABLE = 2**20  # cells that are transformed at once, which a cache holds
_WITNESSES = 8  # rows that could refute a parity; each halves the chance of an accident


def universal_threshold(log_count: float | np.ndarray) -> np.ndarray:
    """Standard errors that the largest of so many estimates of zero rarely reaches."""
    return np.asarray(np.sqrt(2 * log_count + 4))


def pairs_and_triples(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Score every pair, and every triple if there are few enough."""
    singles = np.eye(examples.n, dtype=bool)
    # Each degree reads as many rows as its allowance of multiplications covers.
    degrees = [(singles, 2**36)] if coding.most_bits >= 2 else []
    if coding.most_bits >= 3 and 3 <= examples.n <= 256:
        i, j = np.triu_indices(examples.n, 1)
        degrees.append((singles[i] | singles[j], 2**32))
    leads = singles[:0]
    for subsets, multiplications in degrees:
        read = residual[: max(BLOCK, multiplications // subsets.size)]
        parts = np.split(subsets, range(PARENTS, len(subsets), PARENTS))
        peaks = np.concatenate(
            [np.abs(examples.neighbour_products(part, read) * ~part).max(axis=1) for part in parts]
        )
        deviation = noise * math.sqrt(len(read) / examples.rows)
        least = deviation * universal_threshold(math.log(subsets.size))
        top = np.argsort(-peaks)[:_LEADS]
        leads = np.concatenate([leads, subsets[top[peaks[top] > least]]])
    return leads[~(leads & (examples.variances == 0)).any(axis=1)]


def by_transform(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Score every subset, by the transform of a table that holds the residuals at their points."""
    varying = np.flatnonzero(examples.variances)
    least = noise * universal_threshold(len(varying) * math.log(2))
    if not 0 < len(varying) <= _TRANSFORM_BITS or np.abs(residual).sum() <= least:
        return np.zeros((0, examples.n), bool)
    points = examples.points()
    places = sum((points[:, i // 32] >> i % 32 & 1) << k for k, i in enumerate(varying.tolist()))
    size, scores = min(2 ** len(varying), _TABLE), dict[int, float]()
    # The subsets that share their high bits take one table, of the residual times their character.
    for high in range(0, 2 ** len(varying), size):
        table = np.zeros(size, np.float32)
        signed = np.where(np.bitwise_count(places & high) % 2, -residual, residual)
        np.add.at(table, places % size, signed.astype(np.float32))
        sizes = np.abs(np.asarray(cube_coefficients(table)))
        low = np.flatnonzero(sizes > np.float32(least / size))
        low = low[np.bitwise_count(high + low) <= coding.most_bits]
        scores |= {high + j: sizes[j] for j in low[np.argsort(-sizes[low])[:_LEADS]].tolist()}
    top = np.array(sorted(scores, key=scores.__getitem__, reverse=True)[:_LEADS], np.uint32)
    terms = np.zeros((len(top), examples.n), bool)
    terms[:, varying] = bits.unpack_masks(top[:, None], len(varying))
    return _one_short(terms)


def by_elimination(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Look for a term of any length that outweighs all the rest of the residual, on every row."""
    return _one_short(exact_parity(examples.points(), residual, coding))


def _one_short(terms: np.ndarray) -> np.ndarray:
    return terms & (terms.cumsum(axis=1) > 1)


def exact_parity(points: np.ndarray, y: np.ndarray, coding: Coding) -> np.ndarray:
    """bool[0 or 1, bits]: the parity that tells the upper half of y's range from the lower."""
    n = coding.space.bits
    none, unknowns = np.zeros((0, n), bool), 1 + varying_bits(points)
    if len(points) < unknowns + _WITNESSES:
        return none
    words = _solve(points, y > (y.min() + y.max()) / 2, unknowns + _WITNESSES)
    if words is None or not coding.allows(words[None]).all():
        return none
    # Where mutations hardly meet, their sum fits as well as their parity, and is the likelier.
    usual = bits.pack_masks(bits.unpack_masks(points[:BLOCK], n).mean(axis=0) > 0.5)
    meetings = np.count_nonzero(np.bitwise_count((points ^ usual) & words).sum(axis=1) > 1)
    spare = len(grouped(points)[0]) - unknowns  # a row's copies test nothing
    return bits.unpack_masks(words[None], n) if min(spare, int(meetings)) >= _WITNESSES else none


def varying_bits(points: np.ndarray) -> int:
    """How many bits differ among packed points."""
    mixed = np.bitwise_or.reduce(points) ^ np.bitwise_and.reduce(points)
    return int(np.bitwise_count(mixed).sum())


def _solve(points: np.ndarray, sides: np.ndarray, batch: int) -> np.ndarray | None:
    """Gaussian elimination over GF(2): a packed S whose parity is `sides`, or their opposite.

    An equation is an int: bit 0 is its right side, and the rest is a point less the first point.
    Only a batch of rows is eliminated at a time, from those that the last solution gets wrong.
    """
    pivots: dict[int, int] = {}  # equations, by their highest bit
    wrong = np.arange(len(points))
    while len(wrong):
        for row in wrong[:batch]:
            difference = int.from_bytes((points[row] ^ points[0]).tobytes(), "little")
            equation = difference << 1 | int(sides[row] ^ sides[0])
            while pivot := pivots.get(equation.bit_length() - 1):
                equation ^= pivot
            if equation == 1:  # which says that 0 = 1
                return None
            if equation:
                pivots[equation.bit_length() - 1] = equation
        solution = 1
        for place in sorted(pivots):
            solution |= (pivots[place] & solution).bit_count() % 2 << place
        words = np.frombuffer((solution >> 1).to_bytes(points[0].nbytes, "little"), "<u4")
        agrees = bits.buckets_of(points, words[None]) == sides
        wrong = np.flatnonzero(agrees != agrees[0])
    return words
