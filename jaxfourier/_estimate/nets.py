"""Sobol's quasi-random points, for a `Law`. They spread more evenly than independent ones do."""

import functools

import numpy as np

from jaxfourier._core.randomness import Stream

_MOST_POINTS = 2**24  # SciPy takes a step for each point to give their generators


def serves(n: int, count: int) -> bool:
    """With more variables than this, some two would move together, which no interval shows."""
    return 0 < n * n < count <= _MOST_POINTS


def scrambled(stream: Stream, n: int, count: int) -> np.ndarray:
    """A `Law.net` for so many points, each of which is uniform by itself.

    It takes a random linear scramble and a random shift. The first coordinate, which is the most
    even beside all the others, is the spare one.
    """
    generators = _generators(n + 1, max(1, (count - 1).bit_length()))
    below, scrambled = stream.child("scramble").words(32, n + 1), np.zeros_like(generators)
    for bit in range(32):  # each bit flips some of those below it
        scrambled ^= (generators >> bit & 1) * (below[bit] & (1 << bit) - 1 | 1 << bit)
    return np.r_[stream.child("shift").words(1, n + 1), scrambled]


@functools.lru_cache(maxsize=4)
def _generators(coordinates: int, depth: int) -> np.ndarray:
    """uint32[depth, coordinates]: the points of the sequence whose numbers are powers of two."""
    from scipy.stats import qmc  # it takes longer to import than the rest of this package

    sequence, rows = qmc.Sobol(coordinates, scramble=False, bits=32), []
    sequence.random(1)
    for k in range(depth):
        rows.append(sequence.random(1)[0] * 2**32)
        if k + 1 < depth:
            sequence.fast_forward(2**k - 1)
    return np.array(rows).astype(np.uint32)
