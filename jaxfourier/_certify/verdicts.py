"""The verdict `certified`, and what a search may report under it."""

from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.results import Found, Measured, Pruning, share_explained
from jaxfourier._core.tree import SearchTree
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.oracle import Oracle

CERTIFIED = Verdict(Outcome.CERTIFIED, "")
CHOSEN_SAMPLES = Verdict(Outcome.UNTESTED, "the sample count was chosen by the caller")
UNCHECKED = Verdict(
    Outcome.OUT_OF_BUDGET,
    "the budget left no room to check that f repeats itself; raise budget by 32, or for a random "
    "host function to 1024",
)

REPORTED = 0.75  # of θ: with values within θ/4, this keeps all from θ and none under θ/2
HARMLESS = 1 / 16  # of θ: a gap between two answers that takes little of the values' θ/4


def checked(verdict: Verdict, ledger: Ledger) -> Verdict:
    """Withhold a certificate if f was never checked to give the same answer twice."""
    return UNCHECKED if verdict == CERTIFIED and ledger.unchecked else verdict


def heavy_terms(
    measured: Measured,
    verdict: Verdict,
    oracle: Oracle,
    *,
    theta: float,
    delta: float,
    frontier: tuple[int, ...],
    pruning: Pruning,
    share: float = REPORTED,
    tree: SearchTree | None = None,
) -> Found:
    """The result of a search: the terms that reach `share` of θ."""
    ledger = oracle.ledger
    verdict = checked(verdict, ledger)
    proved = verdict == CERTIFIED
    spectrum = measured.terms.filter(min_magnitude=(REPORTED if proved else share) * theta)
    return Found(
        spectrum,
        verdict.outcome,
        ledger.queries,
        verdict.reason,
        share_explained(spectrum, measured),
        tolerance=float(theta) / 4 if proved else None,
        delta=delta,
        theta=float(theta),
        bound=ledger.bound,
        frontier=frontier,
        pruning=pruning,
        tree=tree,
        random=oracle.is_random,
        _phases=tuple((+ledger.phases).items()),
    )
