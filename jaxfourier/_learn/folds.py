"""Cross-validation: which rows are held out together, and the search on the others."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxfourier._learn import lone_terms
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.neighbours import MAX_ROUNDS, Model, search, with_terms
from jaxfourier._learn.ridge import TrainingSet, evaluate

SEARCH_ROWS = 2**15  # a longer table is searched on a sample first
_LONG_ROUNDS = 3  # on all of such a table: two that may stall, and one after the scans
_FOLDS = 5
_TINY = 16  # a table of so few rows cannot spare more than one at a time
_LEAST_HELD_OUT = 2**10  # rows that measure the variance of a Gaussian y within 5%
_MAX_HELD_OUT = 2**13  # in a fold, unless y's tails call for more
_FAR_BETTER = 0.8  # of a search's error: a start with less is worth a second search


@dataclasses.dataclass(frozen=True)
class Fold:
    """A search on the rows that are not `held_out`."""

    held_out: np.ndarray
    coding: Coding
    points: np.ndarray  # of all rows, in that coding
    examples: TrainingSet  # the other rows
    models: list[Model]  # after each round that improved it

    def predict(self, model: Model) -> np.ndarray:
        return evaluate(model.masks, model.values, self.points[self.held_out])


def one_fifth(ranks: np.ndarray) -> list[np.ndarray]:
    """A single fold. `ranks` numbers the rows at random, and rows that go together alike."""
    return [ranks < min((ranks.max() + 4) // _FOLDS, _MAX_HELD_OUT)]


def in_turn(ranks: np.ndarray, kurtosis: float) -> list[np.ndarray]:
    """As many folds as it takes to measure an error, which on a small table are all of them."""
    count = int(ranks.max()) + 1
    # The variance of a mean of squares grows with the kurtosis, which is 3 for a Gaussian.
    wanted = _LEAST_HELD_OUT * max(1, kurtosis / 3)
    parts = min(count, max(_FOLDS, _TINY**2 // count))
    size = min(count / parts, max(_MAX_HELD_OUT, wanted))
    return [ranks // size == k for k in range(min(math.ceil(wanted / size), parts))]


def search_without(
    is_held: np.ndarray,
    points: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    coding: Coding,
    scans: Sequence[lone_terms.Scan],
    are_drawn: bool,
) -> Fold:
    """Search those of the `rows` that are not held out. The other arguments are `regress`'s."""
    training, n = rows[~is_held[rows]], coding.space.bits
    if not are_drawn:  # a learner goes on to choose further points by these terms
        coding = coding.for_table(points, y, training)
        points = coding.written(points)
    examples = TrainingSet(points, n, y, training[:SEARCH_ROWS])
    constant = with_terms(examples, np.zeros((0, n), bool))
    models = list(search(examples, constant, coding, MAX_ROUNDS, scans))
    for start in () if are_drawn else _other_starts(examples, constant, points, y, coding):
        if start.expected_error < _FAR_BETTER * models[-1].expected_error:
            models = list(search(examples, start, coding, MAX_ROUNDS, scans))
    if len(training) > SEARCH_ROWS:
        examples = TrainingSet(points, n, y, training)
        models += search(examples, models[-1], coding, _LONG_ROUNDS, scans)
    return Fold(np.flatnonzero(is_held), coding, points, examples, models)


def _other_starts(
    examples: TrainingSet, constant: Model, points: np.ndarray, y: np.ndarray, coding: Coding
) -> Iterator[Model]:
    """Simple models that a search from the constant can miss."""
    # This alone reads the held-out y, since elimination may need every row. That flatters no
    # error, because the rows beyond its unknowns test the parity by themselves.
    if len(parity := lone_terms.exact_parity(points, y, coding)):
        yield with_terms(examples, parity)
    # The effect of a rare letter is spread thinly over many terms, which chance pairs crowd out.
    if not coding.space.is_binary and coding.max_degree > 1:
        *_, additive = search(
            examples, constant, dataclasses.replace(coding, max_degree=1), scans=()
        )
        yield additive
