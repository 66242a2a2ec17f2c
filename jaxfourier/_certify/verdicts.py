"""The verdict `certified`, and what a search may report under it."""

from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.results import Found, Measured, Pruning, share_explained
from jaxfourier._core.tree import SearchTree
from jaxfourier._query.oracle import Oracle

CERTIFIED = Verdict(Outcome.CERTIFIED, "")
CHOSEN_SAMPLES = Verdict(Outcome.UNTESTED, "the sample count was chosen by the caller")

# Of θ: the smallest value that is reported. With values within θ/4, this keeps every coefficient
# from θ up, and none under θ/2.
REPORTED = 0.75
ALLOWED_GAP = 1 / 16  # of θ: by how much two answers at a point may differ, on average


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
    """The result of a search for one output.

    It holds the terms that reach `REPORTED` of θ, or `share` of θ if it is not certified. `gap` is
    what the audit saw, and is added to the tolerance.
    """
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
