"""Holding rows out: which rows go together, and the search for terms on the other rows."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.isolated_terms import Scan, varying_bits
from jaxfourier._learn.neighbours import MAX_ROUNDS, PATIENCE, Model, search, with_terms
from jaxfourier._learn.ridge import BLOCK, TrainingSet, evaluate

FOLDS = 5  # the customary number
MAX_HELD_OUT = 2**13  # groups in a fold, or more for heavy tails; 1.6% error in a normal variance
SEARCH_ROWS = 2**15  # a longer table is first searched on a sample of this size, to save time
_MANY_COPIES = 8  # rows for each distinct point, above which new points are unlikely to matter
# A start needs under this share of a search's error to replace it. The margin keeps a long parity
# from replacing a short term that fits the rows equally well.
_FAR_BETTER = 0.8

Start = Callable[[TrainingSet], Model]  # makes a simple model from which a search may start


@dataclasses.dataclass(frozen=True)
class Rows:
    """The rows of a table, arranged for holding out. A *group* of rows is held out together."""

    groups: np.ndarray  # int[rows]: each row's group; the groups are numbered in random order
    fitted: np.ndarray  # the numbers of the rows that models are fitted to, in random order
    labels: np.ndarray  # float64[rows]: the values that they are fitted to

    @classmethod
    def of(
        cls, points: np.ndarray, z: np.ndarray, space: Space, stream: Stream, keep_copies: bool
    ) -> "Rows":
        """Arrange packed points and their standardised values z.

        Copies of a point say nothing new about other points. So they are held out together, and
        are fitted as one row with their mean. With `keep_copies`, each is a row and a group alone.
        """
        # As one opaque item a row, the points sort faster than with `axis=0`.
        items = points.view(f"V{4 * points.shape[1]}").ravel()
        first, point = np.unique(items, return_index=True, return_inverse=True)[1:]
        # Where nearly all rows are copies, the points seen are the ones worth fitting closely.
        many_copies = len(z) >= _MANY_COPIES * len(first)
        # If they also cover the whole cube, a new row is a copy too, as a held-out row should be.
        covers_cube = len(first) >= max(2, min(2 ** varying_bits(points), space.size))
        group = np.arange(len(z)) if keep_copies or (many_copies and covers_cube) else point
        rng = stream.generator()
        groups = rng.permutation(group.max() + 1)[group]
        if keep_copies or many_copies:
            return cls(groups, rng.permutation(len(z)), z)
        means = np.bincount(point, z) / np.bincount(point)
        return cls(groups, rng.permutation(first), means[point])


@dataclasses.dataclass(frozen=True)
class Fold:
    """The result of a search on the rows that are not `held_out`."""

    held_out: np.ndarray  # row numbers
    coding: Coding
    points: np.ndarray  # of all rows, packed in that coding
    examples: TrainingSet  # the rows that are not held out
    models: list[Model]  # one for each round that improved the fit, and last the final one

    def predict(self, model: Model) -> np.ndarray:
        """The model's values on the held-out rows."""
        return evaluate(model.masks, model.values, self.points[self.held_out])


def search_without(
    is_held: np.ndarray,
    points: np.ndarray,
    rows: Rows,
    coding: Coding,
    scans: Sequence[Scan],
    starts: Sequence[Start] = (),
) -> Fold:
    """Search the rows that are not held out, starting from the constant.

    The search is run again from each of `starts` that is far better than the result so far.
    """
    training, n = rows.fitted[~is_held[rows.fitted]], coding.space.bits
    examples = TrainingSet(points, n, rows.labels, training[:SEARCH_ROWS])
    models = list(search(examples, with_terms(examples), coding, MAX_ROUNDS, scans))
    for start in starts:
        if (model := start(examples)).expected_error < _FAR_BETTER * models[-1].expected_error:
            models = list(search(examples, model, coding, MAX_ROUNDS, scans))
    if len(training) > SEARCH_ROWS:
        examples = TrainingSet(points, n, rows.labels, training)
        models += search(examples, models[-1], coding, PATIENCE + 1, scans)  # so that it scans
    return Fold(np.flatnonzero(is_held), coding, points, examples, models)


def continue_on_all_rows(
    fold: Fold, rows: Rows, scans: Sequence[Scan]
) -> tuple[TrainingSet, Model]:
    """Give a fold's search its held-out rows too. Returns all the rows, and the final model."""
    # The held-out rows add little to a long table, and may change everything in a short one.
    if fold.examples.rows > SEARCH_ROWS:
        rounds = 0
    else:
        rounds = PATIENCE if len(rows.fitted) > BLOCK else MAX_ROUNDS
    examples = TrainingSet(fold.points, fold.coding.space.bits, rows.labels, rows.fitted)
    *_, model = search(examples, fold.models[-1], fold.coding, rounds, scans)
    return examples, model
