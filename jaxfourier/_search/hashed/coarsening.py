"""Coarsening a hash to fewer bits, so that a descent takes fewer queries for each shift.

A *merge* drops the top bit of a hash: it adds each bucket j of the upper half to bucket j ⊕ k of
the lower half. Any k gives a linear hash, so k is chosen to keep the wanted buckets apart.
"""

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Array, Block, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device

Merges = tuple[int, ...]  # the k of each merge, from the top bit down

_TRIES = 8  # values of k; if half of all k are good, 8 tries miss them once in 256 times
_LOSSLESS = 1e-4  # share of energy that a lossless merge may add; any noise in f would add more
_ROW_BLOCK = 256  # 32 KB, which stays in a CPU's cache
GOLDEN = 0x9E3779B1  # about 2^32 over the golden ratio, so its multiples spread evenly over a word


def best(energies: np.ndarray, buckets: np.ndarray, weights: np.ndarray) -> int:
    """The k, of a few tried, whose merge adds the least weighted energy to these buckets."""
    half = len(energies) // 2
    tries = (np.arange(_TRIES) * GOLDEN >> 7) % half
    return int(tries[(weights * energies[buckets ^ (half | tries[:, None])]).sum(axis=1).argmin()])


def lossless(energies: np.ndarray, least: float) -> int | None:
    """A k that merges every bucket of energy `least` or more with an empty one, if one is found."""
    buckets = np.flatnonzero(energies >= least)
    k = best(energies, buckets, energies[buckets])
    partners = energies[buckets ^ (len(energies) // 2 | k)]
    return k if partners.sum() < _LOSSLESS * energies[buckets].sum() else None


@kernel("table")
def of_table(table: jax.Array, half: Int, k: Int, device: Device) -> jax.Array:
    """Merge a table of twice `half` rows into its first `half` rows."""

    def merge(block: Block, table: jax.Array) -> jax.Array:
        partners = jnp.where(block.live[:, None], blocks.take(table, block.rows ^ (half | k)), 0)
        return block.write(table, block.read(table) + partners)

    return blocks.over_blocks(merge, table, half, device.block(_ROW_BLOCK, len(table)), len(table))


def of_energies(energies: np.ndarray, k: int) -> np.ndarray:
    """The buckets' expected energies after one merge."""
    lower, upper = np.split(energies, 2)
    return lower + upper[np.arange(len(lower), dtype=np.int32) ^ k]


def of_buckets(buckets: Array, b: int, merges: Merges) -> Array:
    """The numbers of these buckets, of a hash of b bits, after the merges."""
    for top, k in zip(range(b - 1, -1, -1), merges, strict=False):
        buckets = buckets ^ (buckets >> top) * (1 << top | k)
    return buckets


def of_basis(basis: Array, b: int, merges: Merges) -> Array:
    """The rows uint32[hashes, depth, width] of a hash of b bits, after the merges."""
    for top, k in zip(range(b - 1, -1, -1), merges, strict=False):
        changed = (1 << top | k) >> np.arange(basis.shape[1]) & 1
        basis = basis ^ changed.astype(np.uint32)[None, :, None] * basis[:, top : top + 1]
    return basis
