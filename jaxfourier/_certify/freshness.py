"""Separate random streams for guessing and for testing.

A test is valid only on points that played no part in making what it tests.
"""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum


class Streams(NamedTuple):
    """One stream for finding a hypothesis, and an independent one for testing it."""

    guessing: Stream
    testing: Stream


def salted(root: Stream, starts: Iterable[Spectrum | None]) -> Stream:
    """Mix the starts into the root stream, from which all points and noise are drawn.

    A *start* is a spectrum from which the caller resumes. It may have been found with this very
    key, and would then be tested on the points that it was fitted to.
    """
    for start in filter(None, starts):
        root = root.child(np.asarray(start.words).tobytes(), np.asarray(start.values).tobytes())
    return root


def streams(root: Stream) -> Streams:
    return Streams(root.child("guessing"), root.child("testing"))


@jax.jit
def keys(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A key for guessing and one for testing, for points that are drawn on the device."""
    return jax.random.fold_in(key, 0), jax.random.fold_in(key, 1)
