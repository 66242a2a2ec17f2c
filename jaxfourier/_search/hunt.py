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
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._oracle.oracle import Oracle, Stopped
from jaxfourier._sampling import sketch
from jaxfourier._sampling.sketch import COLUMNS, Cosets
from jaxfourier._search import bch, cost, descent, survey
from jaxfourier._search.descent import Code
from jaxfourier._search.survey import Board, Ratings

_LOUD = 0.65  # the share of θ from which a coefficient is cheaper to find than to certify around
_VISIBLE = 1.8  # the signal-to-noise ratio from which a survey shows a coefficient
_QUERIES_PER_ENERGY = 500  # what the certificate costs, times θ², for each unit of residual


Surcharge = Callable[[float, float], float]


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
        self.residual = math.nan  # the estimated energy of f - h
        self.largest = math.nan  # and its largest coefficient
        self._bits = self.min_bits
        self._stalls = 0  # rounds in a row that got nowhere
        self._shortcut_credit = int(descent.has_shortcut(oracle.n))
        self.reserve = 0  # queries of the budget to leave unspent
        guess = Spectrum.from_dict({(): oracle.offset}, oracle.n) if start is None else start
        # A start far out of f's range belongs to another target, and would swamp float32.
        if np.abs(guess.values).max(initial=0) > abs(oracle.offset) + 100 * oracle.scale:
            guess = guess.top(0)
        self.terms = oracle.terms(guess, rows)
        magnitudes = np.abs(guess.filter(min_degree=1).values) / oracle.scale
        self._faint_start = float(np.quantile(magnitudes, 0.25)) if len(magnitudes) else math.inf

    @property
    def rows(self) -> int:
        return len(self.terms.values)

    def spectrum(self) -> Spectrum:
        words, values = self.terms.unpad()
        return self.oracle.spectrum(words, values).filter(min_magnitude=math.ulp(0))

    def distinct_terms(self) -> Terms:
        """h with no subset held twice, which the certificate relies on."""
        self.terms = self.oracle.terms(self.spectrum(), self.rows)
        return self.terms

    def look_closer(self) -> None:
        """Something was missed: use more buckets in the next round."""
        self._stalls += 1

    def round(
        self, theta: float, floor: float, surcharge_of: Surcharge = lambda *_: math.inf
    ) -> bool:
        """Survey the residual under a new hash, and descend if that pays.

        Terms below `floor` are not kept. `surcharge_of` gives the price of leaving the residual's
        largest coefficient unfound, from the residual's energy and that coefficient.
        Returns whether it is time to stop.
        """
        n, b, low = self.oracle.n, self._choose_bits(theta), np.float32(floor)
        settings = np.int32(len(self.frontier)), np.int32(b), np.int32(sketch.SHARED)
        cosets = sketch.draw(self._key, *settings, n=n, rows=self.rows, chunk=self.chunk)
        view = self._read(*survey.survey(self.oracle, self.terms, cosets, b, low))
        if not self.frontier:
            # Whether a descent is needed depends on f's weights, and new ones should not compile.
            descent.precompile(self.oracle, view.board, view.ratings, cosets, low)
        self.frontier.append(int(survey.is_live(view.seen, floor).sum()))

        surcharge, next_survey = surcharge_of(self.residual, self.largest), 2 * COLUMNS << b
        wanted, gain = self._wanted(view.seen, theta, floor), 0.0
        done = self.largest < _LOUD * theta or surcharge <= next_survey
        if not done and wanted.sum() > 2 * view.gain:
            plans = self._plans(view.seen, wanted)
            done = surcharge <= plans[0].queries
            # While neighbours still turn up, a few more surveys may spare a far dearer descent.
            limit = 3 * next_survey if view.gain else math.inf
            if not done:
                gain = self._descend(view, cosets, low, [p for p in plans if p.queries <= limit])
                done = self.largest < _LOUD * theta

        thriving = view.gain + gain >= self.residual / 4 or gain > 0.6 * wanted.sum()
        self._stalls = 0 if thriving else self._stalls + 1
        if not done and self._stalls >= 2 and theta**2 * 2**b >= 16 * self.residual:
            # Many light coefficients in one bucket look loud. The certificate can tell them apart.
            done, self.largest = True, _LOUD * theta
        cheapening = view.gain * _QUERIES_PER_ENERGY / theta**2 > next_survey
        return done and self._is_sharp(theta) and not cheapening

    def _wanted(self, seen: Ratings, theta: float, floor: float) -> np.ndarray:
        """The power of the nodes worth a descent: the loud, or all if together they are much."""
        power = np.where(
            survey.is_live(seen, floor) & (seen.snr >= _VISIBLE), survey.power(seen), 0
        )
        if power.sum() >= self.residual / 4:
            return power
        return np.where((power >= (_LOUD * theta) ** 2) & self._is_sharp(theta), power, 0)

    def _is_sharp(self, theta: float) -> bool:
        return theta**2 * 2**self._bits >= _VISIBLE * self.residual

    def _choose_bits(self, theta: float) -> int:
        b, size = self._bits, int(self.terms.size)
        if self._stalls:
            sharp = math.log2(_VISIBLE * max(self.residual, 1e-30) / theta**2)
            b += 2 if sharp > b + 1 and not self.frontier[-1] else 1
        b = max(b, bits.log2(bits.ceil_pow2(size / 4)))
        if len(self.frontier) == 1:
            # Rounds too coarse to show a start's faint terms would only repeat its work.
            b = max(
                b, bits.log2(bits.ceil_pow2(self.residual / max(theta, self._faint_start) ** 2))
            )
        # Near the end of a budget, stay at this size. A smaller survey would blur the values.
        while b > self._bits and COLUMNS << b > self.oracle.remaining - self.reserve:
            b -= 1
        self.oracle.require((COLUMNS << b) + self.reserve)
        if 2**b > self.rows or size == self.rows:
            if 2 * self.rows > cost.max_rows(self.oracle.n):
                raise Stopped(
                    f"{self.rows:,} buckets fill the device's memory; ask for less accuracy"
                )
            rows = min(4 * self.rows, cost.max_rows(self.oracle.n))
            self.terms = self.oracle.terms(self.spectrum(), rows)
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
        dominant = np.where(seen.snr >= _VISIBLE, survey.power(seen), 0).max()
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
                for noisy in True, False:
                    if power[snr >= Code(low_degree, noisy).snr(n)].sum() >= 0.85 * power.sum():
                        options.append(plan(noisy, read_bits))
            return min(options)

        return [cheapest(True)] * bool(self._shortcut_credit) + [cheapest(False)]

    def _descend(self, view: _View, cosets: Cosets, floor: np.float32, plans: list[_Plan]) -> float:
        """Try the plans in turn, and return the energy that they remove."""
        before, known = self.residual, int(self.terms.size)
        for queries, code, read_bits in plans:
            if queries > self.oracle.remaining - self.reserve:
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
