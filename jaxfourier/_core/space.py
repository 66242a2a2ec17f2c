"""`Space`: a `Product` as the library works with it, in packed words."""

import dataclasses
import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.product import SIGNS, Product, chance_table, has_equal_chances
from jaxfourier._core.randomness import uniform_words
from jaxfourier._kernels import bits, distribution
from jaxfourier._kernels.distribution import Distribution
from jaxfourier._kernels.fields import Fields

_NO_GRADIENT = (
    "sampled points have no gradient in their chances; use stop_gradient, or for the slope of a "
    "monotone f, its influences and the formula of Russo and Margulis"
)


@dataclasses.dataclass(frozen=True)
class Space:
    """A `Product` with what is derived from it: the packing of its points, and how to draw them.

    In a *dyadic* space the packed bits are fair, so every algorithm for fair bits applies to them.
    """

    product: Product

    @property
    def n(self) -> int:
        return self.product.n

    @functools.cached_property
    def fields(self) -> Fields:
        return Fields(tuple((size - 1).bit_length() for size in self.product.shape))

    @property
    def bits(self) -> int:
        """The number of bits in a packed point."""
        return self.fields.bits

    @functools.cached_property
    def size(self) -> int:
        """The number of points."""
        shape = self.product.shape
        return math.prod(size ** shape.count(size) for size in set(shape))

    @functools.cached_property
    def is_uniform(self) -> bool:
        """Whether each variable's values are equally likely."""
        return has_equal_chances(self.product)

    @functools.cached_property
    def is_dyadic(self) -> bool:
        """Whether every variable has 2^k equally likely values."""
        return self.is_uniform and self.size == 2**self.bits

    @property
    def is_fair(self) -> bool:
        """Whether this is the uniform cube {±1}^n, which an int n stands for."""
        return self.product.is_signs and self.is_uniform

    @functools.cached_property
    def is_binary(self) -> bool:
        """Whether no variable has over two values."""
        return max(self.product.shape, default=0) <= 2

    @functools.cached_property
    def chances(self) -> Any:
        """[n, most values]: each value's chance in float64, or in float32 if they are traced."""
        if checks.holds_tracer(self.product):
            return checks.without_gradient(self.product.chances, _NO_GRADIENT)
        return chance_table(self.product)

    @functools.cached_property
    def feature_counts(self) -> np.ndarray:
        """int[n]: the number of each variable's basis functions, not counting the constant."""
        return np.count_nonzero(self.chances, axis=1) - 1

    @property
    def top_degree(self) -> int:
        """The largest possible degree: the number of variables that are not constant."""
        return int(np.count_nonzero(self.feature_counts))

    @functools.cached_property
    def distribution(self) -> Distribution | None:
        """What the device draws points from; None in a dyadic space, as random words suffice."""
        return None if self.is_dyadic else self.distribution_with(None)

    def distribution_with(self, net: np.ndarray | None) -> Distribution:
        """The chances as the device rounds them. A digital `net` makes its points quasi-random."""
        return Distribution(
            (self._tails * distribution.DENOMINATOR).round().astype(np.uint32), self.fields, net
        )

    def rounding_bias(self, max_abs: float) -> float:
        """A bound on how far the device's rounding of the chances moves the mean of a function g.

        It assumes E[g²] ≤ 1 and |g| ≤ `max_abs`, and is the smaller of two bounds: the root of the
        χ² divergence, by Cauchy-Schwarz, and `max_abs` times the L1 distance.
        """
        if self.distribution is None:
            return 0.0
        gaps = np.abs(
            np.diff(self.distribution.tails / distribution.DENOMINATOR - self._tails, append=0)
        )
        gaps, chances = gaps[:, : self.chances.shape[1]], np.maximum(self.chances, 1e-300)
        chi_squared = math.expm1(np.log1p((gaps**2 / chances).sum(axis=1)).sum())
        return min(math.sqrt(chi_squared), float(gaps.sum()) * max_abs)

    def draw(self, generator: np.random.Generator, count: int) -> np.ndarray:
        """uint32[count, words]: random points, on the host."""
        if self.is_dyadic:
            return uniform_words(generator, count, bits.word_count(self.bits))

        def of_block(rows: np.ndarray) -> np.ndarray:
            return self.fields.pack(
                distribution.inverse_cdf(self._tails, generator.random((len(rows), self.n)))
            )

        return np.asarray(self.fields.by_blocks(of_block, np.arange(count)))

    def points(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The packed points at some or all rows of the truth table. Variable 0 runs fastest."""
        rows = np.arange(self.size, dtype=np.uint32) if rows is None else rows
        if self.size == 2**self.bits:
            codes = rows.astype("<u4" if self.bits <= 32 else "<u8")
        else:  # list the codes of the first variables and of the rest, about √size each, and join
            halves = [np.zeros(1, "<u8"), np.zeros(1, "<u8")]
            for size, start in zip(self.product.shape, self.fields.starts.tolist(), strict=False):
                half = int(len(halves[0]) ** 2 >= self.size)
                halves[half] = (
                    np.arange(size, dtype="<u8")[:, None] << start | halves[half]
                ).ravel()
            high, low = np.divmod(rows, len(halves[0]))
            codes = halves[0][low] | halves[1][high]
        return np.ascontiguousarray(codes[:, None].view("<u4")[:, : bits.word_count(self.bits)])

    def rows(self, fields: np.ndarray) -> np.ndarray:
        """The truth table's row for each of int[..., n], which are unpacked points or terms."""
        return np.asarray(fields @ np.cumprod((1, *self.product.shape))[:-1])

    def positions(self, points: Any) -> Any:
        """Packed points as int32[..., n].

        In uniform random words a field may be q or more. Its top bit is then cleared, so that every
        word gives a point of the space.
        """
        fields = self.fields.unpack(points)
        if self.size == 2**self.bits:
            return fields
        sizes, widths = (
            np.array(each, np.int32).reshape(*[1] * (fields.ndim - 1), -1)
            for each in (self.product.shape, self.fields.widths)
        )
        return fields - (fields >= sizes).astype(np.int32) * (1 << widths >> 1)

    def chance_of(self, positions: Any) -> Any:
        """[..., n]: the chance of each variable's value, from its position."""
        xp = np if isinstance(positions, np.ndarray) else jnp
        variables = np.arange(self.n).reshape(*[1] * (positions.ndim - 1), -1)
        return xp.asarray(self.chances)[variables, positions]

    @functools.cached_property
    def _tails(self) -> Any:
        """[n, 2^k]: entry (i, j) is the chance that variable i has position j or more.

        Summing from the last position keeps the precision of a small chance there.
        """
        xp = np if isinstance(self.chances, np.ndarray) else jnp
        sums = xp.cumsum(self.chances[:, ::-1], axis=1)[:, ::-1]
        spare = bits.ceil_pow2(sums.shape[1]) - sums.shape[1]
        return xp.pad(sums / sums[:, :1], ((0, 0), (0, spare)))


def as_space(n: "int | Product | Space", may_be_traced: bool = False) -> Space:
    """The space of a public call's argument `n`. An int means that many fair bits."""
    if isinstance(n, Space):
        return n
    if not isinstance(n, Product):
        return _fair(checks.variables(n))
    return Space(n) if may_be_traced and checks.holds_tracer(n) else _cached(n)


@functools.lru_cache(maxsize=64)
def _fair(n: int) -> Space:
    return Space(Product(None, (SIGNS,) * n, None, True))


@functools.lru_cache(maxsize=64)
def _cached(product: Product) -> Space:
    return _fair(product.n) if (space := Space(product)).is_fair else space


def require_fair(n: int | Product, what: str, remedy: str) -> int:
    """The number of variables, if they are fair bits. Otherwise it raises."""
    if not (space := as_space(n)).is_fair:
        raise ValueError(f"{what} is only for fair bits, and this is a {space.product}; {remedy}")
    return space.n


def require_dyadic(n: int | Product, search: str) -> Space:
    if not (space := as_space(n)).is_dyadic:
        raise ValueError(
            f"{search} needs 2, 4, 8 or another power of two of equally likely values for every "
            f"variable, and this is a {space.product}; use learn, learn_low_degree, "
            "estimate_coefficients, exact_spectrum or influences, which take any Product"
        )
    return space
