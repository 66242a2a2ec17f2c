"""Spend a small budget of queries where the model errs, by importance sampling.

The errors of a sparse model are rarely even: they gather where it predicts between two leaves of a
tree, or off the plateau of a saturated probability. So the prediction itself tells where to ask.
"""

from collections.abc import Callable

import numpy as np

from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._kernels import bits
from jaxfourier._learn.regression import Regression, search, standardise
from jaxfourier._learn.ridge import TrainingSet, evaluate

_BATCHES = 3
_POOL = 16  # uniform points considered for each one asked
_EXPLORATION = 0.25  # the share of a batch that stays uniform
_TEMPERING = 0.75  # full importance weights (1) cost more in variance than they save in bias


def _error_profile(
    masks: np.ndarray, values: np.ndarray, points: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """The squared error to expect at new points, up to a factor, given their predictions."""
    scale = np.ptp(y) or 1  # keeps float32 in range
    values = np.r_[0, values[1:]] / scale  # the constant would only cost precision
    fitted = evaluate(masks, values, points)
    residual = y / scale - fitted
    squares = (residual - np.average(residual, weights=weights)) ** 2 + 1e-30
    bins = np.array_split(np.argsort(fitted), min(16, len(y)))
    centres = [fitted[rows].mean() for rows in bins]
    errors = [np.average(squares[rows], weights=weights[rows]) for rows in bins]
    return lambda others: np.interp(evaluate(masks, values, others), centres, errors)


def refine(
    ask: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    n: int,
    y: np.ndarray,
    first: Regression,
    budget: int,
    *,
    stream: Stream,
) -> tuple[np.ndarray, np.ndarray]:
    """Improve `first`, a fit to uniform examples, with at most `budget` more queries.

    `ask` maps m packed points to m values, and m is always a multiple of 8. Returns the masks
    and values of a model of the function under the uniform distribution.
    """
    rng, uniform, weights = stream.generator(), float(len(y)), np.ones(len(y))
    variables = bits.pack_masks(np.ones(n, bool))
    masks, values, model = first.masks, first.values, first.model
    batches: list[tuple[float, Callable[[np.ndarray], np.ndarray]]] = []
    sizes = 8 * np.diff(np.arange(_BATCHES + 1) * (budget // 8) // _BATCHES)
    for size in sizes[sizes > 0].tolist():
        profile = _error_profile(masks, values, points, y, weights)
        pool = uniform_words(rng, _POOL * size, len(variables)) & variables
        errors = profile(pool)
        odds = _EXPLORATION + (1 - _EXPLORATION) * errors / errors.mean()
        # A race of exponential clocks draws without replacement, in proportion to the odds.
        chosen = pool[np.argsort(rng.exponential(size=len(pool)) / odds)[:size]]
        points, y = np.r_[points, chosen], np.r_[y, ask(chosen)]

        # Weigh each row against the density of all batches together at its point.
        uniform += _EXPLORATION * size
        batches.append(((1 - _EXPLORATION) * size / errors.mean(), profile))
        density = uniform + np.sum([factor * error(points) for factor, error in batches], axis=0)
        weights = density**-_TEMPERING
        z, mean, scale = standardise(y)
        examples = TrainingSet(points, n, z, np.arange(len(z)), weights / weights.mean())
        *_, model = search(examples, model, max_degree=n)
        masks, values = model.masks, scale * model.values
        values[0] += mean
    return masks, values
