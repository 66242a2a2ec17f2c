"""The arithmetic of sparse regression: ridge on a table of examples, and the prior that tunes it.

`bits` is bool[rows, n], true where a variable is -1; `masks` is bool[terms, n]. Kernels see rows in
blocks of one size and terms padded to a power of two, so memory is bounded and little compiles.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

BLOCK = 512

# A coefficient is a priori Gaussian with one of these variances, in squared standard errors.
_VARIANCES = np.array([0, 1, 4, 16, 64, 512, 1e4, 1e6, 1e9], np.float32)[:, None]
# Their log-odds before any data, and how far a term's traits move each of them.
_LOG_ODDS = np.array([0, -4, -6, -7, -8, -9, -10, -11, -12], np.float32)
_TILT = np.array([0, 1, 1.5, 1.8, 2, 2.1, 2.2, 2.2, 2.2], np.float32)
_PRIOR_STEPS = 12

_dot = functools.partial(jnp.matmul, precision="highest")


def _pad(array: np.ndarray, at_least: int, dtype: type = np.float32) -> np.ndarray:
    size = max(at_least, 1 << (len(array) - 1).bit_length())
    padded: np.ndarray = np.zeros((size, *array.shape[1:]), dtype)
    padded[: len(array)] = array
    return padded


def _blocks(array: np.ndarray, dtype: type = np.float32) -> list[np.ndarray]:
    return [_pad(array[i : i + BLOCK], BLOCK, dtype) for i in range(0, len(array), BLOCK)]


def _characters(masks: jax.Array, bits: jax.Array) -> jax.Array:
    overlap = _dot(masks.astype(jnp.float32), bits.astype(jnp.float32).T).astype(jnp.int32)
    return (1 - 2 * (overlap & 1)).astype(jnp.float32)


@jax.jit
def _evaluate(masks: jax.Array, values: jax.Array, bits: jax.Array) -> jax.Array:
    return _dot(values, _characters(masks, bits))


@jax.jit
def _add_moments(
    totals: tuple[jax.Array, jax.Array],
    masks: jax.Array,
    bits: jax.Array,
    y: jax.Array,
    weights: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    characters = _characters(masks, bits)
    weighted = characters * weights[None]
    return totals[0] + _dot(weighted, characters.T), totals[1] + _dot(weighted, y)


@jax.jit
def _add_products(total: jax.Array, masks: jax.Array, bits: jax.Array, r: jax.Array) -> jax.Array:
    return total + _dot(_characters(masks, bits), jnp.where(bits, -r[:, None], r[:, None]))


@jax.jit
def _solve(gram: jax.Array, moment: jax.Array, leeway: jax.Array) -> tuple[jax.Array, jax.Array]:
    # In units of the prior, no eigenvalue is below 1, and padding (no leeway) drops out.
    scale, identity = jnp.sqrt(leeway), jnp.eye(len(leeway), dtype=jnp.float32)
    factor = jnp.linalg.cholesky(identity + scale[:, None] * gram * scale[None])
    inverse = solve_triangular(factor, identity, lower=True)
    return scale * _dot(_dot(inverse, scale * moment), inverse), jnp.sum(inverse**2, axis=0)


def evaluate(masks: np.ndarray, values: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """The polynomial Σ values[t] χ_masks[t] at each row."""
    terms = jax.device_put((_pad(masks, 64, bool), _pad(values, 64)))
    blocks = [_evaluate(*terms, block) for block in _blocks(bits, bool)]
    return np.concatenate(blocks, dtype=np.float64)[: len(bits)]


class Table:
    """Examples on the device. `y` is standardised, and `weights` have mean 1."""

    def __init__(self, bits: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.bits, self.y = bits, y
        self.rows, self.n = bits.shape
        self.weights = np.ones(self.rows) if weights is None else weights
        self.variances = 1 - (1 - 2 * bits.mean(axis=0)) ** 2
        # Hashes that are linear over GF(2). The XOR over a subset identifies its character on
        # these rows, up to sign, so terms that the data cannot tell apart share a fingerprint.
        salt = np.random.default_rng(0).integers(2**63, size=(len(bits),))
        self.fingerprints = np.array([np.bitwise_xor.reduce(salt[c != c[0]]) for c in bits.T])
        columns = _blocks(bits, bool), _blocks(y), _blocks(self.weights)
        self._blocks = jax.device_put(list(zip(*columns, strict=True)))

    def ridge(self, masks: np.ndarray, leeway: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minimise Σ weights residual² + Σ values² / leeway.

        Returns the values, and for each the share that its penalty took away.
        """
        padded = jax.device_put(_pad(masks, 64, bool))
        size = len(padded)
        totals = jnp.zeros((size, size), jnp.float32), jnp.zeros(size, jnp.float32)
        for block in self._blocks:
            totals = _add_moments(totals, padded, *block)
        values, lost = np.array(_solve(*totals, _pad(leeway, 64)), np.float64)[:, : len(masks)]
        return values, lost

    def neighbour_products(self, masks: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """Σ residual χ_S x_i for every mask S and variable i, over the first len(residual) rows."""
        padded = jax.device_put(_pad(masks, 256, bool))
        total = jnp.zeros(padded.shape, jnp.float32)
        for (bits, _, _), block in zip(self._blocks, _blocks(residual), strict=False):
            total = _add_products(total, padded, bits, block)
        return np.asarray(total)[: len(masks)]


@jax.jit
def _shrink(
    estimate: jax.Array, variance: jax.Array, traits: jax.Array, live: jax.Array
) -> tuple[jax.Array, jax.Array, jax.Array]:
    variance, traits, levels = jnp.maximum(variance, 1e-3)[None], traits.T, len(_VARIANCES)
    spread = variance + _VARIANCES
    likelihood = jax.nn.softmax(-(estimate[None] ** 2 / spread + jnp.log(spread)) / 2, axis=0)
    # The fewer the candidates, the less it takes to believe in one.
    start = jnp.pad(_LOG_ODDS, (0, len(traits))).at[0].min(jnp.log((live.sum() + 1) / 128))
    stiffness = np.repeat(np.array([0.25, 2], np.float32), [levels, len(traits)])

    def normalise(odds: jax.Array) -> jax.Array:
        return odds / functools.reduce(jnp.add, odds)[None]  # fuses better than a reduction

    def prior_for(parameters: jax.Array) -> jax.Array:
        tilt = _TILT[:, None] * _dot(parameters[levels:], traits)[None]
        return normalise(jnp.exp(jnp.clip(parameters[:levels, None] + tilt, -40, 40)))

    def ascend(parameters: jax.Array, rate: jax.Array) -> tuple[jax.Array, None]:
        """One step up the marginal likelihood, with outer products of scores as the curvature."""
        prior = prior_for(parameters)
        surprise = normalise(prior * likelihood) - prior
        scores = jnp.concatenate([surprise, traits * _dot(_TILT, surprise)[None]]) * live[None]
        gradient = scores.sum(axis=1) - stiffness * (parameters - start)
        step = jnp.linalg.solve(_dot(scores, scores.T) + np.diag(stiffness + 1), gradient)
        return parameters + rate * step / jnp.maximum(1, jnp.abs(step).max() / 1.5), None

    rates = jnp.linspace(1, 0, _PRIOR_STEPS, endpoint=False, dtype=jnp.float32)
    parameters, _ = jax.lax.scan(ascend, start, rates)
    # The floor lets strong evidence carry a term that has no relatives.
    posterior = normalise(jnp.maximum(prior_for(parameters), 1e-8) * likelihood)
    kept = jnp.sum(posterior * _VARIANCES / spread, axis=0)
    lost = jnp.sum(posterior * variance / spread, axis=0)
    doubt = jnp.sum(posterior * (_VARIANCES / spread - kept[None]) ** 2, axis=0)
    return kept, variance[0] * kept / lost, doubt * estimate**2 / variance[0]


def shrink(
    estimate: np.ndarray, variance: np.ndarray, traits: np.ndarray, live: np.ndarray
) -> np.ndarray:
    """Fit a prior to noisy estimates of many coefficients (empirical Bayes), and apply it to each.

    `estimate` and its `variance` are in standard errors; `traits[term]` is what the prior may
    depend on; only `live` terms shape it. Returns three rows: the share of each estimate that its
    posterior mean keeps, the variance of the Gaussian prior that would keep as much, and the
    degrees of freedom spent in letting that share depend on the estimate.
    """
    traits = (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1)
    padded = [_pad(a, 4096) for a in (estimate, variance, traits, live)]
    return np.array(_shrink(*padded), np.float64)[:, : len(estimate)]
