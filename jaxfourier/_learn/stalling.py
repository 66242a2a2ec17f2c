"""When `learn` may leave the rest of its budget: it has stopped improving, and the rest is noise.

A plateau alone shows little, since thousands of small terms can all come into view at once.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxfourier._certify.learning import Validation
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits
from jaxfourier._kernels.transform import fwht
from jaxfourier._query.oracle import Oracle

_LOOK_BACK, _MOST_POINTS = 1 / 32, 2**14  # of the queries so far, to compare two hypotheses
# Of the budget. A term takes 32 queries or more to read, so the sketch has room for all it can buy.
_SKETCH = 1 / 8
_MOST_VALUES = 2**24  # of the sketches, over all outputs
_SHARE = 1 / 2  # of the residual: so much is worth reading, even if it would not reach ε


def stop(
    oracle: Oracle, validation: Validation, stream: Stream, rivals: Mapping[int, Sequence[Spectrum]]
) -> None:
    """End the open outputs that have stalled, each with the best of its rivals."""
    ledger, epsilon = oracle.ledger, validation.epsilon
    size = bits.floor_pow2(_SKETCH * ledger.budget)
    # A small cube can be read whole, noise and all, and a random target's noise averages away.
    if not rivals or size >= 2**oracle.n or size * len(oracle.outputs) > _MOST_VALUES:
        return
    if not oracle.space.is_dyadic:  # a sketch shows noise only under the uniform distribution
        return
    if oracle.is_random or size > ledger.remaining - 2 * validation.reserve:
        return
    validation.choose(rivals, int(min(_LOOK_BACK * ledger.requested, _MOST_POINTS)))
    since = {j: queries for j in rivals if (queries := validation[j].selection.plateau(epsilon))}
    if not since:
        return
    shift, basis = _subspace(stream, oracle.n, bits.log2(size))
    tables = oracle.ask(bits.subspace(shift, basis), validation.chunk)
    for j, queries in since.items():
        best = validation[j].best
        buckets = np.asarray(fwht(tables[j])) / size - _sketch(best.spectrum, shift, basis)
        if oracle.processes.agree(_is_noise(buckets, min(_SHARE, 1 - epsilon / best.error))):
            reason = (
                f"it has stopped improving: its error is about {best.error:.2g}, as it was after "
                f"{queries:,} queries, and the rest of f looks like noise; raise epsilon above that"
            )
            validation[j].stopped = Verdict(Outcome.STALLED, reason)


def _subspace(stream: Stream, n: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """A random shift, and random directions that are independent."""
    rng = stream.generator()
    rows = rng.random((1 + dimension, n)) < 1 / 2
    rows[1:, rng.choice(n, dimension, replace=False)] = np.eye(dimension, dtype=bool)
    return bits.pack_masks(rows[0]), bits.pack_masks(rows[1:])


def _sketch(h: Spectrum, shift: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The transform of h on that subspace, from its terms."""
    signs = 1 - 2 * bits.buckets_of(h.words, shift[None])
    return np.bincount(bits.buckets_of(h.words, basis), h.values * signs, 2 ** len(basis))


def _is_noise(buckets: np.ndarray, share: float) -> bool:
    """Noise fills the buckets with normal values, whose kurtosis is 3.

    Terms that hold this share of the energy in half of the buckets or fewer move it by share².
    """
    squares = np.square(buckets / (np.abs(buckets).max() or 1))
    excess = np.square(squares).mean() / (squares.mean() ** 2 or 1) - 3
    return bool(abs(excess) + 2 * math.sqrt(24 / len(buckets)) < share**2)
