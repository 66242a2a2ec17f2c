"""The heavy coefficients from the whole cube: each pass keeps those that it finds."""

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
_KEPT = verdicts.REPORTED * (1 - 1e-6)  # of θ: a hair under, as the result's own cut is in float64
_OVERFULL = 1.25  # times the terms that fit, at which a sieve drops the smallest
_REVERSED = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")


def read(oracle: Oracle, plan: Plan, theta: float, delta: float) -> list[Finding]:
    """Ctrl-C gives the terms of the passes so far. It may raise `passes.ThirdValue`."""
    most = min(2**estimators.MAX_CUBE_VARIABLES, estimators.MAX_CUBE_VALUES // len(oracle.outputs))
    sieves, standing = [_Sieve(_KEPT * theta, most) for _ in oracle.outputs], None
    with keeping_work(oracle) as ending:
        for part in passes.run(oracle, plan):
            sieves[part.output].add(part)
            tables = part.tables
            del part  # while the host sees the cells, the next pass cannot write over them
        standing = whole_cube.audited(oracle, [s.rounding for s in sieves], tables, theta, delta)
    for sieve in sieves:
        sieve.trim()
    least = max(sieve.dropped and sieve.dropped + sieve.rounding for sieve in sieves)
    if standing and (least := least / whole_cube.droppable(oracle)) >= theta:
        fitting = _rounded_up(least * oracle.ledger.bound)
        raise ValueError(
            f"the result would hold over {most:,} terms, which is too many for the memory; "
            f"theta={fitting:.3g} fits"
        )
    if standing is None:
        standing = [Audited(ending.verdict)] * len(sieves)
        for sieve in sieves:
            sieve.variance = math.nan
    each = zip(sieves, oracle.outputs, standing, strict=True)
    return [sieve.finding(output, theta, verdict) for sieve, output, verdict in each]


class _Sieve:
    """One output's terms from the size `least`: the largest `most` of them."""

    def __init__(self, least: float, most: int) -> None:
        self._least, self._most = least, most
        self.dropped = self.rounding = 0.0  # the largest term that found no room; as in `Part`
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
        """Drop the smallest terms until the rest fit, and all that are no larger."""
        if (excess := self._count - self._most) > 0:
            sizes = np.concatenate([values for _, values in self._terms])
            np.abs(sizes, out=sizes).partition(excess - 1)
            self.dropped = max(self.dropped, float(sizes[excess - 1]))
        if not self.dropped:
            return
        for place, (subsets, values) in enumerate(self._terms):
            kept = np.abs(values) > self.dropped
            self._terms[place] = subsets[kept], values[kept]
        self._count = sum(len(values) for _, values in self._terms)

    def finding(self, output: Output, theta: float, standing: Audited) -> Finding:
        """It empties the sieve."""
        subsets, values = map(np.concatenate, zip(*self._terms, strict=True))
        self._terms.clear()
        frontier = _frontier(
            subsets[np.abs(values) >= verdicts.REPORTED * theta], output.space.bits
        )
        words = subsets.view(np.uint32).reshape(-1, 2)[:, : bits.word_count(output.space.bits)]
        values *= (scale := output.units.scale)
        terms = by_magnitude(words, values, output.space, output.names)
        measured = Measured(terms, 0.0, self.variance * scale**2)
        return Finding(measured, standing.verdict, frontier, gap=standing.gap)


def _frontier(subsets: np.ndarray, n: int) -> tuple[int, ...]:
    """The count of their prefixes at each level, as if a prefix search had found them."""
    ordered = np.sort(_REVERSED[subsets.view(np.uint8)].view(">u8").astype(np.uint64) >> 64 - n)
    # Neighbours in that order part at the highest bit in which they differ.
    levels = n - np.frexp(ordered[1:] ^ ordered[:-1])[1]
    return tuple((min(1, len(subsets)) + np.bincount(levels, minlength=n).cumsum()).tolist())


def _rounded_up(number: float) -> float:
    """To three digits."""
    step = 10.0 ** (math.floor(math.log10(number)) - 2)
    return step * (math.floor(number / step) + 1)
