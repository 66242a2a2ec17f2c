"""The orthonormal basis of a space, of which a term takes at most one function for each variable.

Walsh's function χ_j is -1 at the positions that share an odd number of bits with j. A variable's
φ_0 = 1, φ_1, ... are what Gram and Schmidt make of χ_0, χ_1, ... under its chances. So a biased bit
has φ_1 = (x - μ)/σ, and 2^k equally likely values have Walsh's functions themselves.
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

_MATRIX = 32  # the size up to which the matrices of neighbouring axes are applied as one


def walsh(functions: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """χ_j at each position, with a row for each j."""
    return 1.0 - 2 * (np.bitwise_count(functions[:, None] & positions) & 1)


def of_variable(space: Space, variable: int) -> np.ndarray:
    """float64[q, q]: φ_j at each position, with a row for each j.

    Values of chance 0 are left out of the count of positions. Their columns, and as many of the
    last rows, are zero.
    """
    return _orthonormal(space.chances[variable, : space.product.shape[variable]].tobytes())


@functools.lru_cache(maxsize=64)
def _orthonormal(key: bytes) -> np.ndarray:
    chances = np.frombuffer(key)
    possible = np.flatnonzero(chances)
    ranks = np.arange(len(possible))
    functions = walsh(ranks, ranks)
    if np.ptp(chances[possible]) or len(ranks) != bits.ceil_pow2(len(ranks)):
        # Householder's steps keep the digits of small rows if the large ones come first.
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
    """Basis functions of single variables, in one list. After the last comes the constant 1."""

    variables: Array  # int32[features]
    firsts: Array  # where each one's values begin in `table`
    table: Array
    fields: Fields

    @classmethod
    def of(cls, space: Space, chosen: np.ndarray | None = None) -> "Features":
        """All of them, by variable and then by number; or those at some places of that list."""
        variables, numbers = (a if chosen is None else a[chosen] for a in listed(space))
        rows = [of_variable(space, i)[j] for i, j in zip(variables, numbers, strict=True)]
        firsts = np.cumsum([0, *map(len, rows)], dtype=np.int32)[:-1]
        return cls(variables.astype(np.int32), firsts, np.concatenate([*rows, [1.0]]), space.fields)

    @classmethod
    def in_terms(cls, space: Space, words: Any) -> tuple["Features", Any]:
        """Those that these terms use, and int32[terms, most]: each term's, after any constants.

        A trace cannot know the terms, so there each has a factor for all n variables.
        """
        starts, none = np.cumsum(space.functions) - space.functions, int(space.functions.sum())
        if isinstance(words, jax.core.Tracer):
            fields = space.fields.unpack(words)
            return cls.of(space), jnp.where(fields > 0, np.int32(starts[None] - 1) + fields, none)
        words = np.asarray(words)
        most = max(1, degrees(space, words).max(initial=0))

        def of_block(block: np.ndarray) -> np.ndarray:
            fields = space.fields.unpack(block)
            rows, variables = np.nonzero(fields)
            members = np.full((len(block), most), none, np.int32)
            places = np.arange(len(rows)) - np.searchsorted(rows, rows, "right")
            members[rows, places] = starts[variables] + fields[rows, variables] - 1
            return members

        members = space.fields.by_blocks(of_block, words)
        is_used = np.bincount(members.ravel(), minlength=none + 1)[:-1] > 0
        places = np.r_[0, np.cumsum(is_used)].astype(np.int32)
        return cls.of(space, np.flatnonzero(is_used)), places[members]

    def for_device(self) -> "Features":
        return dataclasses.replace(self, table=self.table.astype(np.float32))

    def at(self, points: Any) -> Any:
        """At packed points: [features + 1, points], in float64 on the host and float32 in JAX."""
        if isinstance(points, np.ndarray):
            positions = self.fields.unpack(points, np.asarray(self.variables)).T
            return np.r_[self.table[self.firsts[:, None] + positions], np.ones((1, len(points)))]
        if not len(self.variables):
            return jnp.ones((1, len(points)), jnp.float32)
        positions = blocks.take(self.fields.unpack(points).T, self.variables)
        values = blocks.take(self.for_device().table, self.firsts[:, None] + positions)
        return jnp.pad(values, ((0, 1), (0, 0)), constant_values=1)

    @property
    def ceilings(self) -> np.ndarray:
        """The largest magnitude of each."""
        return np.maximum.reduceat(np.abs(self.table), np.r_[self.firsts, len(self.table) - 1])


def listed(space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The variable and the number of every feature."""
    variables = np.repeat(np.arange(space.n), space.functions)
    return variables, 1 + np.arange(len(variables)) - np.searchsorted(variables, variables)


def degrees(space: Space, words: np.ndarray) -> np.ndarray:
    """The number of variables in each term."""
    return np.asarray(np.bitwise_count(space.fields.supports(words)).sum(axis=1, dtype=np.int64))


def ceilings(space: Space, words: np.ndarray) -> np.ndarray:
    """The largest magnitude of each term's function."""
    if space.is_dyadic:
        return np.ones(len(words))
    features, members = Features.in_terms(space, words)
    return np.asarray(features.ceilings[members].prod(axis=1))


def analysis(space: Space) -> list[np.ndarray]:
    """For `along_axes`, the matrices from f's table to its coefficients."""
    return [matrix * chances for matrix, chances in _by_variable(space)]


def synthesis(space: Space) -> list[np.ndarray]:
    """And back."""
    return [matrix.T for matrix, _ in _by_variable(space)]


def _by_variable(space: Space) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    return ((of_variable(space, i), row) for i, row in enumerate(space.product.probabilities))


def along_axes(table: Any, matrices: list[np.ndarray]) -> Any:
    """Apply a matrix along each axis of a flat table, whose first axis runs fastest."""
    joined = [np.ones((1, 1))]
    for matrix in matrices:
        if math.prod(map(len, (matrix, joined[-1]))) <= max(_MATRIX, len(matrix), len(joined[-1])):
            matrix = np.kron(matrix, joined.pop())
        joined.append(matrix)
    for matrix in joined:  # each product makes the fastest axis the slowest
        rows = table.reshape(-1, len(matrix))
        if isinstance(table, np.ndarray):
            table = matrix @ rows.T
        else:
            table = jnp.inner(matrix.astype(np.float32), rows, precision=EXACT)
    return table.reshape(-1)
