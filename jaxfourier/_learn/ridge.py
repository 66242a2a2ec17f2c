"""Ridge regression on characters, over a set of examples.

Points are packed, with n bits, and `masks` is bool[terms, n]. Kernels see rows in blocks of one
size and terms padded to a power of two, so memory is bounded and little compiles.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import blas
from jaxfourier._kernels import bits, polynomial
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import width_class

BLOCK = polynomial.BLOCK  # rows in one call of a kernel
PARENTS = 256  # terms whose neighbours are scored at once
_MIN_TERMS = 128  # terms are padded to at least this many, since fewer would save no time


def evaluate(masks: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The polynomial Σ values[t] χ_masks[t] at packed points."""
    return polynomial.evaluate_numpy(polynomial.prepare(bits.pack_masks(masks), values), points)


class TrainingSet:
    """Some `rows` of a table, on the device.

    `points` and the standardised `y` cover the whole table. `weights` cover `rows`, with mean 1.

    Attributes:
        variances: float64[n]. The variance of each bit, as ±1, over these rows.
        fingerprints: int64[n]. A random hash of each bit's column, linear over GF(2). A subset's
            fingerprint is the XOR of its bits'. Two subsets share it if their characters agree on
            these rows, up to sign, so that the data cannot tell them apart.
    """

    def __init__(
        self,
        points: np.ndarray,
        n: int,
        y: np.ndarray,
        rows: np.ndarray,
        weights: np.ndarray | None = None,
    ) -> None:
        self.y, self.rows, self.n = y[rows], len(rows), n
        self.weights = np.ones(self.rows) if weights is None else weights
        self._table, self._rows = points, rows
        self._device, self._points = Device.current(), []
        salts = np.random.default_rng(0).integers(2**63, size=(self.rows, 1))
        self.fingerprints, changes = np.zeros((2, n), np.int64)
        for start in range(0, self.rows, BLOCK):
            block = points[rows[start : start + BLOCK]]
            changed = bits.unpack_masks(block ^ points[rows[0]], n)
            salted = changed * salts[start : start + BLOCK]
            self.fingerprints ^= np.bitwise_xor.reduce(salted)
            changes += changed.sum(axis=0)
            self._points.append(jax.device_put(bits.pad_words(block, BLOCK, width_class(n))))
        self.variances = 1 - (1 - 2 * changes / self.rows) ** 2
        self._labels = jax.device_put(
            list(zip(_blocks(self.y), _blocks(self.weights), strict=True))
        )

    def points(self) -> np.ndarray:
        """A copy of the packed points, on the host."""
        return self._table[self._rows]

    def evaluate(self, masks: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The polynomial Σ values[t] χ_masks[t] at these rows."""
        h = polynomial.prepare(bits.pack_masks(masks), values)
        return polynomial.evaluate_blocks(h, self._points, self.rows)

    def ridge(self, masks: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Minimise Σ weights residual² + Σ values² / prior.

        Returns the values, and the share by which its penalty shrank each. Returns None if rounding
        has left the system without a Cholesky factor.
        """
        from scipy import linalg  # it takes a while to import

        terms, size = len(masks), max(_MIN_TERMS, bits.ceil_pow2(len(masks)))
        words = jax.device_put(self._words(masks, size))
        totals: Array = np.zeros((size, size + 1), np.float32)
        for points, (y, weights) in zip(self._points, self._labels, strict=True):
            totals = _add_moments(totals, words, points, y, weights, self._device)
        moments, scale = np.asarray(totals)[:terms], np.sqrt(prior)
        # With each value in units of its prior deviation, no eigenvalue of the system is below 1.
        system = scale[:, None] * moments[:, :terms] * scale + np.eye(terms)
        try:
            with blas.one_thread():
                inverse, _ = linalg.lapack.dtrtri(linalg.cholesky(system, lower=True), lower=True)
        except linalg.LinAlgError:
            return None
        values = scale * (inverse @ (scale * moments[:, -1]) @ inverse)
        return values, np.square(inverse).sum(axis=0)

    def neighbour_products(self, masks: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """float32[masks, n]: Σ residual χ_S x_i over the first len(residual) rows, by S and i."""
        words = jax.device_put(self._words(masks, max(PARENTS, bits.ceil_pow2(len(masks)))))
        total: Array = np.zeros((len(words), 32 * bits.word_count(self.n)), np.float32)
        for points, block in zip(self._points, _blocks(residual), strict=False):
            total = _add_products(total, words, points, block, self._device)
        return np.asarray(total)[: len(masks), : self.n]

    def _words(self, masks: np.ndarray, rows: int) -> np.ndarray:
        return bits.pad_words(bits.pack_masks(masks), rows, width_class(self.n))


def _blocks(numbers: np.ndarray) -> np.ndarray:
    """float32[blocks, BLOCK], padded with zeros."""
    return np.pad(numbers.astype(np.float32), (0, -len(numbers) % BLOCK)).reshape(-1, BLOCK)


@kernel()
def _add_moments(
    totals: Array,
    words: jax.Array,
    points: jax.Array,
    y: jax.Array,
    weights: jax.Array,
    device: Device,
) -> jax.Array:
    """Add a block's Gram matrix of the characters, and as a last column their products with y."""
    characters = bits.signs(polynomial.parities(words, polynomial.by_word(points), device))
    weighted = jnp.concatenate([characters, y[None]]) * weights[None]
    return jnp.matmul(characters, weighted.T, precision=EXACT) + totals


@kernel()
def _add_products(
    total: Array, words: jax.Array, points: jax.Array, residual: Array, device: Device
) -> jax.Array:
    characters = bits.signs(polynomial.parities(words, polynomial.by_word(points), device))
    products = bits.signs(bits.unpack(points, total.shape[1])) * residual[:, None]
    return jnp.matmul(characters, products, precision=EXACT) + total
