"""The rounds of the hashed search: the host's choices of hash size and code.

These are heuristics. They decide how many queries are spent, and never what is certified.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxfourier._core import bits
from jaxfourier._core.padded import Terms
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._oracle.oracle import Oracle, Stopped
from jaxfourier._sampling import sketch
from jaxfourier._sampling.sketch import COLUMNS, Cosets
from jaxfourier._search import bch, cost, descent, survey
from jaxfourier._search.descent import Code
from jaxfourier._search.survey import Board, Ratings

_LOUD = 0.65  # the share of θ from which a coefficient is cheaper to find than to certify around
_VISIBLE = 1.8  # the signal-to-noise ratio from which a survey shows a coefficient
_CODED_SNR = 2.5  # and from which the convolutional code reads it reliably
_QUERIES_PER_ENERGY = 500  # what the certificate costs, times θ², for each unit of residual


Price = Callable[[float, float], float]


class _View(NamedTuple):
    board: Board
    ratings: Ratings
    seen: Ratings  # on the host
    gain: float  # the energy of the neighbours just added


class _Plan(NamedTuple):
    queries: int
    code: Code
    read_bits: int


class Hunt:
    """Grows a polynomial h towards f. All amounts are in the oracle's units."""

    def __init__(self, oracle: Oracle, key: jax.Array, rows: int, start: Spectrum | None) -> None:
        self.oracle, self._key = oracle, key
        self.chunk = cost.table_chunk(oracle.n, rows, oracle.budget)
        self.min_bits = bits.log2(self.chunk // COLUMNS)
        self.frontier: list[int] = []
        self.residual = 1.0  # the estimated energy of f - h
        self.largest = 1.0  # and its largest coefficient
        self._bits = self.min_bits
        self._stalls = 0  # rounds in a row that got nowhere
        self._shortcut_credit = int(descent.has_shortcut(oracle.n))
        words, values = np.zeros((1, bits.word_count(oracle.n)), np.uint32), np.zeros(1)
        if start is not None:
            words = np.concatenate([words, start.words])
            values = np.concatenate([[-oracle.offset], start.values]) / oracle.scale
            # No coefficient of f is this large, so such a start belongs to another target.
            values[np.abs(values) > 2 * max(1, oracle.bound / oracle.scale) ] = 0
        self._set_terms(words, values, rows)

    @property
    def rows(self) -> int:
        return len(self.terms.values)

    def spectrum(self) -> Spectrum:
        words, values = self.terms.unpad()
        return self.oracle.spectrum(words, values).filter(min_magnitude=1e-7 * self.oracle.scale)

    def distinct_terms(self) -> Terms:
        """h with no subset held twice, which the certificate relies on."""
        self._set_terms(*self.terms.unpad(), self.rows)
        return self.terms

    def look_closer(self) -> None:
        """Something was missed: use more buckets in the next round."""
        self._stalls += 1

    def round(self, theta: float, floor: float, price: Price = lambda *_: math.inf) -> bool:
        """Survey the residual under a new hash, and descend if that pays.

        Terms below `floor` are not kept. `price` gives the cost of stopping here, from the
        residual's energy and largest coefficient. Returns whether it is time to stop.
        """
        n, b, low = self.oracle.n, self._choose_bits(theta), np.float32(floor)
        settings = np.int32(len(self.frontier)), np.int32(b), np.int32(sketch.SHARED)
        cosets = sketch.draw(self._key, *settings, n=n, rows=self.rows, chunk=self.chunk)
        table = sketch.subtract(sketch.sketch(self.oracle, cosets, b), self.terms, cosets)
        view = self._read(*survey.study(table, self.terms, cosets, np.int32(b), low, n=n))
        if not self.frontier:
            # Whether a descent is needed depends on f's weights, and new ones should not compile.
            descent.precompile(self.oracle, view.board, view.ratings, cosets, low)
        live = survey.is_live(view.seen, floor)
        self.frontier.append(int(live.sum()))

        # The nodes worth a descent: the loud ones, or all, if together they are much of the rest.
        power = np.where(live, survey.power(view.seen), 0)
        loud = np.where(power >= (_LOUD * theta) ** 2, power, 0)
        wanted = power if power.sum() >= self.residual / 4 else loud * self._is_sharp(theta)
        gain, affordable = view.gain, False
        if self.largest >= _LOUD * theta and wanted.sum() > 2 * gain:
            plans = self._plans(view.seen, wanted)
            affordable = price(self.residual, self.largest) <= plans[0].queries
            if not affordable:
                gain += self._descend(view, cosets, low, plans)

        thriving = gain >= self.residual / 4 or gain > 0.6 * wanted.sum() > 0 and gain > view.gain
        self._stalls = 0 if thriving else self._stalls + 1
        if not self._is_sharp(theta) or view.gain * _QUERIES_PER_ENERGY > theta**2 * (2 * COLUMNS << b):
            return False
        # Many light coefficients in one bucket look loud. The certificate can tell them apart.
        hopeless = self._stalls >= 2 and theta**2 * 2**b >= 16 * self.residual
        return self.largest < _LOUD * theta or affordable or hopeless

    def _is_sharp(self, theta: float) -> bool:
        return theta**2 * 2**self._bits >= _VISIBLE * self.residual

    def _choose_bits(self, theta: float) -> int:
        b, size = self._bits, int(self.terms.size)
        if self._stalls:
            sharp = math.log2(_VISIBLE * max(self.residual, 1e-30) / theta**2)
            b += 2 if sharp > b + 1 and not self.frontier[-1] else 1
        b = max(b, bits.log2(bits.ceil_pow2(size / 4)))
        # Near the end of a budget, a smaller survey still finds neighbours.
        while b > max(self.min_bits, self._bits - 1) and COLUMNS << b > self.oracle.remaining:
            b -= 1
        self.oracle.require(COLUMNS << b)
        if 2**b > self.rows or size == self.rows:
            if 2 * self.rows > cost.max_rows(self.oracle.n):
                raise Stopped(f"{self.rows:,} buckets fill the device's memory; ask for less accuracy")
            self._set_terms(*self.terms.unpad(), min(4 * self.rows, cost.max_rows(self.oracle.n)))
        self._bits = min(b, bits.log2(self.rows))
        return self._bits

    def _read(self, board: Board, gained: jax.Array | None = None) -> _View:
        """Wait for a board, and adopt its terms."""
        ratings = survey.rate(board.table, np.int32(self._bits))
        seen, gain = self.oracle.fetch((ratings, gained))
        seen = Ratings(seen.energy[: 2**self._bits], seen.snr[: 2**self._bits], seen.noise)
        self.terms = board.terms
        self.residual = float(seen.energy.sum())
        # The loudest of many buckets of pure noise reaches about this energy.
        loudest_noise = seen.noise * (1 + 0.35 * math.sqrt(self._bits))
        dominant = np.where(seen.snr >= survey.MIN_SNR, survey.power(seen), 0).max()
        self.largest = math.sqrt(max(seen.energy.max() - loudest_noise, dominant))
        return _View(board, ratings, seen, float(gain or 0))

    def _plans(self, seen: Ratings, wanted: np.ndarray) -> list[_Plan]:
        """The cheapest descent that should read most of `wanted`: the shortcut's, then in full."""
        n, b = self.oracle.n, self._bits
        power, noise = wanted[wanted > 0], (seen.energy - wanted)[wanted > 0]

        def cheapest(low_degree: bool) -> _Plan:
            def plan(noisy: bool, read_bits: int) -> _Plan:
                code = Code(low_degree, noisy)
                return _Plan(code.tables(n) * COLUMNS << read_bits, code, read_bits)

            options = [plan(True, b)]
            for read_bits in range(self.min_bits, b + 1):
                snr = power / (noise + self.residual * (2.0**-read_bits - 2.0**-b) + 1e-30)
                for noisy, needed in (True, _CODED_SNR), (False, 2 * math.log(n) + 2):
                    if power[snr >= needed].sum() >= 0.85 * power.sum():
                        options.append(plan(noisy, read_bits))
            return min(options)

        return [cheapest(True)] * bool(self._shortcut_credit) + [cheapest(False)]

    def _descend(self, view: _View, cosets: Cosets, floor: np.float32, plans: list[_Plan]) -> float:
        """Try the plans in turn, and return the energy that they remove."""
        before, known = self.residual, int(self.terms.size)
        for queries, code, read_bits in plans:
            if queries > self.oracle.remaining:
                break
            node = view.board, view.ratings, cosets, self._bits
            self._read(descent.descend(self.oracle, *node, floor, code, read_bits))
            degrees = np.bitwise_count(self.terms.unpad()[0][known:]).sum(axis=1)
            # A shortcut that has worked may fail once, on a collision, before it is given up.
            if code.low_degree:
                self._shortcut_credit = 2 if len(degrees) else self._shortcut_credit - 1
            elif descent.has_shortcut(self.oracle.n) and (degrees <= bch.MAX_DEGREE).all():
                self._shortcut_credit = 1
            if self._shortcut_credit:
                break
        return before - self.residual

    def _set_terms(self, words: np.ndarray, values: np.ndarray, rows: int) -> None:
        """Merge equal subsets, and keep the empty set, which must be among them, in slot 0."""
        merged = from_words(words, values, self.oracle.n)
        order = np.argsort(merged.degrees > 0, kind="stable")
        capacity = max(rows, bits.ceil_pow2(len(order)))
        self.terms = Terms.pad(merged.words[order], merged.values[order], capacity)
