"""A hash of fewer bits, chosen so that the buckets which a descent reads stay apart.

A fold drops the top bit of a hash. It lays each bucket j of the upper half on bucket j ⊕ k of the
lower half, and any k will do.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Array, Block, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device

Folds = tuple[int, ...]  # the k of each fold, from the top bit down

_TRIES = 8  # where half of all folds would do, these all fail once in 256 times
_EMPTY = 1e-4  # of the energy; a function with noise leaves no bucket as empty as this
_ROW_BLOCK = 256  # 32 KB, which stays in a CPU's cache
GOLDEN = 0x9E3779B1  # its multiples spread evenly over a word


def best(energies: np.ndarray, buckets: np.ndarray, weights: np.ndarray) -> int:
    """The fold that lays the least energy on these buckets."""
    half = len(energies) // 2
    tries = (np.arange(_TRIES) * GOLDEN >> 7) % half
    return int(tries[(weights * energies[buckets ^ (half | tries[:, None])]).sum(axis=1).argmin()])


def lossless(energies: np.ndarray, least: float) -> int | None:
    """A fold that lays the buckets with `least` energy or more on all but empty ones, if any."""
    buckets = np.flatnonzero(energies >= least)
    k = best(energies, buckets, energies[buckets])
    laid = energies[buckets ^ (len(energies) // 2 | k)]
    return k if laid.sum() < _EMPTY * energies[buckets].sum() else None


@kernel("table")
def of_table(table: jax.Array, half: Int, k: Int, device: Device) -> jax.Array:
    """Fold a table of twice `half` rows into its first `half`."""

    def fold(block: Block, table: jax.Array) -> jax.Array:
        laid = jnp.where(block.live[:, None], blocks.take(table, block.rows ^ (half | k)), 0)
        return block.write(table, block.read(table) + laid)

    return blocks.over_blocks(fold, table, half, device.block(_ROW_BLOCK, len(table)), len(table))


def of_energies(energies: np.ndarray, k: int) -> np.ndarray:
    lower, upper = np.split(energies, 2)
    return lower + upper[np.arange(len(lower), dtype=np.int32) ^ k]


def of_buckets(buckets: Array, b: int, folds: Folds) -> Array:
    """Where buckets of a hash of b bits go."""
    for top, k in zip(range(b - 1, -1, -1), folds, strict=False):
        buckets = buckets ^ (buckets >> top) * (1 << top | k)
    return buckets


def of_basis(basis: Array, b: int, folds: Folds) -> Array:
    """The rows of the folded hash."""
    for top, k in zip(range(b - 1, -1, -1), folds, strict=False):
        changed = (1 << top | k) >> np.arange(basis.shape[1]) & 1
        basis = basis ^ changed.astype(np.uint32)[None, :, None] * basis[:, top : top + 1]
    return basis
