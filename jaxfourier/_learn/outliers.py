"""A few large values of y can pass for hundreds of weak terms, which only held-out rows refute."""

import math
from collections.abc import Sequence

import numpy as np

from jaxfourier._learn.folds import Fold
from jaxfourier._learn.lone_terms import universal_threshold
from jaxfourier._learn.neighbours import Model, only
from jaxfourier._learn.ridge import TrainingSet

_HEAVY_TAILS = 9  # the kurtosis of an exponential
_CLOSE = 1 / 4  # of the variance: a model with rows to spare does not leave so little by accident
_FEW = 0.01  # of the rows


def kurtosis(z: np.ndarray) -> float:
    """Of standardised values."""
    return float(np.mean(z**4))


def may_have_misled(model: Model, z: np.ndarray) -> bool:
    """Whether y has heavy tails that the model does not account for, as it would a rare event."""
    is_close = model.expected_error < _CLOSE and model.free_rows > len(model.residual) / 2
    return kurtosis(z) > _HEAVY_TAILS and not is_close


def weigh_weak_terms(
    model: Model,
    examples: TrainingSet,
    folds: Sequence[Fold],
    predictions: np.ndarray,
    z: np.ndarray,
    units: np.ndarray,
) -> tuple[Model, np.ndarray]:
    """The model and the folds' predictions, without their weak terms unless those help.

    `z` and `units` are of the held-out rows. Rows of one unit are copies, and count as one.
    """
    error = float(np.mean((predictions - z) ** 2))
    plain = np.concatenate([f.predict(_strong(f.examples, f.models[-1], error)) for f in folds])
    unit = np.unique(units, return_inverse=True)[1]
    errors, plain_errors = (np.bincount(unit, (each - z) ** 2) for each in (predictions, plain))
    # The gain must be twice its own standard error, or else pass the one-standard-error rule.
    gains = plain_errors - errors
    if gains.mean() > min(2 * gains.std(), errors.std()) / math.sqrt(len(gains)):
        return model, predictions
    return _strong(examples, model, error), plain


def _strong(examples: TrainingSet, model: Model, error: float) -> Model:
    """The terms that stand out among all of their degree, in noise as large as this error."""
    log_count = np.minimum(model.masks.sum(axis=1) * math.log(examples.n), examples.n * math.log(2))
    least = universal_threshold(log_count) * math.sqrt(error / examples.rows)
    return only(examples, model, np.abs(model.values) > least)


def describe(z: np.ndarray, unexplained: float) -> tuple[str, ...]:
    """A line to print, if a few rows hold most of the variance, and most of it is unexplained."""
    shares = np.sort(z**2)[::-1].cumsum() / len(z)
    if (count := int(np.searchsorted(shares, 0.5)) + 1) > _FEW * len(z) or unexplained < 0.5:
        return ()
    return (
        f"{shares[count - 1]:.0%} of y's variance lies in {count} of its rows, the most in row "
        f"{np.abs(z).argmax()}; if those are faulty, drop or clip them",
    )
