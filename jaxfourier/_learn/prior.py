"""Empirical Bayes: a prior for many coefficients, learned from their own noisy estimates.

Kernels see the coefficients in blocks of one size, so they compile once. The few parameters of the
prior are fitted on the host.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.compiler import kernel

_BLOCK = 4096  # coefficients in one call of a kernel, so that one shape serves any count
# A coefficient is a priori Gaussian with one of these variances, in squared standard errors.
_VARIANCES = np.array([0, 1, 4, 16, 64, 512, 1e4, 1e6, 1e9], np.float32)[:, None]
_LEVELS = len(_VARIANCES)
# Their log-odds before any data, and how far a term's traits move each of them.
_LOG_ODDS = np.array([0, -4, -6, -7, -8, -9, -10, -11, -12], np.float32)
_TILT = np.array([0, 1, 1.5, 1.8, 2, 2.1, 2.2, 2.2, 2.2], np.float32)
_STIFFNESS = 0.25, 2.0  # how firmly the log-odds, and the traits' weights, keep to their start
_STEPS, _LONGEST_STEP = 12, 1.5  # the steps shrink to nothing, so the ascent always settles
_FEW = 128  # with fewer candidates than this, it takes less to believe in one

_dot = functools.partial(jnp.matmul, precision=EXACT)


def shrink(
    estimate: np.ndarray, variance: np.ndarray, traits: np.ndarray, live: np.ndarray
) -> np.ndarray:
    """Fit a prior to noisy estimates of many coefficients, and apply it to each.

    `estimate` and its `variance` are in standard errors; `traits[term]` is what the prior may
    depend on; only `live` terms shape it. Returns three rows: the share of each estimate that its
    posterior mean keeps, the variance of the Gaussian prior that would keep as much, and the
    degrees of freedom spent in letting that share depend on the estimate.
    """
    traits = (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1)
    rows = np.vstack([estimate, variance, live, traits.T]).astype(np.float32)
    rows = np.pad(rows, ((0, 0), (0, -len(estimate) % _BLOCK)))
    blocks = jax.device_put(np.split(rows, rows.shape[1] // _BLOCK, axis=1))

    start = np.pad(_LOG_ODDS, (0, traits.shape[1]))
    start[0] = min(start[0], np.log((live.sum() + 1) / _FEW))
    stiffness, parameters = np.repeat(_STIFFNESS, [_LEVELS, traits.shape[1]]), start
    likelihoods = [_posterior(start, block)[1] for block in blocks]
    for rate in np.linspace(1, 0, _STEPS, endpoint=False):
        # Up the marginal likelihood, with outer products of scores as the curvature.
        parts = [_scores(parameters, *pair) for pair in zip(blocks, likelihoods, strict=True)]
        total = np.sum(parts, axis=0)
        gradient = total[:-1, -1] - stiffness * (parameters - start)
        step = np.linalg.solve(total[:-1, :-1] + np.diag(stiffness + 1), gradient)
        step *= rate / max(1, np.abs(step).max() / _LONGEST_STEP)
        parameters = (parameters + step).astype(np.float32)
    parts = [_posterior(parameters, block)[0] for block in blocks]
    return np.concatenate(parts, axis=1, dtype=np.float64)[:, : len(estimate)]


def _total(levels: Array) -> jax.Array:
    return functools.reduce(jnp.add, jnp.unstack(levels))[None]  # fuses better than a reduction


def _prior(parameters: Array, traits: jax.Array) -> jax.Array:
    tilt = _TILT[:, None] * _total(parameters[_LEVELS:, None] * traits)
    odds = jnp.exp(jnp.clip(parameters[:_LEVELS, None] + tilt, -40, 40))
    return odds / _total(odds)


@kernel()
def _scores(parameters: Array, block: jax.Array, likelihood: jax.Array) -> jax.Array:
    """The products of the terms' scores with each other, and in the last column their sums."""
    live, traits = block[2:3], block[3:]
    prior = _prior(parameters, traits)
    surprise = prior * likelihood / _total(prior * likelihood) - prior
    along = traits * _total(_TILT[:, None] * surprise)
    scores = jnp.concatenate([surprise, along, jnp.ones_like(live)]) * live
    return _dot(scores, scores.T)


@kernel()
def _posterior(parameters: Array, block: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The three rows of `shrink`, and the likelihood of each level, which needs no parameters."""
    estimate, variance = block[:1], jnp.maximum(block[1:2], 1e-3)
    spread = variance + _VARIANCES
    log_likelihood = -(estimate * estimate / spread + jnp.log(spread)) / 2
    likelihood = jnp.exp(log_likelihood - log_likelihood.max(axis=0, keepdims=True))
    # The floor lets strong evidence carry a term that has no relatives.
    odds = jnp.maximum(_prior(parameters, block[3:]), 1e-8) * likelihood
    posterior, share = odds / _total(odds), _VARIANCES / spread
    kept, lost = _total(posterior * share), _total(posterior * variance / spread)
    doubt = _total(posterior * jnp.square(share - kept))
    rows = [kept, variance * kept / lost, doubt * estimate * estimate / variance]
    return jnp.concatenate(rows), likelihood
