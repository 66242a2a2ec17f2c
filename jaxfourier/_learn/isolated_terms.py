"""Scans for isolated terms: those with no heavy neighbour, which the search in `neighbours` misses.

A scan looks for subsets S at which Σ residual χ_S is far above `noise`, its standard deviation when
S is no term. It returns candidate parents, bool[parents, bits]: each such S without one of its
bits. The search's next round scores all neighbours of those parents, and so meets S.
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

_MAX_FOUND = PARENTS // 4  # parents from one kind of scan; the model's terms need places too
_TRANSFORM_BITS = 26  # the most bits that `by_transform` takes; each more doubles its time
_MAX_CELLS = 2**20  # truth table entries transformed at once, which fit in a CPU's cache
_SPARE_ROWS = 8  # rows beyond the unknowns that a parity must fit; each halves the chance of luck


def universal_threshold(log_count: float | np.ndarray) -> np.ndarray:
    """The standard errors that the largest of exp(log_count) estimates of zero rarely reaches.

    This is the threshold of Donoho and Johnstone (1994), with a margin for small counts.
    """
    return np.asarray(np.sqrt(2 * log_count + 4))


def pairs_and_triples(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Score every pair, and every triple if there are few enough."""
    singles = np.eye(examples.n, dtype=bool)
    # Pairs are the neighbours of single bits, and triples those of pairs. To limit the time,
    # each degree reads only as many rows as a fixed number of multiplications covers.
    degrees = [(singles, 2**36)] if coding.max_bits >= 2 else []
    if coding.max_bits >= 3 and 3 <= examples.n <= 256:
        i, j = np.triu_indices(examples.n, 1)
        degrees.append((singles[i] | singles[j], 2**32))
    parents = singles[:0]
    for subsets, multiplications in degrees:
        read = residual[: max(BLOCK, multiplications // subsets.size)]
        parts = np.split(subsets, range(PARENTS, len(subsets), PARENTS))
        largest = np.concatenate(
            [np.abs(examples.neighbour_products(part, read) * ~part).max(axis=1) for part in parts]
        )
        deviation = noise * math.sqrt(len(read) / examples.rows)
        threshold = deviation * universal_threshold(math.log(subsets.size))
        top = np.argsort(-largest)[:_MAX_FOUND]
        is_clear: np.ndarray = largest[top] > threshold
        found: np.ndarray = subsets[top][is_clear]
        parents = np.concatenate([parents, found])
    return parents[~(parents & (examples.variances == 0)).any(axis=1)]


def by_transform(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Score every subset: put each residual at its point in a truth table, and transform that."""
    varying = np.flatnonzero(examples.variances)
    threshold = noise * universal_threshold(len(varying) * math.log(2))
    if not 0 < len(varying) <= _TRANSFORM_BITS or np.abs(residual).sum() <= threshold:
        return np.zeros((0, examples.n), bool)
    points = examples.points()
    cells = sum((points[:, i // 32] >> i % 32 & 1) << k for k, i in enumerate(varying.tolist()))
    size, scores = min(2 ** len(varying), _MAX_CELLS), dict[int, float]()
    # Subsets that share their high bits H take one transform, of residual·χ_H over the low bits.
    for high in range(0, 2 ** len(varying), size):
        table = np.zeros(size, np.float32)
        signed = np.where(np.bitwise_count(cells & high) % 2, -residual, residual)
        np.add.at(table, cells % size, signed.astype(np.float32))
        sizes = np.abs(np.asarray(cube_coefficients(table)))
        low = np.flatnonzero(sizes > np.float32(threshold / size))
        low = low[np.bitwise_count(high + low) <= coding.max_bits]
        scores |= {high + j: sizes[j] for j in low[np.argsort(-sizes[low])[:_MAX_FOUND]].tolist()}
    top = np.array(sorted(scores, key=scores.__getitem__, reverse=True)[:_MAX_FOUND], np.uint32)
    terms = np.zeros((len(top), examples.n), bool)
    terms[:, varying] = bits.unpack_masks(top[:, None], len(varying))
    return _without_first_bit(terms)


def by_elimination(
    examples: TrainingSet, residual: np.ndarray, noise: float, coding: Coding
) -> np.ndarray:
    """Look for a term of any length that outweighs all the rest of the residual, on every row."""
    return _without_first_bit(exact_parity(examples.points(), residual, coding))


def _without_first_bit(terms: np.ndarray) -> np.ndarray:
    return terms & (terms.cumsum(axis=1) > 1)


SHORT_SCANS = (pairs_and_triples,)
ALL_SCANS = (pairs_and_triples, by_transform, by_elimination)


def exact_parity(points: np.ndarray, y: np.ndarray, coding: Coding) -> np.ndarray:
    """bool[1, bits]: a parity that tells the upper half of y's range from the lower, on every row.

    The result is empty if there is none, or if too few rows confirm it.
    """
    n = coding.space.bits
    none, unknowns = np.zeros((0, n), bool), 1 + varying_bits(points)
    if len(points) < unknowns + _SPARE_ROWS:
        return none
    words = _solve(points, y > (y.min() + y.max()) / 2, unknowns + _SPARE_ROWS)
    if words is None or not coding.allows(words[None]).all():
        return none
    # On a row where at most one of its bits has its rarer value, a parity equals a sum of single
    # bits, which is the likelier model. So enough rows must have two rarer values or more.
    commonest = bits.pack_masks(bits.unpack_masks(points[:BLOCK], n).mean(axis=0) > 0.5)
    with_two = np.count_nonzero(np.bitwise_count((points ^ commonest) & words).sum(axis=1) > 1)
    spare = len(grouped(points)[0]) - unknowns  # a row's copies confirm nothing
    return bits.unpack_masks(words[None], n) if min(spare, int(with_two)) >= _SPARE_ROWS else none


def varying_bits(points: np.ndarray) -> int:
    """How many bits differ among packed points."""
    mixed = np.bitwise_or.reduce(points) ^ np.bitwise_and.reduce(points)
    return int(np.bitwise_count(mixed).sum())


def _solve(points: np.ndarray, sides: np.ndarray, batch: int) -> np.ndarray | None:
    """Gaussian elimination over GF(2): a packed S whose parity is `sides`, or their opposite.

    An equation is an int: bit 0 is its right side, and the rest is a point XOR the first point.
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
        for bit in sorted(pivots):
            solution |= (pivots[bit] & solution).bit_count() % 2 << bit
        words = np.frombuffer((solution >> 1).to_bytes(points[0].nbytes, "little"), "<u4")
        agrees = bits.buckets_of(points, words[None]) == sides
        wrong = np.flatnonzero(agrees != agrees[0])
    return words
