"""Sobol's quasi-random points, which cover a space more evenly than independent points do.

They are not independent, so they are used only where nothing is proved.
"""

import functools

import numpy as np

from jaxfourier._core.randomness import Stream

_MOST_POINTS = 2**24  # since `_generators` makes SciPy step through every point


def is_applicable(n: int, count: int) -> bool:
    """Whether `count` quasi-random points suit n variables.

    With n² points or fewer, some two variables would be correlated, and no interval would show it.
    """
    return 0 < n * n < count <= _MOST_POINTS


def scrambled(stream: Stream, n: int, count: int) -> np.ndarray:
    """uint32[1 + depth, 1 + n]: a random shift, and then the generators of `count` points.

    The generators get a random linear scramble, and the shift makes each point uniform by itself.
    The first coordinate belongs to no variable. It is the most even against all the others, so it
    is kept for drawing a variable again.
    """
    generators = _generators(n + 1, max(1, (count - 1).bit_length()))
    below, scrambled = stream.child("scramble").words(32, n + 1), np.zeros_like(generators)
    for bit in range(32):  # each bit flips a random set of the less significant ones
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
