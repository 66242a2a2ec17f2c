"""The test of one output's hypotheses. All of a learner's guarantee rests here."""

import math

import numpy as np

from jaxfourier._certify import claims
from jaxfourier._certify.batches import LEAST_BATCH, Batches
from jaxfourier._certify.choice import Choice, Judged
from jaxfourier._certify.claims import Claim
from jaxfourier._certify.pool import Pool
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.squared_error import Ceiling
from jaxfourier._core import basis
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host import repeats
from jaxfourier._query.oracle import Oracle

_LONGEST_TEST = 400  # over ε, in points; past that, a better hypothesis is cheaper
_SIZE_STEP = 1.25  # a test is at most this much longer than it need be
_PLANNING_MARGIN = 0.2  # of the room under ε: a test may come out a little worse than its screen
_MOST_POINTS = 2**25  # of a test, over all outputs; their values are all kept
_PATIENCE = 50_000  # queries in which f may yet show the rare values that its bound allows for
_LOOSE = (
    "It looks good, but bound is so large beside f's spread that a test would be too long; "
    "lower bound, leave it out, or raise any budget"
)


class Judge:
    """Tests one hypothesis after another, with one chance δ of ever passing a bad one."""

    def __init__(
        self, oracle: Oracle, output: int, batches: Batches, epsilon: float, delta: float
    ) -> None:
        self._oracle, self._batches, self.epsilon, self._delta = oracle, batches, epsilon, delta
        self.pool = Pool(oracle, output, batches)
        self.choice = Choice(oracle.outputs[output].empty_spectrum, self.pool, oracle.ledger)
        self._tests, self.passed, self.capped = 0, False, 0.0
        self._loose = False  # whether only `bound` keeps a good hypothesis from its test
        self.doubted: float | None = None  # the share of answers that the audit must yet rule out
        self.stopped: Verdict | None = None  # the audit's verdict, or why no hypothesis can pass
        # Whether a value of f that no point has shown can be ruled out.
        self.is_bounded = oracle.ledger.bound < math.inf or oracle.returns_bool

    @property
    def best(self) -> Judged:
        """The hypothesis that passed, or else the best one seen."""
        return self.choice.best

    def verdict(self, otherwise: Verdict) -> Verdict:
        """The verdict on `best`."""
        verdict = self.stopped or otherwise
        is_loose = self._loose and not self.passed
        return verdict._replace(reason=f"{verdict.reason}. {_LOOSE}") if is_loose else verdict

    def examine(self, spectrum: Spectrum, points: int) -> None:
        """Measure a hypothesis on a few points and, if it looks good enough, test it."""
        # A real target's error may lie on rare points, so no point once seen is forgotten.
        if self.pool.boolean:
            self.pool.clear()
        _, screen = self.pool.draw(spectrum, points, self.epsilon)
        self.choice.consider(spectrum, screen)
        self.test(spectrum, screen)

    def test(self, spectrum: Spectrum, screen: Sample) -> None:
        """Test a hypothesis on fresh points, as many as `screen` suggests that it needs."""
        # The k-th test gets δ/k(k+1). A hypothesis that is turned away untested costs nothing.
        delta, boolean = self._delta / ((self._tests + 1) * (self._tests + 2)), self.pool.boolean
        plans = [(self._size(claim, screen, delta), claim) for claim in self._claims(spectrum)]
        count, claim = min(plans, key=lambda plan: plan[0])
        # Once one has looked good, a later one of higher degree may only have more noise.
        looks_good = self._loose or screen.error(boolean) <= self.epsilon / 4
        self._loose = count == math.inf and looks_good and self.is_bounded and not boolean
        if self._loose and self.pool.asked >= _PATIENCE:
            self.stopped = Verdict(Outcome.UNTESTED, "the last hypothesis was not tested")
        if count > self.pool.room or count == math.inf:
            return

        self._tests += 1
        fresh, seen = self.pool.draw(spectrum, int(count), self.epsilon)
        # The sample must not choose its own size, or the kind of error that it is tested for.
        complete = len(fresh.f) == count and self.pool.boolean == boolean
        proved = complete and claim.bound(fresh, int(count), delta) <= self.epsilon
        if not (proved and seen.error(boolean) <= self.epsilon):
            self.choice.consider(spectrum, seen)
            return
        self.choice.adopt(Judged.on(spectrum, seen, boolean))
        self.capped = 0.0 if self.is_bounded else claims.capped_share(int(count), delta)
        # The audit need see no more than the test could.
        self._pass(seen, repeats.share_for(int(count), self._delta))

    def test_everywhere(self, spectrum: Spectrum, cube: Sample) -> None:
        """With f and the hypothesis known at every point, the error is known exactly."""
        self.choice.adopt(Judged.on(spectrum, cube, self.pool.boolean)._replace(standard_error=0.0))
        self.is_bounded = True
        if len(cube.f) == self._oracle.space.size and self.best.error <= self.epsilon:
            self._pass(cube, math.ulp(1))

    def _claims(self, spectrum: Spectrum) -> list[Claim]:
        """The ways in which this hypothesis's error could be bounded. One is chosen in advance."""
        space = self._oracle.space
        if self.pool.boolean:
            # `predict` may add the terms in another order, so near zero its sign may differ.
            roundings = min(len(spectrum), len(spectrum) / 32 + 1024)
            # Off a dyadic space it works in float64, with a rounding for each factor too.
            doubt = roundings * 2**-23 if space.is_dyadic else (len(spectrum) + space.bits) * 2**-44
            reach = float(np.abs(spectrum.values) @ basis.ceilings(space, spectrum.words))
            return [claims.WrongSigns(doubt * reach)]
        if not self.is_bounded:
            return [claims.Capped()]
        units, bound = self.pool.units, self._oracle.ledger.bound
        (words, values), largest = units.terms(spectrum), (bound + abs(units.offset)) / units.scale
        reaches = values * basis.ceilings(space, words)
        ceilings = Ceiling.by_l1_norm(reaches, largest), Ceiling.by_weight(values, largest)
        kind = claims.ErrorOfMean if self._oracle.is_random else claims.Unexplained
        return [kind(ceiling, bound / units.scale) for ceiling in ceilings]

    def _size(self, claim: Claim, screen: Sample, delta: float) -> float:
        """The points for a test that is likely to pass, or infinity if none is worth its price."""
        epsilon, whole = self.epsilon, self._batches.whole
        least, stretch = claim.lengths(screen, epsilon, delta)
        longest = stretch * max(self.pool.asked / 2, _LONGEST_TEST / epsilon)
        most = max(_MOST_POINTS / len(self._oracle.outputs) / self._batches.repeats, least)
        margin = _PLANNING_MARGIN * max(0.0, epsilon - max(screen.error(self.pool.boolean), 0))
        count = whole(max(LEAST_BATCH, least))
        while claim.forecast(screen, count, delta) + margin > epsilon:
            count = whole(_SIZE_STEP * count)
            if count > min(longest, self.pool.room, most):
                return math.inf
        return count

    def _pass(self, seen: Sample, least_share: float) -> None:
        """So few answers, however wrong within f's range, add at most ε/4 to the error."""
        relative = 1.0 if self.pool.boolean else seen.variance / float(np.ptp(seen.f) or 1) ** 2
        self.pool.clear()
        self.passed, self.doubted = True, max(self.epsilon / 4 * relative, least_share)
