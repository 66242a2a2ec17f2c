"""Guarding `fit` against outliers in y.

A few large values at nearby points look like hundreds of weak terms. Only held-out rows can show
that those terms are spurious.
"""

import math
from collections.abc import Sequence

import numpy as np

from jaxfourier._learn.folds import Fold
from jaxfourier._learn.isolated_terms import universal_threshold
from jaxfourier._learn.neighbours import Model, restricted_to
from jaxfourier._learn.ridge import TrainingSet

_HEAVY_TAILS = 9  # the kurtosis of an exponential
# A model that leaves under this share of the variance, with half its rows as degrees of freedom to
# spare, has found something real.
_CLOSE_FIT = 1 / 4
_FEW_ROWS = 0.01  # if under this share of the rows holds half the variance, the user is told


def kurtosis(z: np.ndarray) -> float:
    """The kurtosis of standardised values."""
    return float(np.mean(z**4))


def may_have_misled(model: Model, z: np.ndarray) -> bool:
    """Whether z has heavy tails that the model does not fit. A real rare event is fitted well."""
    is_close = model.expected_error < _CLOSE_FIT and model.free_rows > len(model.residual) / 2
    return kurtosis(z) > _HEAVY_TAILS and not is_close


def drop_weak_terms_unless_useful(
    model: Model,
    examples: TrainingSet,
    folds: Sequence[Fold],
    predictions: np.ndarray,
    z: np.ndarray,
    groups: np.ndarray,
) -> tuple[Model, np.ndarray]:
    """The model and the folds' predictions, without weak terms unless held-out rows support those.

    `z` and `groups` have an entry for every row of the table. A group of copies counts as one row.
    """
    held_out = np.concatenate([fold.held_out for fold in folds])
    z, group = z[held_out], np.unique(groups[held_out], return_inverse=True)[1]
    error = float(np.mean((predictions - z) ** 2))
    pruned = np.concatenate(
        [f.predict(_strong_terms(f.examples, f.models[-1], error)) for f in folds]
    )
    errors, pruned_errors = (np.bincount(group, (each - z) ** 2) for each in (predictions, pruned))
    # The weak terms stay if their gain exceeds twice its own standard error, or one standard error
    # of the squared error (the one-standard-error rule of Breiman et al. 1984).
    gains = pruned_errors - errors
    if gains.mean() > min(2 * gains.std(), errors.std()) / math.sqrt(len(gains)):
        return model, predictions
    return _strong_terms(examples, model, error), pruned


def _strong_terms(examples: TrainingSet, model: Model, error: float) -> Model:
    """Refit only the terms above the universal threshold for their degree, at this noise level."""
    log_count = np.minimum(model.masks.sum(axis=1) * math.log(examples.n), examples.n * math.log(2))
    threshold = universal_threshold(log_count) * math.sqrt(error / examples.rows)
    return restricted_to(examples, model, np.abs(model.values) > threshold)


def describe(z: np.ndarray, unexplained: float) -> tuple[str, ...]:
    """A line to print, if a few rows hold most of the variance, and most of it is unexplained."""
    shares = np.sort(z**2)[::-1].cumsum() / len(z)
    if (count := int(np.searchsorted(shares, 0.5)) + 1) > _FEW_ROWS * len(z) or unexplained < 0.5:
        return ()
    return (
        f"{shares[count - 1]:.0%} of y's variance lies in {count} of its rows, the most in row "
        f"{np.abs(z).argmax()}; if those are faulty, drop or clip them",
    )
