"""When `learn` gives up early: its error is on a plateau, and the residual looks like noise.

A plateau alone is not enough, since thousands of equally small terms can all rise above the noise
at once. So one large sketch of the residual must also show no sign of such terms.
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

# Old and new hypotheses are compared on this share of the queries so far, up to this many points.
_COMPARISON_SHARE, _MAX_COMPARISON = 1 / 32, 2**14
# The sketch takes at most this share of the budget. A term takes 32 queries or more to read, so the
# sketch has at least two buckets for each term that the budget could still read.
_SKETCH_SHARE = 1 / 8
_MAX_VALUES = 2**24  # in the sketches of all outputs, to limit memory
_WORTH_READING = 1 / 2  # terms with this share of the residual are sought even if ε is out of reach


def stop(
    oracle: Oracle,
    validation: Validation,
    stream: Stream,
    candidates: Mapping[int, Sequence[Spectrum]],
) -> None:
    """End the open outputs that have stalled, each with the best of its candidates."""
    ledger, epsilon = oracle.ledger, validation.epsilon
    size = bits.floor_pow2(_SKETCH_SHARE * ledger.budget)
    # More queries can still help if the cube can be read whole, or if f's noise averages away.
    if not candidates or size >= 2**oracle.n or oracle.is_random:
        return
    if not oracle.space.is_dyadic:  # a sketch describes f only under the uniform distribution
        return
    if size * len(oracle.outputs) > _MAX_VALUES or size > ledger.remaining - 2 * validation.reserve:
        return
    validation.choose(candidates, int(min(_COMPARISON_SHARE * ledger.requested, _MAX_COMPARISON)))
    since = {
        j: queries for j in candidates if (queries := validation[j].selection.plateau(epsilon))
    }
    if not since:
        return
    shift, basis = _subspace(stream, oracle.n, bits.log2(size))
    tables = oracle.ask(bits.subspace(shift, basis), validation.chunk)
    for j, queries in since.items():
        best = validation[j].best
        buckets = np.asarray(fwht(tables[j])) / size - _sketch(best.spectrum, shift, basis)
        if oracle.processes.agree(
            _is_noise(buckets, min(_WORTH_READING, 1 - epsilon / best.error))
        ):
            reason = (
                f"it has stopped improving: its error is about {best.error:.2g}, as it was after "
                f"{queries:,} queries, and the rest of f looks like noise; raise epsilon above that"
            )
            validation[j].stopped = Verdict(Outcome.STALLED, reason)


def _subspace(stream: Stream, n: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """A random affine subspace, as a packed shift and `dimension` independent packed directions."""
    rng = stream.generator()
    rows = rng.random((1 + dimension, n)) < 1 / 2
    rows[1:, rng.choice(n, dimension, replace=False)] = np.eye(dimension, dtype=bool)
    return bits.pack_masks(rows[0]), bits.pack_masks(rows[1:])


def _sketch(h: Spectrum, shift: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The sketch of h on an affine subspace, computed from h's terms."""
    signs = 1 - 2 * bits.buckets_of(h.words, shift[None])
    return np.bincount(bits.buckets_of(h.words, basis), h.values * signs, 2 ** len(basis))


def _is_noise(buckets: np.ndarray, share: float) -> bool:
    """Whether the buckets' kurtosis rules out terms that hold this share of the energy.

    Noise gives normal buckets, whose kurtosis is 3 with a standard error of √(24/buckets). Such
    terms, if they lie in half of the buckets or fewer, move the kurtosis by share² or more.
    """
    squares = np.square(buckets / (np.abs(buckets).max() or 1))
    excess = np.square(squares).mean() / (squares.mean() ** 2 or 1) - 3
    return bool(abs(excess) + 2 * math.sqrt(24 / len(buckets)) < share**2)
