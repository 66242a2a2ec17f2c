"""`Product`: the values that each variable takes, and their chances."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import alphabets, checks, display
from jaxfourier._core.alphabets import Alphabet

SIGNS: Alphabet = (1, -1)  # in this order, so that the position of -1 is bit 1, as in packed words

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Product:
    """Independent variables, each with its own values and chances. Pass it in the place of `n`.

    Make one with `biased` or `of`. It is an immutable pytree, whose chances may be traced. The
    page on product spaces fixes the basis to which coefficients refer.

    Attributes:
        chances: The pytree's only leaf: `probabilities` padded to [n, most values], or None if
            none were given.
        is_signs: Whether f gets ±1, as from `biased`, and not positions.
        levels: The values of each variable. Those of a bit are (1, -1).
        names: A name for each variable, or None.

    Example:
        >>> import jaxfourier as jf
        >>> space = jf.Product.of({"base": "ACGT", "dose": [1, 10, 100]})
        >>> h = jf.exact_spectrum(lambda x: (x[0] == 2).astype(float), space)  # is it G?
        >>> {s: round(w, 6) for s, w in h.weights().items()}, float(h(["G", 10]))
        ({(0,): 0.1875, (): 0.0625}, 1.0)
    """

    chances: Any
    levels: tuple[Alphabet, ...] = dataclasses.field(metadata=_STATIC)
    names: tuple[str, ...] | None = dataclasses.field(metadata=_STATIC)
    is_signs: bool = dataclasses.field(metadata=_STATIC)

    @classmethod
    def biased(cls, n: int, p: ArrayLike) -> "Product":
        """n bits, of which bit i is -1, or True, with chance p. f gets float32[n] of ±1.

        Args:
            n: The number of variables.
            p: One chance for all, or an array of n. It may be traced, for `jaxfourier.pure`.

        Example:
            >>> import jaxfourier as jf
            >>> space = jf.Product.biased(9, 0.1)
            >>> mean = jf.expectation(lambda x: x[0], space, key=0, epsilon=0.01)
            >>> mean.values.round(1).tolist()
            [0.8]
        """
        n, given = checks.variables(n), alphabets.numbers(p, "p")
        if given.shape not in ((), (n,)):
            raise ValueError(f"p is one chance, or one for each of {n} bits; not {given.shape}")
        xp = np if isinstance(given, np.ndarray) else jnp
        if xp is np and (wrong := np.flatnonzero(~((given >= 0) & (given <= 1)))).size:
            which = f"variable {wrong[0]}" if given.ndim else "every variable"
            raise ValueError(f"p is {given.flat[wrong[0]]:g} for {which}; chances are from 0 to 1")
        each = xp.broadcast_to(given, (n,))
        return cls(_frozen(xp.stack([1 - each, each], axis=1)), (SIGNS,) * n, None, True)

    @classmethod
    def of(
        cls,
        levels: Iterable[Iterable[Any]] | Mapping[Any, Iterable[Any]],
        probabilities: Sequence[Any] | Mapping[Any, Any] | ArrayLike | None = None,
    ) -> "Product":
        """Variables with any values. f gets int32[n], the position of each value in its list.

        Args:
            levels: The values of each variable, in a list or in a dict by name. They are numbers
                or text, and a string stands for its letters. A variable may have just one value.
            probabilities: The chances of each variable's values, in a list, or in a dict by name
                that may leave variables out. By default they are equal.

        Example:
            >>> import jaxfourier as jf
            >>> jf.Product.of(["ACGT"] * 30)
            Product of 30 variables with 4 equally likely values
            >>> jf.Product.of({"a": "xy", "b": range(5)}, {"a": [0.9, 0.1]})
            Product of 2 variables with 2 to 5 values of unequal chances
        """
        if isinstance(levels, str) or not np.iterable(levels):
            raise ValueError(
                "levels has a list of values for each variable, as in ['ACGT'] * n or "
                f"[range(3)] * n, and is not {levels!r}"
            )
        by_name = dict(levels.items()) if hasattr(levels, "items") else None
        names, lists = (
            (tuple(map(str, by_name)), list(by_name.values())) if by_name else (None, list(levels))
        )
        labels = [alphabets.describe(i, names) for i in range(checks.variables(len(lists)))]
        checked = tuple(map(alphabets.checked, lists, labels))
        if (bits := sum((len(each) - 1).bit_length() for each in checked)) > checks.MAX_VARIABLES:
            raise ValueError(
                f"a point of these variables takes {bits:,} bits, over the limit of "
                f"{checks.MAX_VARIABLES:,}; use fewer variables or fewer values"
            )
        if probabilities is None or not checked:
            return cls(None, checked, names, False)
        given = _by_variable(probabilities, names, len(lists))
        rows, most = list(map(alphabets.chances, given, checked, labels)), max(map(len, checked))
        xp = jnp if checks.holds_tracer(rows) else np
        padded = xp.stack([xp.pad(xp.asarray(row), (0, most - len(row))) for row in rows])
        return cls(_frozen(padded), checked, names, False)

    @property
    def n(self) -> int:
        """The number of variables."""
        return len(self.levels)

    @functools.cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of each variable's values."""
        return tuple(map(len, self.levels))

    @functools.cached_property
    def probabilities(self) -> tuple[np.ndarray, ...]:
        """The chances of each variable's values."""
        return tuple(
            row[:q] for row, q in zip(_frozen(chance_table(self)), self.shape, strict=True)
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Product):
            return NotImplemented
        return self is other or self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key[0])

    def __repr__(self) -> str:
        # JAX may have put anything in the leaf: a tracer, a batch of chances or a placeholder.
        if checks.holds_tracer(self) or np.ndim(self.chances) != 2 * (self.chances is not None):
            return f"Product of {display.count(self.n, 'variable')} with chances {self.chances!r}"
        is_uniform = has_equal_chances(self)
        if self.is_signs:
            bits = display.count(self.n, "fair bit" if is_uniform else "bit")
            return f"Product of {bits}" + (
                "" if is_uniform else f" with p = {_span(self.chances[:, 1])}"
            )
        sizes = _span(self.shape or [0])
        values = "equally likely values" if is_uniform else "values of unequal chances"
        values = "value" if sizes == "1" else values
        return f"Product of {display.count(self.n, 'variable')} with {sizes} {values}"

    @functools.cached_property
    def _key(self) -> tuple[object, ...]:
        return chance_table(self).tobytes(), repr(self.levels), self.names, self.is_signs


def chance_table(product: Product) -> np.ndarray:
    """float64[n, most values]: the chances on the host, padded with 0. Each row sums to 1."""
    if checks.holds_tracer(product):
        raise checks.NotTraceable("the chances of a Product cannot be traced")
    if has_equal_chances(product):
        return _equal_chances(product)
    table = np.asarray(product.chances, np.float64)
    if table.ndim != 2 or not alphabets.are_chances(table):
        raise ValueError(
            "these are not the chances of one space; make it with Product.biased or of"
        )
    return table / table.sum(axis=1, keepdims=True)


def has_equal_chances(product: Product) -> bool:
    """Whether each variable's values are equally likely. False if the chances are traced."""
    if product.chances is None or checks.holds_tracer(product):
        return product.chances is None
    table = np.asarray(product.chances)
    return table.ndim == 2 and bool(
        ((table == table[:, :1]) == (_equal_chances(product) > 0)).all()
    )


def _equal_chances(product: Product) -> np.ndarray:
    sizes = np.array(product.shape, int)[:, None]
    return (np.arange(sizes.max(initial=2 if product.is_signs else 1)) < sizes) / sizes


def _by_variable(probabilities: Any, names: tuple[str, ...] | None, n: int) -> list[Any]:
    """The entry of `probabilities` for each variable in order; None where a dict has none."""
    if hasattr(probabilities, "items"):
        given = {str(name): row for name, row in probabilities.items()}
        if unknown := [name for name in given if name not in (names or ())]:
            raise ValueError(f"levels has no variable named {unknown[0]!r}; name them alike")
        return [given.get(name) for name in names or [""] * n]
    if not np.iterable(probabilities) or len(rows := list(probabilities)) != n:
        raise ValueError(
            f"probabilities needs a list of chances for each of the {n} variables; to share one, "
            f"write [chances] * {n}"
        )
    return rows


def _frozen(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return array


def _span(numbers: Any) -> str:
    low, high = np.min(numbers), np.max(numbers)
    return f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
