"""The regression of `fit`, for a user's table.

No further query can make up for what this regression misses. So unlike `regression.regress`, it
scans for long terms, tries other starts, measures its error on several folds, and checks outliers.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._learn import folds, outliers
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.isolated_terms import ALL_SCANS, SHORT_SCANS, Scan, exact_parity
from jaxfourier._learn.neighbours import Model, search, with_terms
from jaxfourier._learn.regression import Regression, standardise
from jaxfourier._learn.ridge import TrainingSet

_TINY = 16  # a table of so few rows cannot spare more than one at a time
_MIN_HELD_OUT = 2**10  # rows that measure the variance of a Gaussian y to 5%


def cross_validate(points: np.ndarray, coding: Coding, y: np.ndarray, stream: Stream) -> Regression:
    """Run a search for each fold, and continue the first fold's on all rows."""
    z = standardise(y)[0]
    rows = folds.Rows.of(points, z, coding.space, stream, keep_copies=False)

    @functools.cache  # on bits all folds have one coding, so the exact parity is solved for once
    def prepare(coding: Coding) -> tuple[np.ndarray, list[folds.Start]]:
        encoded = coding.encode(points)
        return encoded, _other_starts(encoded, rows.labels, coding)

    def search_without(is_held: np.ndarray, scans: Sequence[Scan]) -> folds.Fold:
        renumbered = coding.for_table(points, rows.labels, rows.fitted[~is_held[rows.fitted]])
        encoded, starts = prepare(renumbered)
        return folds.search_without(is_held, encoded, rows, renumbered, scans, starts)

    splits = _held_out_in_turn(rows.groups, outliers.kurtosis(z))
    first = search_without(splits[0], ALL_SCANS)
    # The scans past triples are expensive, so they are repeated only if a longer term was found.
    scans = ALL_SCANS if first.models[-1].masks.sum(axis=1).max() > 3 else SHORT_SCANS
    searched = [first, *(search_without(is_held, scans) for is_held in splits[1:])]
    examples, model = folds.continue_on_all_rows(first, rows, ALL_SCANS)
    predictions = np.concatenate([fold.predict(fold.models[-1]) for fold in searched])
    if outliers.may_have_misled(model, z):
        model, predictions = outliers.drop_weak_terms_unless_useful(
            model, examples, searched, predictions, z, rows.groups
        )
    return Regression.of(y, model, searched, predictions)


def _held_out_in_turn(groups: np.ndarray, kurtosis: float) -> list[np.ndarray]:
    """The rows that each fold holds out, as bool[rows]. Just enough folds to measure the error."""
    count = int(groups.max()) + 1
    # The variance of a mean of squares grows with the kurtosis, which is 3 for a Gaussian.
    wanted = _MIN_HELD_OUT * max(1, kurtosis / 3)
    parts = min(count, max(folds.FOLDS, _TINY**2 // count))
    size = min(count / parts, max(folds.MAX_HELD_OUT, wanted))
    return [groups // size == k for k in range(min(math.ceil(wanted / size), parts))]


def _other_starts(points: np.ndarray, y: np.ndarray, coding: Coding) -> list[folds.Start]:
    """Simple models that a search from the constant can miss."""
    starts: list[folds.Start] = []
    # Elimination may need every row, so it also reads the held-out y. The error stays honest, since
    # a parity is accepted only if it fits several more rows than it has unknowns.
    if len(parity := exact_parity(points, y, coding)):
        starts.append(functools.partial(with_terms, masks=parity))
    # A rare letter's effect is spread over many small terms, which spurious pairs can crowd out.
    if not coding.space.is_binary and coding.max_degree > 1:
        starts.append(functools.partial(_additive, coding=coding))
    return starts


def _additive(examples: TrainingSet, coding: Coding) -> Model:
    """The best model whose terms each have one variable."""
    coding = dataclasses.replace(coding, max_degree=1)
    *_, model = search(examples, with_terms(examples), coding, scans=())
    return model
