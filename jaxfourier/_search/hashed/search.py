"""The hashed search of one output: the loop, and the rules that choose each round.

It keeps a polynomial h of the terms found, and works on the residual f - h.

- A *survey* hashes the residual's coefficients into 2^b buckets. It shows which buckets are large,
  refits h, and finds the neighbours of h's terms with no further queries.
- A *descent* reads the subsets in the large buckets, whose numbers give b of their n bits.
- Once no term is left that is cheaper to find than to leave, the certificate tests h.

The rules compare `costs`, in queries. They decide what is spent, and never what is certified.
docs/search.md explains the ideas. Coefficients and energies are in the oracle's units.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from jaxfourier._certify import heavy
from jaxfourier._certify.heavy import HeavyClaim, Passed
from jaxfourier._certify.sampler import Hypothesis, Points, Sketches
from jaxfourier._certify.sizes import SampleLimits, test_queries
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed import costs, descents
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.buckets import bits_to_detect, bits_to_resolve
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.summary import Summary

CUTOFF = 1 / 4  # times θ: the search keeps no smaller term

_WORTH_READING = 0.62  # times θ: smaller coefficients add little to the cost of the test
_FINER_SURVEY = 1 / 3  # of a descent's cost: what a survey may take to detect terms of that size
_TERMS_PER_BUCKET = 4  # a bucket's 32 values are enough to estimate this many terms of h
_RETRIES = 3  # new hashes at the largest size that fits in memory, before the search gives up


class Thresholds(NamedTuple):
    """The sizes of coefficient that the rules work with."""

    theta: float
    cutoff: float  # smaller terms are not kept
    working_theta: float  # the size that is expected to fail the test: θ, and less after a failure


class Ready(NamedTuple):
    """A request for h, in order to test it. While it waits, the output may join others' rounds."""

    queries: float  # what the test is expected to take
    at_risk: float  # the same, plus the cost of failing it if any bucket is still dominated


Request = Action | Ready | Points | Sketches


def search(
    claim: HeavyClaim, first: Survey, limits: SampleLimits, spendable: Callable[[], float]
) -> Generator[Request, Any, tuple[Hypothesis, Passed]]:
    """Yield requests until h passes its test, and return h with the test's result.

    The scheduler answers a round with its `Summary`. It answers `Ready` with h, or with a `Summary`
    if the output has joined another output's round. `spendable()` is the budget that is left.
    """
    theta = claim.theta
    thresholds, summary = Thresholds(theta, CUTOFF * theta, theta), (yield first)
    while True:
        buckets, action = summary.buckets, choose(summary, thresholds, spendable())
        test, failure = test_queries(buckets.residual, theta), costs.of_failed_test(summary, theta)
        if action is None and test > 2 * spendable():
            # The budget surely cannot hold the test, so spend it on better values.
            action = next_survey(summary, thresholds, spendable(), new_hash=True)
        answer = yield action or Ready(test, test + failure if buckets.dominant_energy() else test)
        if isinstance(answer, Summary):
            summary = answer
            continue
        result = yield from heavy.attempt(answer, claim, buckets.residual, failure, limits)
        if isinstance(result, Passed):
            return answer, result
        # The test met a coefficient that the surveys underrated. Move the working θ halfway to its
        # size, so that coefficients like it are now read.
        met = min(max(result.largest, theta / 2), thresholds.working_theta)
        thresholds = thresholds._replace(working_theta=(thresholds.working_theta + met) / 2)
        claim = claim._replace(failures=claim.failures + 1)
        summary = yield next_survey(summary, thresholds, spendable(), new_hash=True)


def choose(summary: Summary, thresholds: Thresholds, spendable: float) -> Action | None:
    """The next round, or None if it is time for the test."""
    (theta, cutoff, working_theta), buckets, b = thresholds, summary.buckets, summary.buckets.b

    # 1. A coded survey already holds a descent's readings, so decoding it takes no queries.
    if summary.coded and summary.descent is None and len(buckets.live):
        return Descent(Code(summary.sizes.n, b, tables=1), b, done=1)

    # 2. If terms collide while half the buckets are empty, one bit of the hash separates nothing,
    # so replace that bit. This serves a spectrum in a subspace, as of a function of a few parities.
    may_merge = b > summary.sizes.least_bits and not summary.decoded_energy
    if may_merge and (merge := buckets.lossless_merge(cutoff)) is not None:
        return Survey(b, 2 ** (b - 1), merge)

    # 3. Take the descent that makes finishing cheapest, unless a survey should come first.
    survey = next_survey(summary, thresholds, spendable)
    if best := costs.best_descent(summary, theta, working_theta, spendable):
        return survey if _surveys_first(summary, thresholds, survey, *best, spendable) else best[0]

    # 4. Add buckets until the hash resolves θ.
    if b < _enough_bits(summary, thresholds):
        return survey

    # 5. If no hash that fits in memory resolves θ, read every live bucket instead.
    if b < bits_to_resolve(working_theta, buckets.noise_energy) and (
        descent := descents.of_all_live(summary, working_theta, spendable)
    ):
        return descent

    # 6. Test h, unless the largest coefficient costs more to leave than to find in another round.
    leaving = costs.of_leaving(summary, working_theta, buckets.largest)
    return survey if leaving > costs.of_another_round(summary, buckets.largest) else None


def _surveys_first(
    summary: Summary,
    thresholds: Thresholds,
    survey: Survey,
    descent: Descent,
    energy: float,
    spendable: float,
) -> bool:
    """Whether to take this survey before a descent that is expected to read so much energy.

    As in the ski rental problem, cheap surveys go first, as they may spare an expensive descent.
    Their sizes grow geometrically, so together they cost a small multiple of the descent.
    """
    (theta, cutoff, working_theta), buckets = thresholds, summary.buckets
    # A coded survey replaces the descent, so only the difference is extra.
    extra = survey.queries - descent.queries if survey.coded else survey.queries
    # If the budget allows only one of the two, take the one that promises more energy. Under a
    # tight budget, trees and circuits rely on this.
    if extra + descent.queries > spendable:
        return summary.neighbour_energy > energy and survey.queries <= spendable
    # Until the hash resolves θ, a later descent is likely, and would read these terms too. So this
    # one is taken only if it saves the test more queries than it costs.
    is_coarse = buckets.b < _enough_bits(summary, thresholds)
    if is_coarse and test_queries(energy, theta) < descent.queries:
        return True
    # A finer hash lets the same descent read smaller coefficients, which helps on dense spectra.
    wanted_bits = bits_to_detect(_WORTH_READING * working_theta, buckets.noise_energy)
    share = _FINER_SURVEY if buckets.b < wanted_bits and not summary.descent else 0.0
    # On trees and networks, neighbours may make the descent needless. The chance of that is taken
    # to be the energy that the last neighbours had, over the energy that is there to read.
    if not descent.done:
        chance = summary.neighbour_energy / max(energy, buckets.dominant_energy(2 * cutoff))
        share = max(share, min(chance, 1))
    return share > 0 and extra <= share * descent.queries


def first_survey(shapes: Shapes, terms: int, spendable: float) -> Survey:
    """The smallest survey that is worth a round and, if the budget allows, can refit `terms`."""
    affordable = bits.log2(bits.floor_pow2(min(spendable / COLUMNS, shapes.most_rows)))
    return Survey(max(shapes.least_bits, min(_bits_to_fit(terms), affordable)))


def next_survey(
    summary: Summary, thresholds: Thresholds, spendable: float, new_hash: bool = False
) -> Survey:
    """The survey that would come next: usually the last hash, with a bit added.

    Adding a bit keeps the old points, so it queries only half a table. But it separates only half
    of the terms that collided, where a new hash separates nearly all.
    """
    buckets, sizes = summary.buckets, summary.sizes
    b, enough = buckets.b, _enough_bits(summary, thresholds)
    any_dominated = buckets.dominant_energy() > 0
    has_found = summary.decoded_energy or (summary.neighbour_energy and b >= enough)
    # Whether the last neighbours saved the test more queries than a table of this size costs.
    saves = test_queries(summary.neighbour_energy, thresholds.theta) > Survey(b).queries
    if has_found and (saves or not summary.repeats) and not summary.coded:
        # This size has just found terms, so try it again for those that collided: once, or for as
        # long as that saves queries. A coded survey is exempt, as it gains only by growing.
        wanted = b
    elif summary.neighbour_energy > buckets.residual / 2:
        # Neighbours are still shrinking the residual fast, so more buckets are not needed yet.
        # Circuits under a tight budget rely on this.
        wanted = b
    else:
        # While no bucket is dominated, go halfway to a hash that resolves θ, which saves rounds.
        wanted = b + (1 if any_dominated else max(1, (enough - b) // 2))
    # Requesting a table that does not fit in memory ends the search, so do that only when stuck.
    is_stuck = b < enough or summary.repeats >= _RETRIES
    wanted = min(max(wanted, _bits_to_fit(summary.terms)), max(sizes.most_bits, b + is_stuck))
    # Such neighbours are worth a new hash, which finds more of them. Circuits under a tight budget
    # rely on this.
    new_hash |= saves and not summary.repeats

    def of_size(size: int) -> Survey:
        # Where one table holds enough of a codeword to decode, the survey can be a descent too.
        coded = any_dominated and size >= enough and Code(sizes.n, size).with_parts(1).tables == 1
        return Survey(size, coded=coded) if new_hash or coded or size == b else Survey(size, 2**b)

    # If the budget holds no larger survey, stay at this size. A smaller one would blur h's values.
    larger = (of_size(size) for size in range(wanted, b, -1))
    return next((survey for survey in larger if survey.queries <= spendable), of_size(b))


def _enough_bits(summary: Summary, thresholds: Thresholds) -> int:
    """The bits of a hash that resolves the working θ.

    They are capped at the most that fit in memory, or at those that detect θ if that is more.
    """
    noise = summary.buckets.noise_energy
    most = max(summary.sizes.most_bits, bits_to_detect(thresholds.theta, noise))
    return min(bits_to_resolve(thresholds.working_theta, noise), most)


def _bits_to_fit(terms: int) -> int:
    """The bits of the smallest table to which so many terms can be fitted."""
    return bits.log2(bits.ceil_pow2(terms / _TERMS_PER_BUCKET))
