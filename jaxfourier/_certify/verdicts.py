"""The verdict `certified`, and what a search may report under it."""

from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._core.results import Found, SearchTree, share_explained
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._query.ledger import Ledger

CERTIFIED = Verdict(Outcome.CERTIFIED, "")
CHOSEN_SAMPLES = Verdict(Outcome.UNTESTED, "the sample count was chosen by the caller")

REPORTED = 0.75  # of θ: with values within θ/4, this keeps all from θ and none under θ/2
_REPORTED_UNPROVED = 0.6  # a search that was cut short has rougher values


def heavy_terms(
    terms: Spectrum,
    verdict: Verdict,
    ledger: Ledger,
    *,
    theta: float,
    delta: float,
    variance: float,
    frontier: tuple[int, ...],
    tree: SearchTree | None = None,
) -> Found:
    """The result of a search, from all the terms that it measured."""
    proved = verdict == CERTIFIED
    # The prefix search always measures its leaves.
    share = REPORTED if proved or tree is not None else _REPORTED_UNPROVED
    spectrum = terms.filter(min_magnitude=share * theta)
    return Found(
        spectrum,
        verdict.outcome,
        ledger.queries,
        verdict.reason,
        share_explained(spectrum, variance),
        tolerance=float(theta) / 4 if proved else None,
        delta=delta,
        theta=float(theta),
        bound=ledger.bound,
        frontier=frontier,
        tree=tree,
    )
