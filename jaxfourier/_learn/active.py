"""Active learning: spend a few queries where the model errs, by importance sampling.

A sparse model's errors are rarely even. They are largest where it predicts a value between two
leaves of a tree, or where a probability has not saturated. So the squared error is estimated as a
function of the prediction, an *error profile*, and new points are drawn in proportion to it.
"""

from collections.abc import Callable

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits
from jaxfourier._learn.neighbours import search
from jaxfourier._learn.regression import Regression, standardise
from jaxfourier._learn.ridge import TrainingSet, evaluate

Profile = Callable[[np.ndarray], np.ndarray]  # from packed points to their expected squared errors

_BATCHES = 3  # each is chosen by a newer model, and costs one refit
_POOL = 16  # random points considered for each one that is queried
_EXPLORATION = 0.25  # the share of a batch that ignores the profile, which bounds the weights
_TEMPERING = 0.75  # the weights' exponent; at 1 they add more variance than they remove bias


def _error_profile(
    masks: np.ndarray, values: np.ndarray, points: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Profile:
    """A model's error profile, up to a factor, from its residuals binned by prediction."""
    scale = np.ptp(y) or 1  # keeps float32 in range
    values = np.r_[0, values[1:]] / scale  # the constant would only cost precision
    fitted = evaluate(masks, values, points)
    residual = y / scale - fitted
    squares = (residual - np.average(residual, weights=weights)) ** 2 + 1e-30
    bins = np.array_split(np.argsort(fitted), min(16, len(y)))
    centres = [fitted[rows].mean() for rows in bins]
    errors = [np.average(squares[rows], weights=weights[rows]) for rows in bins]
    return lambda others: np.interp(evaluate(masks, values, others), centres, errors)


def _shared_profile(profiles: list[Profile], pool: np.ndarray) -> tuple[Profile, np.ndarray]:
    """The outputs' mean profile, in which each has mean 1 over the pool, and its values there."""
    errors = np.array([profile(pool) for profile in profiles])
    weights = 1 / errors.mean(axis=1) / len(profiles)
    return lambda points: weights @ [profile(points) for profile in profiles], weights @ errors


def refine(
    query: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    y: np.ndarray,
    first: list[Regression],
    budget: int,
    *,
    stream: Stream,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Improve `first`, the fits to y[outputs, points] at random points, by `budget` more queries.

    `query` maps m packed points to values [outputs, m], and m is always a multiple of 8. The
    result is the masks and values of each output's model, fitted for the space's distribution.
    """
    rng, unguided, weights = stream.generator(), float(len(points)), np.ones(len(points))
    coding = first[0].coding
    n = coding.space.bits
    terms, models = [(fit.masks, fit.values) for fit in first], [fit.model for fit in first]
    batches: list[tuple[float, Profile]] = []
    sizes = 8 * np.diff(np.arange(_BATCHES + 1) * (budget // 8) // _BATCHES)
    for size in sizes[sizes > 0].tolist():
        each = [_error_profile(*h, points, row, weights) for h, row in zip(terms, y, strict=True)]
        pool = bits.trimmed(coding.space.draw(rng, _POOL * size), n)
        profile, errors = _shared_profile(each, pool)
        odds = _EXPLORATION + (1 - _EXPLORATION) * errors
        # A race of exponential clocks draws without replacement, in proportion to the odds.
        chosen = pool[np.argsort(rng.exponential(size=len(pool)) / odds)[:size]]
        points, y = np.r_[points, chosen], np.c_[y, query(chosen)]

        # Weigh each row by the inverse of the density from which all the rows together were drawn:
        # a mixture of the space's distribution, for `unguided` rows, and each batch's profile.
        unguided += _EXPLORATION * size
        batches.append(((1 - _EXPLORATION) * size, profile))
        density = unguided + np.sum([factor * error(points) for factor, error in batches], axis=0)
        weights = density**-_TEMPERING
        for j, row in enumerate(y):
            z, mean, scale = standardise(row)
            examples = TrainingSet(points, n, z, np.arange(len(z)), weights / weights.mean())
            *_, models[j] = search(examples, models[j], coding)
            terms[j] = models[j].masks, models[j].values_for(mean, scale)
    return terms
