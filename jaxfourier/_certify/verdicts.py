"""The verdict `certified`, and what a search may report under it."""

from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.results import Found, Measured, Pruning, share_explained
from jaxfourier._core.tree import SearchTree
from jaxfourier._query.oracle import Oracle

CERTIFIED = Verdict(Outcome.CERTIFIED, "")
CHOSEN_SAMPLES = Verdict(Outcome.UNTESTED, "the sample count was chosen by the caller")

REPORTED = 0.75  # of θ: with values within θ/4, this keeps all from θ and none under θ/2
ALLOWED_GAP = 1 / 16  # of θ: a gap between two answers that takes little of the values' θ/4


def heavy_terms(
    measured: Measured,
    verdict: Verdict,
    oracle: Oracle,
    *,
    theta: float,
    delta: float,
    frontier: tuple[int, ...],
    pruning: Pruning,
    gap: float,
    share: float = REPORTED,
    tree: SearchTree | None = None,
) -> Found:
    """The result of a search: the terms that reach `share` of θ. `gap` is the audit's."""
    ledger = oracle.ledger
    proved = verdict.is_certified
    spectrum = measured.terms.filter(min_magnitude=(REPORTED if proved else share) * theta)
    return Found(
        spectrum,
        verdict.outcome,
        ledger.queries,
        verdict.reason,
        share_explained(spectrum, measured),
        tolerance=float(theta) / 4 + gap if proved else None,
        delta=delta,
        theta=float(theta),
        bound=ledger.bound,
        frontier=frontier,
        pruning=pruning,
        tree=tree,
        random=oracle.is_random,
        _phases=tuple((+ledger.phases).items()),
    )
