"""The heavy coefficients from the whole cube: `passes` computes all 2^n, and a sieve keeps them."""

import math

import numpy as np

from jaxfourier._certify import verdicts, whole_cube
from jaxfourier._certify.audit import Audited
from jaxfourier._core.results import Measured
from jaxfourier._core.spectrum import by_magnitude
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import Output
from jaxfourier._search import passes
from jaxfourier._search.hashed.scheduler import Finding
from jaxfourier._search.passes import Part, Plan
from jaxfourier._search.stopping import keeping_work

_BLOCK = 2**16  # coefficients that the host sifts at once, in its cache
# Terms of this times θ or more are kept: just under the result's threshold, which is in float64.
_KEPT = verdicts.REPORTED * (1 - 1e-6)
_OVERFULL = 1.25  # a sieve is trimmed at this times its capacity, so that it is trimmed seldom
# Each byte with its bits reversed.
_REVERSED = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def read(oracle: Oracle, plan: Plan, theta: float, delta: float) -> list[Finding]:
    """Each output's heavy terms. After Ctrl-C, they are those of the passes so far.

    Raises `passes.ThirdValue` if the plan stores bits and f has more than two values.
    """
    most = min(2**estimators.MAX_CUBE_VARIABLES, estimators.MAX_CUBE_VALUES // len(oracle.outputs))
    sieves, audited = [_Sieve(_KEPT * theta, most) for _ in oracle.outputs], None
    with keeping_work(oracle) as ending:
        for part in passes.run(oracle, plan):
            sieves[part.output].add(part)
            tables = part.tables
            del part  # the next pass can reuse the buffer only if the host holds no view of it
        audited = whole_cube.audited(oracle, [s.rounding for s in sieves], tables, theta, delta)
    for sieve in sieves:
        sieve.trim()
    least = max(sieve.dropped and sieve.dropped + sieve.rounding for sieve in sieves)
    if audited and (least := least / whole_cube.droppable(oracle)) >= theta:
        fitting = _rounded_up(least * oracle.ledger.bound)
        raise ValueError(
            f"the result would hold over {most:,} terms, which is too many for the memory; "
            f"theta={fitting:.3g} fits"
        )
    if audited is None:
        audited = [Audited(ending.verdict)] * len(sieves)
        for sieve in sieves:
            sieve.variance = math.nan
    each = zip(sieves, oracle.outputs, audited, strict=True)
    return [sieve.finding(output, theta, verdict) for sieve, output, verdict in each]


class _Sieve:
    """Collects one output's terms of magnitude `least` or more, keeping the largest `most`."""

    def __init__(self, least: float, most: int) -> None:
        self._least, self._most = least, most
        self.dropped = 0.0  # the largest magnitude that was dropped to stay within `most`
        self.rounding = 0.0  # the largest `Part.rounding`
        self._terms = [(np.zeros(0, np.uint64), np.zeros(0))]
        self._count, self.variance = 0, 0.0

    def add(self, part: Part) -> None:
        self.rounding = max(self.rounding, part.rounding)
        for start in range(0, len(part.values), _BLOCK):
            block, first = part.values[start : start + _BLOCK], part.first + start
            varying = block[first == 0 :]
            self.variance += float(np.einsum("i,i", varying, varying)) * part.unit**2
            rows = np.flatnonzero(np.abs(block) >= max(self._least, self.dropped) / part.unit)
            self._terms.append(
                ((first + rows).astype(np.uint64), block[rows] * np.float64(part.unit))
            )
            self._count += len(rows)
            if self._count > _OVERFULL * self._most:
                self.trim()

    def trim(self) -> None:
        """Drop the smallest terms until the rest fit, and any that tie with them."""
        if (excess := self._count - self._most) > 0:
            sizes = np.concatenate([values for _, values in self._terms])
            np.abs(sizes, out=sizes).partition(excess - 1)
            self.dropped = max(self.dropped, float(sizes[excess - 1]))
        if not self.dropped:
            return
        for index, (subsets, values) in enumerate(self._terms):
            kept = np.abs(values) > self.dropped
            self._terms[index] = subsets[kept], values[kept]
        self._count = sum(len(values) for _, values in self._terms)

    def finding(self, output: Output, theta: float, audited: Audited) -> Finding:
        """The terms as a `Finding`, in f's own scale. This empties the sieve."""
        subsets, values = map(np.concatenate, zip(*self._terms, strict=True))
        self._terms.clear()
        frontier = _frontier(
            subsets[np.abs(values) >= verdicts.REPORTED * theta], output.space.bits
        )
        words = subsets.view(np.uint32).reshape(-1, 2)[:, : bits.word_count(output.space.bits)]
        values *= (scale := output.units.scale)
        terms = by_magnitude(words, values, output.space, output.names)
        measured = Measured(terms, 0.0, self.variance * scale**2)
        return Finding(measured, audited.verdict, frontier, gap=audited.gap)


def _frontier(subsets: np.ndarray, n: int) -> tuple[int, ...]:
    """How many distinct prefixes these uint64 subsets have at each level, as in a prefix search."""
    ordered = np.sort(_REVERSED[subsets.view(np.uint8)].view(">u8").astype(np.uint64) >> 64 - n)
    # Variable 0 is now the top bit, so consecutive subsets branch at their highest differing bit.
    levels = n - np.frexp(ordered[1:] ^ ordered[:-1])[1]
    return tuple((min(1, len(subsets)) + np.bincount(levels, minlength=n).cumsum()).tolist())


def _rounded_up(number: float) -> float:
    """The next larger number of three significant digits."""
    step = 10.0 ** (math.floor(math.log10(number)) - 2)
    return step * (math.floor(number / step) + 1)
