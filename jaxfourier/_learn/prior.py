"""Empirical Bayes: a prior for many coefficients, learned from their own noisy estimates.

The prior is a mixture of Gaussians with mean 0 and fixed variances, the *components*. A coefficient
with features t is in component k with a chance proportional to exp(a_k + _SLOPES[k] w·t). The
parameters, a and then w, maximise the marginal likelihood of the estimates, under a penalty.

Kernels see the coefficients in blocks of one size, so they compile once. The few parameters of the
prior are fitted on the host.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.compiler import kernel

_BLOCK = 4096  # coefficients in one call of a kernel
# The components' variances, in squared standard errors: from exactly zero to any size.
_VARIANCES = np.array([0, 1, 4, 16, 64, 512, 1e4, 1e6, 1e9], np.float32)[:, None]
_COMPONENTS = len(_VARIANCES)
# The first value of each a_k, and how far the features move each component's odds. Both are tuned.
_LOG_ODDS = np.array([0, -4, -6, -7, -8, -9, -10, -11, -12], np.float32)
_SLOPES = np.array([0, 1, 1.5, 1.8, 2, 2.1, 2.2, 2.2, 2.2], np.float32)
_PENALTIES = 0.25, 2.0  # on the squared distances of a and of w from their starts
_STEPS = 12  # Newton steps; their rate falls to zero, so the ascent always settles
_FEW = 128  # among fewer coefficients than this, each is less likely to be zero a priori

_dot = functools.partial(jnp.matmul, precision=EXACT)


def shrink(
    estimate: np.ndarray, variance: np.ndarray, features: np.ndarray, unbiased: np.ndarray
) -> np.ndarray:
    """Fit a prior to noisy estimates of many coefficients, and apply it to each.

    `estimate` and its `variance` are in standard errors, and `features` is [terms, features]. The
    prior is fitted only to the terms that are `unbiased`. Returns float64[3, terms]: the share of
    each estimate that its posterior mean keeps, the variance of the Gaussian prior that would keep
    as much, and the degrees of freedom spent in letting that share depend on the estimate.
    """
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1)
    rows = np.vstack([estimate, variance, unbiased, features.T]).astype(np.float32)
    rows = np.pad(rows, ((0, 0), (0, -len(estimate) % _BLOCK)))
    blocks = jax.device_put(np.split(rows, rows.shape[1] // _BLOCK, axis=1))

    start = np.pad(_LOG_ODDS, (0, features.shape[1]))
    start[0] = min(start[0], np.log((unbiased.sum() + 1) / _FEW))
    penalty, parameters = np.repeat(_PENALTIES, [_COMPONENTS, features.shape[1]]), start
    likelihoods = [_posterior(start, block)[1] for block in blocks]
    for rate in np.linspace(1, 0, _STEPS, endpoint=False):
        # A Newton step, with the outer products of the scores in place of the Hessian.
        parts = [_scores(parameters, *pair) for pair in zip(blocks, likelihoods, strict=True)]
        total = np.sum(parts, axis=0)
        gradient = total[:-1, -1] - penalty * (parameters - start)
        step = np.linalg.solve(total[:-1, :-1] + np.diag(penalty + 1), gradient)
        parameters = (parameters + rate * step).astype(np.float32)
    parts = [_posterior(parameters, block)[0] for block in blocks]
    return np.concatenate(parts, axis=1, dtype=np.float64)[:, : len(estimate)]


def _total(rows: Array) -> jax.Array:
    """The sum over the first axis, which is kept. Plain additions fuse better than a reduction."""
    return functools.reduce(jnp.add, jnp.unstack(rows))[None]


def _prior(parameters: Array, features: jax.Array) -> jax.Array:
    """[components, terms]: the prior chance of each component."""
    shift = _SLOPES[:, None] * _total(parameters[_COMPONENTS:, None] * features)
    odds = jnp.exp(jnp.clip(parameters[:_COMPONENTS, None] + shift, -40, 40))
    return odds / _total(odds)


@kernel()
def _scores(parameters: Array, block: jax.Array, likelihood: jax.Array) -> jax.Array:
    """Σ s sᵀ, with Σ s as a last column, where s is the gradient of a term's log likelihood."""
    unbiased, features = block[2:3], block[3:]
    prior = _prior(parameters, features)
    by_odds = prior * likelihood / _total(prior * likelihood) - prior
    by_weights = features * _total(_SLOPES[:, None] * by_odds)
    scores = jnp.concatenate([by_odds, by_weights, jnp.ones_like(unbiased)]) * unbiased
    return _dot(scores, scores.T)


@kernel()
def _posterior(parameters: Array, block: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The three rows of `shrink`, and each component's likelihood, which needs no parameters."""
    estimate, variance = block[:1], jnp.maximum(block[1:2], 1e-3)
    marginal = variance + _VARIANCES
    log_likelihood = -(estimate * estimate / marginal + jnp.log(marginal)) / 2
    likelihood = jnp.exp(log_likelihood - log_likelihood.max(axis=0, keepdims=True))
    # The lower bound on the prior lets a large estimate win even if its features are unpromising.
    odds = jnp.maximum(_prior(parameters, block[3:]), 1e-8) * likelihood
    posterior, share = odds / _total(odds), _VARIANCES / marginal
    kept, lost = _total(posterior * share), _total(posterior * variance / marginal)
    share_variance = _total(posterior * jnp.square(share - kept))
    rows = [kept, variance * kept / lost, share_variance * estimate * estimate / variance]
    return jnp.concatenate(rows), likelihood
