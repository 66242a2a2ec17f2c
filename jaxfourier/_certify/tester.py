"""The test of one output's hypotheses, on which all of a learner's guarantee rests.

"The learners" in docs/proofs.md follows `Tester.test`.
"""

import math

import numpy as np

from jaxfourier._certify import claims
from jaxfourier._certify.batches import LEAST_BATCH, Batches
from jaxfourier._certify.claims import ErrorClaim
from jaxfourier._certify.held_out import HeldOut
from jaxfourier._certify.residual_norms import L2Statistic
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.selection import ScoredHypothesis, Selection
from jaxfourier._core import basis
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host import repeats
from jaxfourier._query.oracle import Oracle

# The longest test has `_LONGEST_TEST`/ε points, or half the run's queries if that is more. Past
# that, finding a better hypothesis is usually cheaper.
_LONGEST_TEST = 400
_SIZE_STEP = 1.25  # a test is at most this much longer than it need be
_PLANNING_MARGIN = 0.2  # of (ε - the screen's error), held back in case the test does worse
_MOST_POINTS = 2**25  # in a test, over all outputs, since all their values stay in memory
# A bound is *loose* if it is so far above f's spread that a test would be too long. The learner
# then gives up, but only after this many queries, since f may yet show larger values.
_LOOSE_BOUND_QUERIES = 50_000
_LOOSE_BOUND = (
    "It looks good, but bound is so large beside f's spread that a test would be too long; "
    "lower bound, leave it out, or raise any budget"
)


class Tester:
    """Tests hypotheses one after another. With probability 1 - δ, it never passes a bad one."""

    def __init__(
        self, oracle: Oracle, output: int, batches: Batches, epsilon: float, delta: float
    ) -> None:
        self._oracle, self._batches, self.epsilon, self._delta = oracle, batches, epsilon, delta
        self.held_out = HeldOut(oracle, output, batches)
        self.selection = Selection(
            oracle.outputs[output].empty_spectrum, self.held_out, oracle.ledger
        )
        self._tests, self.passed, self.capped = 0, False, 0.0
        # Whether only a loose `bound` keeps a good h from being tested.
        self._bound_is_loose = False
        # Set from a pass until its audit: the share of wrong answers that must be ruled out.
        self.audit_share: float | None = None
        self.stopped: Verdict | None = None  # the audit's verdict, or why no hypothesis can pass
        # Whether f's range is known, so that no claim needs a cap.
        self.is_bounded = oracle.ledger.bound < math.inf or oracle.returns_bool

    @property
    def best(self) -> ScoredHypothesis:
        """The hypothesis that passed, or else the best one seen."""
        return self.selection.best

    def verdict(self, otherwise: Verdict) -> Verdict:
        """The verdict on `best`. `otherwise` applies if this output was still open at the end."""
        verdict = self.stopped or otherwise
        is_loose = self._bound_is_loose and not self.passed
        return verdict._replace(reason=f"{verdict.reason}. {_LOOSE_BOUND}") if is_loose else verdict

    def examine(self, spectrum: Spectrum, points: int) -> None:
        """Screen a hypothesis on `points` points and, if it looks good enough, test it."""
        # A real-valued f may have its error on a few rare points, so all its points are kept.
        if self.held_out.boolean:
            self.held_out.clear()
        _, screen = self.held_out.draw(spectrum, points, self.epsilon)
        self.selection.consider(spectrum, screen)
        self.test(spectrum, screen)

    def test(self, spectrum: Spectrum, screen: Sample) -> None:
        """Test a hypothesis on fresh points, as many as `screen` suggests that it needs."""
        # The k-th test gets δ_k = δ/(k(k + 1)). A hypothesis that is not tested spends no δ.
        delta = self._delta / ((self._tests + 1) * (self._tests + 2))
        boolean = self.held_out.boolean
        plans = [(self._size(claim, screen, delta), claim) for claim in self._claims(spectrum)]
        count, claim = min(plans, key=lambda plan: plan[0])
        # Once a hypothesis has looked good, a later one that looks worse may only be noisier.
        looks_good = self._bound_is_loose or screen.error(boolean) <= self.epsilon / 4
        self._bound_is_loose = count == math.inf and looks_good and self.is_bounded and not boolean
        if self._bound_is_loose and self.held_out.queried >= _LOOSE_BOUND_QUERIES:
            self.stopped = Verdict(Outcome.UNTESTED, "the last hypothesis was not tested")
        if count > self.held_out.remaining_points or count == math.inf:
            return

        self._tests += 1
        fresh, seen = self.held_out.draw(spectrum, int(count), self.epsilon)
        # The test fails if it was cut short, or if f turned out not to be Boolean, since a sample
        # must not choose its own size, or its own claim.
        complete = len(fresh.f) == count and self.held_out.boolean == boolean
        proved = complete and claim.bound(fresh, int(count), delta) <= self.epsilon
        if not (proved and seen.error(boolean) <= self.epsilon):
            self.selection.consider(spectrum, seen)
            return
        self.selection.adopt(ScoredHypothesis.on(spectrum, seen, boolean))
        self.capped = 0.0 if self.is_bounded else claims.capped_share(int(count), delta)
        # The audit need not take more points than the test did.
        self._pass(seen, repeats.share_for(int(count), self._delta))

    def test_everywhere(self, spectrum: Spectrum, cube: Sample) -> None:
        """Test a hypothesis on f's whole truth table, where its error is exact."""
        scored = ScoredHypothesis.on(spectrum, cube, self.held_out.boolean)
        self.selection.adopt(scored._replace(standard_error=0.0))
        self.is_bounded = True
        if len(cube.f) == self._oracle.space.size and self.best.error <= self.epsilon:
            self._pass(cube, math.ulp(1))

    def _claims(self, spectrum: Spectrum) -> list[ErrorClaim]:
        """The claims that could bound this hypothesis's error. `test` picks one in advance."""
        space = self._oracle.space
        if self.held_out.boolean:
            # `predict` may add the terms in another order, so near zero its sign may differ.
            roundings = min(len(spectrum), len(spectrum) / 32 + 1024)
            # Off a dyadic space `predict` works in float64, and also rounds each factor.
            tie_margin = (
                roundings * 2**-23 if space.is_dyadic else (len(spectrum) + space.bits) * 2**-44
            )
            max_abs_h = float(np.abs(spectrum.values) @ basis.max_abs(space, spectrum.words))
            return [claims.WrongSigns(tie_margin * max_abs_h)]
        if not self.is_bounded:
            return [claims.Capped()]
        units, bound = self.held_out.units, self._oracle.ledger.bound
        words, values = units.terms(spectrum)
        max_abs_f = (bound + abs(units.offset)) / units.scale
        term_maxima = values * basis.max_abs(space, words)
        statistics = (
            L2Statistic.by_l1_norm(term_maxima, max_abs_f),
            L2Statistic.by_weight(values, max_abs_f),
        )
        kind = claims.ErrorOfMean if self._oracle.is_random else claims.Unexplained
        return [kind(statistic, bound / units.scale) for statistic in statistics]

    def _size(self, claim: ErrorClaim, screen: Sample, delta: float) -> float:
        """The points for a test that is likely to pass, or infinity if none is worth its cost."""
        epsilon, round_up = self.epsilon, self._batches.round_up
        least, longest_factor = claim.length_limits(screen, epsilon, delta)
        longest = longest_factor * max(self.held_out.queried / 2, _LONGEST_TEST / epsilon)
        fitting = max(_MOST_POINTS / len(self._oracle.outputs) / self._batches.repeats, least)
        margin = _PLANNING_MARGIN * max(0.0, epsilon - max(screen.error(self.held_out.boolean), 0))
        count = round_up(max(LEAST_BATCH, least))
        while claim.forecast(screen, count, delta) + margin > epsilon:
            count = round_up(_SIZE_STEP * count)
            if count > min(longest, self.held_out.remaining_points, fitting):
                return math.inf
        return count

    def _pass(self, seen: Sample, least_share: float) -> None:
        """Record a pass, and the share of wrong answers that the audit must rule out.

        That share of answers, each off by f's whole range, would add at most ε/4 to the error.
        """
        relative = 1.0 if self.held_out.boolean else seen.variance / float(np.ptp(seen.f) or 1) ** 2
        self.held_out.clear()
        self.passed, self.audit_share = True, max(self.epsilon / 4 * relative, least_share)
