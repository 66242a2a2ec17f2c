"""Fitting the hyperparameters of the odd and the even part's Gaussian processes.

They maximise the marginal likelihood times a prior (Rasmussen and Williams 2006, chapter 5). The
two processes share the players' relevances, so the even part also improves the Shapley values,
although they do not depend on it.

The optimiser's vector `raw` holds the odd part's hyperparameters, then those of the even part that
are not shared, then the logits of the n relevances. All hyperparameters but `growth` are logs.
"""

import math

import numpy as np
from scipy import optimize, special

from jaxfourier._estimate.shapley import process
from jaxfourier._estimate.shapley.linear import inverse
from jaxfourier._estimate.shapley.process import ODD, Hyperparameters, Process

# A normal prior on each entry of `raw`, tuned on bench/cases/games.py: its mean for the odd part,
# its mean for the even part or None if the parts share the entry, and its standard deviation.
_PRIOR = {
    "lowest_degree": (-0.5, 0, 3),
    "interactions": (-2, -1, 3),
    "varying_effects": (-3, -6, 3),
    "size_effect": (-3, -2, 3),
    "nugget": (-4, -4, 3),
    "length_scale": (0.5, None, 1),
    "growth": (0, 0, 1.5),
    "total_weight": (0.5, None, 1),
}
_ODD_MEAN, _EVEN_MEAN, _DEVIATION = np.array([*map(_PRIOR.get, Hyperparameters._fields)], float).T
_IS_OWN = ~np.isnan(_EVEN_MEAN)  # whether the even part has an entry of its own
_MEANS, _DEVIATIONS = np.r_[_ODD_MEAN, _EVEN_MEAN[_IS_OWN]], np.r_[_DEVIATION, _DEVIATION[_IS_OWN]]
# int[2, hyperparameters]: the position in `raw` of each hyperparameter of each part.
_POSITIONS = np.tile(np.arange(len(_PRIOR)), (2, 1))
_POSITIONS[1, _IS_OWN] = range(len(_PRIOR), len(_MEANS))
_GROWTH = Hyperparameters._fields.index("growth")
# A logit's prior deviation is this times log(n + 1): among more players, a smaller share matter.
_LOGIT_DEVIATION = 0.28
# Bounds that keep the covariance factorable in float64: in prior deviations, and on a logit.
_BOUNDS, _MAX_LOGIT = (-4, 2.2), 12
_MAX_EVALUATIONS, _TOLERANCE = 40, 1e-5  # of the optimiser; an evaluation is cubic in the pairs


def default_process(n: int) -> Process:
    """The odd part's process before any query, with its largest nugget at the extreme sizes."""
    hyper = _processes(np.r_[_MEANS, np.zeros(n)])[0].hyper
    return Process(ODD, hyper._replace(growth=-1), np.full(n, 1 / n))


def fit_processes(x: np.ndarray, parts: np.ndarray) -> list[Process]:
    """The odd and the even process, fitted to `parts`: [2, pairs], each row of mean square 1."""
    n = x.shape[1]
    means = np.r_[_MEANS, np.zeros(n)]
    deviations = np.r_[_DEVIATIONS, np.full(n, _LOGIT_DEVIATION * math.log(n + 1))]

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = negative_log_likelihood(means + offsets, x, parts)
        return value + np.square(offsets / deviations).sum() / 2, gradient + offsets / deviations**2

    limits = np.r_[np.outer(_DEVIATIONS, _BOUNDS), np.tile([-_MAX_LOGIT, _MAX_LOGIT], (n, 1))]
    options = {"maxfun": _MAX_EVALUATIONS, "ftol": _TOLERANCE}
    best = optimize.minimize(loss, 0 * means, jac=True, bounds=limits, options=options)
    return _processes(means + best.x)


def negative_log_likelihood(
    raw: np.ndarray, x: np.ndarray, parts: np.ndarray
) -> tuple[float, np.ndarray]:
    """The value, summed over both parts and up to a constant, and its gradient in `raw`."""
    processes = _processes(raw)
    relevances = processes[0].relevances
    overlap, sizes = (x * relevances) @ x.T, process.sizes(x)
    fits = (_of_part(each, y, overlap, sizes) for each, y in zip(processes, parts, strict=True))
    losses, by_hyper, by_overlap = zip(*fits, strict=True)
    by_relevances = (np.add(*by_overlap) @ x * x).sum(axis=0)
    return sum(losses), np.r_[
        np.bincount(_POSITIONS.ravel(), np.ravel(by_hyper)),
        relevances * (by_relevances - relevances @ by_relevances),
    ]


def _of_part(
    fitted: Process, y: np.ndarray, overlap: np.ndarray, sizes: np.ndarray
) -> tuple[float, list[float], np.ndarray]:
    """One part's negative log likelihood, and its gradients in the hyperparameters and `overlap`.

    This rebuilds `Process.among` component by component, since the gradients need each. `by_a` is
    the derivative in a, or in log a where `raw` holds that.
    """
    hyper, is_odd, total = fitted.hyper, fitted.parity == ODD, fitted.hyper.total_weight
    varying, size_effect = (kernel[sizes][:, sizes] for kernel in fitted.size_kernels())
    log_size, nugget = process.log_sizes(len(fitted.relevances))[sizes], fitted.nuggets()[sizes]
    unit, exponential = hyper.interactions / fitted.series(total), np.exp(total * overlap)
    series = unit / 2 * (exponential + fitted.parity / exponential)  # sinh or cosh
    derivative = unit * exponential - series
    lowest_degree = hyper.lowest_degree * (overlap if is_odd else np.ones_like(overlap))
    components = lowest_degree, series - unit * (not is_odd), varying * overlap, size_effect

    covariance = components[0] + components[1] + components[2] + components[3]
    covariance[np.diag_indices(len(y))] += nugget + process.JITTER
    precision, log_determinant = inverse(covariance)
    weights = precision @ y

    by_covariance = (precision - np.outer(weights, weights)) / 2
    by_components = [np.vdot(by_covariance, component) for component in components]
    by_nugget = np.diag(by_covariance) * nugget
    by_size_kernel = by_covariance * (components[2] + components[3])
    by_exponent = by_covariance * derivative
    by_length = np.vdot(by_size_kernel, np.abs(log_size[:, None] - log_size)) / hyper.length_scale
    by_growth = (by_nugget + (hyper.growth > 0) * by_size_kernel.sum(axis=1)) @ log_size
    by_total = np.vdot(by_exponent, overlap) - by_components[1] / math.tanh(total / (2 - is_odd))
    by_hyper = [*by_components, by_nugget.sum(), by_length, by_growth, total * by_total]
    by_overlap = total * by_exponent + by_covariance * (is_odd * hyper.lowest_degree + varying)
    return (y @ weights + log_determinant) / 2, by_hyper, by_overlap


def _processes(raw: np.ndarray) -> list[Process]:
    """The odd and the even process that `raw` describes."""
    logs, relevances = raw[_POSITIONS], special.softmax(raw[len(_MEANS) :])
    return [
        Process(parity, Hyperparameters(*np.exp(row))._replace(growth=row[_GROWTH]), relevances)
        for parity, row in zip(process.PARITIES, logs, strict=True)
    ]
