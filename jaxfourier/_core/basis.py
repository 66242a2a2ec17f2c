"""The orthonormal basis of a space. A term's function is a product of one φ_j for each variable.

The Walsh function χ_j is -1 at the positions that share an odd number of bits with j. A variable's
φ_0 = 1, φ_1, ... come from Gram-Schmidt on χ_0, χ_1, ... under its chances. So a biased bit has
φ_1 = (x - μ)/σ, and 2^k equally likely values have φ_j = χ_j.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core.space import Space
from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import EXACT, Array
from jaxfourier._kernels.fields import Fields

# The most rows of a Kronecker product in `along_axes`. A larger one is more work, in fewer passes.
_MAX_JOINED = 32


def walsh(functions: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """χ_j at each position, with a row for each j."""
    return 1.0 - 2 * (np.bitwise_count(functions[:, None] & positions) & 1)


def of_variable(space: Space, variable: int) -> np.ndarray:
    """float64[q, q]: φ_j at each position, with a row for each j.

    The basis is built on the values of positive chance alone. For each value of chance 0, its
    column and one of the last rows are zero.
    """
    return _orthonormal(space.chances[variable, : space.product.shape[variable]].tobytes())


@functools.lru_cache(maxsize=64)
def _orthonormal(chance_bytes: bytes) -> np.ndarray:
    chances = np.frombuffer(chance_bytes)  # passed as bytes, which the cache can hash
    possible = np.flatnonzero(chances)
    ranks = np.arange(len(possible))
    functions = walsh(ranks, ranks)
    if np.ptp(chances[possible]) or len(ranks) != bits.ceil_pow2(len(ranks)):
        # Gram-Schmidt by Householder QR, which is accurate in small rows if large ones come first.
        order = np.argsort(-chances[possible], kind="stable")
        roots = np.sqrt(chances[possible][order])
        q, r = np.linalg.qr((functions[:, order] * roots).T)
        functions[1:, order] = ((q * np.sign(np.diag(r))).T / roots)[1:]
    basis = np.zeros((len(chances), len(chances)))
    basis[: len(ranks), possible] = functions
    basis.flags.writeable = False
    return basis


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Features:
    """A list of *features*: functions φ_j of one variable, with j ≥ 1.

    The index after the last feature means the constant 1, which pads terms of a lower degree.
    """

    variables: Array  # int32[features]: the variable that each feature reads
    firsts: Array  # int32[features]: where each feature's values begin in `table`
    table: Array  # each feature's value at each position, one feature after another, and then 1
    fields: Fields

    @classmethod
    def of(cls, space: Space, chosen: np.ndarray | None = None) -> "Features":
        """All the features of a space in the order of `list_features`, or the `chosen` indices."""
        variables, numbers = (a if chosen is None else a[chosen] for a in list_features(space))
        rows = [of_variable(space, i)[j] for i, j in zip(variables, numbers, strict=True)]
        firsts = np.cumsum([0, *map(len, rows)], dtype=np.int32)[:-1]
        return cls(variables.astype(np.int32), firsts, np.concatenate([*rows, [1.0]]), space.fields)

    @classmethod
    def in_terms(cls, space: Space, words: Any) -> tuple["Features", Any]:
        """The features that the packed terms use, and `members`, int32[terms, largest degree].

        Row t of `members` indexes the factors of term t, padded in front with the constant. Traced
        terms cannot be read, so they get every feature, and a factor for each of the n variables.
        """
        counts = space.feature_counts
        starts, constant = np.cumsum(counts) - counts, int(counts.sum())
        if isinstance(words, jax.core.Tracer):
            fields = space.fields.unpack(words)
            members = jnp.where(fields > 0, np.int32(starts[None] - 1) + fields, constant)
            return cls.of(space), members
        words = np.asarray(words)
        most = max(1, degrees(space, words).max(initial=0))

        def of_block(block: np.ndarray) -> np.ndarray:
            fields = space.fields.unpack(block)
            rows, variables = np.nonzero(fields)
            members = np.full((len(block), most), constant, np.int32)
            from_end = np.arange(len(rows)) - np.searchsorted(rows, rows, "right")
            members[rows, from_end] = starts[variables] + fields[rows, variables] - 1
            return members

        members = space.fields.by_blocks(of_block, words)
        is_used = np.bincount(members.ravel(), minlength=constant + 1)[:-1] > 0
        renumbered = np.r_[0, np.cumsum(is_used)].astype(np.int32)
        return cls.of(space, np.flatnonzero(is_used)), renumbered[members]

    def for_device(self) -> "Features":
        return dataclasses.replace(self, table=self.table.astype(np.float32))

    def at(self, points: Any) -> Any:
        """[features + 1, points]: the values at packed points. float64 in NumPy, float32 in JAX."""
        if isinstance(points, np.ndarray):
            positions = self.fields.unpack(points, np.asarray(self.variables)).T
            return np.r_[self.table[self.firsts[:, None] + positions], np.ones((1, len(points)))]
        if not len(self.variables):
            return jnp.ones((1, len(points)), jnp.float32)
        positions = blocks.take(self.fields.unpack(points).T, self.variables)
        values = blocks.take(self.for_device().table, self.firsts[:, None] + positions)
        return jnp.pad(values, ((0, 1), (0, 0)), constant_values=1)

    @property
    def max_abs(self) -> np.ndarray:
        """[features + 1]: the largest magnitude of each feature."""
        return np.maximum.reduceat(np.abs(self.table), np.r_[self.firsts, len(self.table) - 1])


def list_features(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The variable i and the number j of every feature, sorted by i and then by j."""
    variables = np.repeat(np.arange(space.n), space.feature_counts)
    return variables, 1 + np.arange(len(variables)) - np.searchsorted(variables, variables)


def degrees(space: Space, words: np.ndarray) -> np.ndarray:
    """The number of variables in each term."""
    return np.asarray(np.bitwise_count(space.fields.supports(words)).sum(axis=1, dtype=np.int64))


def max_abs(space: Space, words: np.ndarray) -> np.ndarray:
    """The largest magnitude of each term's function."""
    if space.is_dyadic:
        return np.ones(len(words))
    features, members = Features.in_terms(space, words)
    return np.asarray(features.max_abs[members].prod(axis=1))


def analysis(space: Space) -> list[np.ndarray]:
    """The matrices with which `along_axes` turns f's truth table into its coefficients."""
    return [matrix * chances for matrix, chances in _by_variable(space)]


def synthesis(space: Space) -> list[np.ndarray]:
    """The matrices with which `along_axes` turns coefficients into a truth table."""
    return [matrix.T for matrix, _ in _by_variable(space)]


def _by_variable(space: Space) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    return ((of_variable(space, i), row) for i, row in enumerate(space.product.probabilities))


def along_axes(table: Any, matrices: list[np.ndarray]) -> Any:
    """Apply a matrix along each axis of a flat table, whose first axis runs fastest."""
    joined = [np.ones((1, 1))]  # the small matrices of neighbouring axes are applied as one
    for matrix in matrices:
        sizes = len(matrix), len(joined[-1])
        if math.prod(sizes) <= max(_MAX_JOINED, *sizes):
            matrix = np.kron(matrix, joined.pop())
        joined.append(matrix)
    for matrix in joined:  # each product makes the fastest axis the slowest
        rows = table.reshape(-1, len(matrix))
        if isinstance(table, np.ndarray):
            table = matrix @ rows.T
        else:
            table = jnp.inner(matrix.astype(np.float32), rows, precision=EXACT)
    return table.reshape(-1)
