"""Every coefficient up to a degree d, as matrix products.

Split a subset S into its last ⌈d/2⌉ variables, R, and the rest, L. Then Σ f χ_S is cell (L, R) of
the product of two matrices of examples: the features χ_L times f, and the features χ_R. Only the
cells in which L ends before R begins are wanted. With the rows and the columns sorted, those cells
form a *staircase*. A few rectangles, the *strips*, cover it, and only they are computed.

For a Boolean f a word holds 32 examples, a product is an XOR, and a sum is a count of ones. Off
fair bits, the features of L and R are products of basis functions, one for each variable.
"""

import collections
import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from jaxfourier._core import basis
from jaxfourier._core.basis import Features
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import EXACT
from jaxfourier._kernels.device import CHUNK_SHARE, PRODUCTS_PER_OPERATION, Device, Sizing
from jaxfourier._kernels.fields import Fields
from jaxfourier._query.designs import Drawn
from jaxfourier._query.queries import Query, summing

# Bytes for each subset, and for each word of it, over all the copies that a learner makes.
_SUBSET_BYTES, _WORD_BYTES = 128, 24
_FEATURE_ROWS = 48  # making a strip's columns takes as long as multiplying them by so many rows
_STRIP_CELLS = 2**13  # the cost of compiling one more strip, counted in cells
_CPU_FEATURES = 2**23  # the most values of features in one chunk, so that they stay near the cache
_COUNTS_PER_OPERATION = 4 * PRODUCTS_PER_OPERATION  # cells of the Boolean form; a low estimate
_LEAST_POINTS = 256  # in a chunk; with fewer, adding to the total takes longer than the product


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Strips:
    """Strip i holds the rows from `ends[i - 1]` to `ends[i]`, and the first `widths[i]` columns."""

    ends: tuple[int, ...]
    widths: tuple[int, ...]

    def spans(self) -> list[tuple[int, int, int]]:
        """The first row, the row after the last, and the width of each strip."""
        return list(zip((0, *self.ends), self.ends, self.widths, strict=False))

    @property
    def cells(self) -> int:
        return sum((stop - start) * width for start, stop, width in self.spans())


class Staircase(NamedTuple):
    """The subsets up to a degree, laid out as cells of one matrix product."""

    # int32[rows, ⌊d/2⌋]: the factors of each L, as indices into `Features`, padded with the index
    # of the constant 1.
    left: np.ndarray
    right: np.ndarray  # int32[columns, ⌈d/2⌉]: the same for each R
    strips: Strips
    positions: np.ndarray  # the index of each subset among the cells of all the strips
    words: np.ndarray  # the packed subsets, sorted by degree
    space: Space

    @classmethod
    def of(cls, space: Space, degree: int) -> "Staircase":
        # The variable of each feature, numbered without the variables that have only one value.
        owners = np.unique(basis.list_features(space)[0], return_inverse=True)[1]
        n, padding = space.top_degree, len(owners)
        low, high = min(degree, n) // 2, -(-min(degree, n) // 2)
        left, right = _subsets(owners, n - high, low), _subsets(owners, n, high)
        last = np.r_[owners, -1][left].max(axis=1, initial=-1)
        # An R of under ⌈d/2⌉ variables is a whole subset, so it pairs only with the empty L. Its
        # padding counts as variable 0, which has that effect.
        first = np.r_[owners, 0][right].min(axis=1, initial=n)
        left = left[np.argsort(last, kind="stable")]
        right = right[np.argsort(-first, kind="stable")]
        # Row L pairs with the first `widths[L]` columns: the R that begin after L ends.
        widths = np.searchsorted(np.sort(-first), -np.sort(last))
        strips = _cover(widths)
        strip_widths = np.repeat(strips.widths, np.diff((0, *strips.ends)))
        rows = np.repeat(np.arange(len(left), dtype=np.int32), widths)
        columns = np.arange(len(rows)) - (np.cumsum(widths) - widths)[rows]
        order = np.argsort(
            _sizes(left, padding)[rows] + _sizes(right, padding)[columns], kind="stable"
        )
        rows, columns = rows[order], columns[order]
        words = _packed(left, space)[rows] | _packed(right, space)[columns]
        return cls(
            left,
            right,
            strips,
            (np.cumsum(strip_widths) - strip_widths)[rows] + columns,
            words,
            space,
        )

    def query(self, sizing: Sizing, key: jax.Array, samples: int, boolean: bool) -> Query:
        """A query for Σ f χ_S in each cell, and then Σ f², over random examples.

        The `boolean` form is for fair bits, and is right only if every value is -1, 0 or 1. If one
        is not, Σ f² is NaN.
        """
        features, device = sizing.outputs * len(self.left) + sum(self.strips.widths), sizing.device
        words = features / (32 if boolean else 1)  # of features, for each example
        per_operation = _COUNTS_PER_OPERATION if boolean else PRODUCTS_PER_OPERATION
        scoring = words / sizing.outputs + self.strips.cells / per_operation
        most = max(_LEAST_POINTS, _CPU_FEATURES / words) if device.is_cpu else math.inf
        size = sizing.chunk(
            min(CHUNK_SHARE * samples, most, device.count_fitting(4 * words)), scoring
        )
        if boolean:
            score = Partial(_counts, self.strips, self.space.fields, self.left, self.right)
        else:
            singles = (
                self.space.fields if self.space.is_fair else Features.of(self.space).for_device()
            )
            score = Partial(_products, self.strips, singles, self.left, self.right)
        design = Drawn.of(key, sizing.n, samples, size, self.space.distribution)
        return summing(sizing, *design, score, self.strips.cells + 1, scoring=scoring)


def count(space: Space, degree: int) -> float:
    """The number of terms of at most this degree, or infinity if there are over 1e30."""
    if min(degree, space.top_degree) >= 100:  # then there are 2^100 or more
        return math.inf
    by_degree, degrees = np.ones(1, object), range(min(degree, 100) + 1)
    for functions, variables in collections.Counter(space.feature_counts.tolist()).items():
        factor = np.array([math.comb(variables, k) * functions**k for k in degrees], object)
        by_degree = np.convolve(by_degree, factor)[: len(degrees)]
    return total if (total := sum(by_degree)) <= 10**30 else math.inf


def check_memory(space: Space, degree: int, device: Device, outputs: int = 1) -> None:
    """Raise if the terms up to this degree do not fit in the device's memory."""
    most = device.memory // outputs // (_SUBSET_BYTES + _WORD_BYTES * bits.word_count(space.bits))
    if (subsets := count(space, degree)) > most:
        size = "over 1e30" if subsets == math.inf else f"{subsets:,}"
        each = f" of each of {outputs} outputs" * (outputs > 1)
        raise ValueError(
            f"degree {degree} has {size} subsets of {space.n} variables, and this device has "
            f"the memory for {most:,}{each}; lower degree, or use learn, which needs no low degree"
        )


def _products(
    strips: Strips,
    singles: Fields | Features,
    left: jax.Array,
    right: jax.Array,
    points: jax.Array,
    values: jax.Array,
) -> jax.Array:
    """One chunk's sums for `Staircase.query`, by a matrix product for each strip."""
    if isinstance(singles, Features):
        factors = loops.materialised(singles.at(points))
    else:
        factors = bits.signs(jnp.pad(bits.unpack(points, singles.bits).T, ((0, 1), (0, 0))))

    def features(subsets: jax.Array, weights: jax.Array) -> jax.Array:
        start = jnp.broadcast_to(weights, (len(subsets), len(values)))
        return functools.reduce(lax.mul, (blocks.take(factors, i) for i in subsets.T), start)

    def strip(start: int, stop: int, width: int) -> jax.Array:
        rows, columns = features(left[start:stop], values), features(right[:width], jnp.float32(1))
        return jnp.inner(rows, columns, precision=EXACT).reshape(-1)

    parts = [strip(*span) for span in strips.spans()]
    return jnp.concatenate([*parts, jnp.square(values).sum(keepdims=True)])


def _counts(
    strips: Strips,
    fields: Fields,
    left: jax.Array,
    right: jax.Array,
    points: jax.Array,
    values: jax.Array,
) -> jax.Array:
    """The same sums for values in {-1, 0, 1}, by counting the examples where f χ_S is -1."""
    values = jnp.pad(values, (0, -len(values) % 32))
    negative, live = (bits.pack_word(each.reshape(32, -1), 0) for each in (values < 0, values != 0))
    slices = loops.materialised(
        jnp.pad(bits.slices(points)[: fields.bits] & live[None], ((0, 1), (0, 0)))
    )
    total = jnp.square(values).sum(keepdims=True)

    def features(subsets: jax.Array, first: jax.Array) -> jax.Array:
        start = jnp.tile(first, (len(subsets), 1))
        rows = (blocks.take(slices, i) for i in subsets.T)
        return loops.materialised(functools.reduce(lax.bitwise_xor, rows, start))

    columns = features(right[: strips.widths[0]], jnp.zeros_like(live))
    rows = features(left, negative)

    def strip(start: int, stop: int, width: int) -> jax.Array:
        # There are fewer rows than columns, so they take the inner axis and stay in the cache.
        odd = lax.population_count(columns[:width, None] ^ rows[None, start:stop])
        return total - 2 * blocks.reduce(odd, lax.add).T.reshape(-1).astype(jnp.float32)

    is_boolean = ((values == 0) | (jnp.abs(values) == 1)).all()
    parts = [strip(*span) for span in strips.spans()]
    return jnp.concatenate([*parts, jnp.where(is_boolean, total, jnp.nan)])


def _cover(widths: np.ndarray) -> Strips:
    """The cheapest strips over rows of these decreasing widths, by dynamic programming."""
    steps = np.r_[0, 1 + np.flatnonzero(np.diff(widths)), len(widths)]
    best, came_from = np.zeros(len(steps)), np.zeros(len(steps), int)
    for stop in range(1, len(steps)):
        starts = steps[:stop]
        costs = best[:stop] + (steps[stop] - starts + _FEATURE_ROWS) * widths[starts]
        came_from[stop], best[stop] = costs.argmin(), costs.min() + _STRIP_CELLS
    cuts = [len(steps) - 1]
    while cuts[0]:
        cuts.insert(0, int(came_from[cuts[0]]))
    return Strips(tuple(steps[cuts[1:]].tolist()), tuple(widths[steps[cuts[:-1]]].tolist()))


def _subsets(owners: np.ndarray, variables: int, degree: int) -> np.ndarray:
    """int32[subsets, degree]: every set of up to `degree` features, of distinct variables.

    `owners` gives each feature's variable, and only the first `variables` of them are used. Short
    sets are padded with len(owners).
    """
    after, stop = np.searchsorted(owners, owners, "right"), np.searchsorted(owners, variables)
    sizes, firsts = [np.zeros((1, 0), int)], np.zeros(1, int)
    for _ in range(degree):
        counts = stop - firsts
        added = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - stop, counts)
        sizes.append(np.c_[np.repeat(sizes[-1], counts, axis=0), added])
        firsts = after[added]
    padded = [
        np.pad(s, ((0, 0), (0, degree - s.shape[1])), constant_values=len(owners)) for s in sizes
    ]
    return np.concatenate(padded, dtype=np.int32)


def _sizes(subsets: np.ndarray, padding: int) -> np.ndarray:
    """The degree of each row of `_subsets`."""
    return (subsets < padding).sum(axis=1, dtype=np.int8)


def _packed(subsets: np.ndarray, space: Space) -> np.ndarray:
    """The rows of `_subsets` as packed words."""
    variables, numbers = basis.list_features(space)
    rows, columns = np.nonzero(subsets < len(variables))
    members = subsets[rows, columns]
    return space.fields.scatter(len(subsets), rows, variables[members], numbers[members])
