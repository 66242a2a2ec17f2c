"""The `Spectrum`: a sparse set of Fourier coefficients."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import (
    algebra,
    basis,
    checks,
    display,
    evaluation,
    frames,
    interaction_indices,
    storage,
    term_format,
    term_labels,
)
from jaxfourier._core.checks import Names
from jaxfourier._core.product import Product
from jaxfourier._core.rebasing import grouped
from jaxfourier._core.space import Space, as_space, require_fair
from jaxfourier._core.term_format import Term
from jaxfourier._core.term_sums import TermSums
from jaxfourier._kernels import bits
from jaxfourier._kernels.bits import Subset

Measure = Any  # a float or a NumPy array; in a trace, a JAX array


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The function h(x) = Σ c(S) χ_S(x) with finitely many terms, largest first.

    An immutable pytree. Calling it works under jit and vmap, so it is also a target. So do
    `multilinear`, the measures from `l1_norm` to `banzhaf_values`, `-h` and `2 * h`, which all have
    a gradient in `values`. The rest, like `h + g` and `h * g`, runs on the host, in time about
    linear in the terms, or in their pairs. Build one with `from_dict`.

    Unless the variables are fair bits (uniform ±1), the orthonormal basis of `space` replaces χ_S.
    If any has over two values, a term is a tuple of pairs (i, j): basis function j of variable i.

    Attributes:
        words: uint32[terms, ⌈n/32⌉]; variable i of a subset is bit i % 32 of word i // 32. A
            variable of q values takes ⌈log₂ q⌉ bits, which hold its j.
        values: The coefficient of each subset.
        n: The number of variables.
        names: A name for each variable, or None.
        space: The `Product` of the variables; by default, n fair bits.

    Example:
        >>> import jaxfourier as jf
        >>> h = jf.Spectrum.from_dict({(1,): 0.25, (0, 2): -0.5}, n=3)
        >>> h.to_dict(), h[0, 2], h[()], len(h)
        ({(0, 2): -0.5, (1,): 0.25}, -0.5, 0.0, 2)
        >>> h([[1, 1, 1], [-1, 1, 1]]).tolist()
        [-0.25, 0.75]
    """

    words: np.ndarray
    values: np.ndarray
    n: int = dataclasses.field(metadata={"static": True})
    names: tuple[str, ...] | None = dataclasses.field(default=None, metadata={"static": True})
    space: Product = dataclasses.field(default=cast(Product, None), metadata={"static": True})

    def __post_init__(self) -> None:
        is_fair = self.space is None or as_space(self.space).is_fair
        object.__setattr__(self, "space", as_space(self.n).product if is_fair else self.space)

    @classmethod
    def from_dict(
        cls, terms: Mapping[Term, float], n: int | Product, names: Sequence[str] | None = None
    ) -> "Spectrum":
        """Build a spectrum from {subset: coefficient}, with variables counted from 0.

        Args:
            terms: The coefficient of each subset, which is a tuple of variables or of pairs.
            n: The number of variables, or their `Product`.
            names: A name for each variable.
        """
        space = as_space(n)
        values = np.array([float(value) for value in terms.values()])
        if not np.isfinite(values).all():
            subset = list(terms)[np.argmin(np.isfinite(values))]
            raise ValueError(f"the coefficient of {subset} is {terms[subset]}; it must be finite")
        names = space.product.names if names is None else checks.names(names, space.n)
        spectrum = from_words(term_format.pack_single(terms, space), values, space, names)
        if len(spectrum) < len(terms):
            raise ValueError("a subset is listed twice, in different orders; keep one")
        return spectrum

    def to_dict(self) -> dict[Term, float]:
        """Return {sorted tuple of variables or of pairs: coefficient}, largest first."""
        return dict(zip(self, np.asarray(self.values).tolist(), strict=True))

    def to_frame(self) -> Any:
        """A pandas DataFrame with the columns subset, names, degree and value, largest first.

        Example:
            >>> import jaxfourier as jf
            >>> jf.Spectrum.from_dict({(0, 1): 0.5}, 2, names=["a", "b"]).to_frame()
               subset   names  degree  value
            0  (0, 1)  (a, b)       2    0.5
        """
        subsets = list(self)
        named = [term_labels.member_names(subset, self._space, self.names) for subset in subsets]
        return frames.from_columns(
            subset=subsets, names=named, degree=self.degrees, value=self.values
        )

    def save(self, path: storage.PathLike) -> None:
        """Write a JSON file, atomically. Every later release can `load` it.

        Example:
            >>> import pathlib, tempfile
            >>> import jaxfourier as jf
            >>> h = jf.Spectrum.from_dict({(0, 2): 0.5}, n=3)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     h.save(path := pathlib.Path(folder, "h.json"))
            ...     jf.Spectrum.load(path) == h
            True
        """
        storage.write(path, storage.Saved([self.to_dict()], self.n, self.names, self.space))

    @classmethod
    def load(cls, path: storage.PathLike) -> "Spectrum":
        """Read a file that `save` wrote. A damaged or newer file raises ValueError."""
        with storage.reading(path) as saved:
            if not saved.many:
                return cls.from_dict(saved.terms[0], saved.space or saved.n, saved.names)
        raise ValueError(f"{path} holds the spectra of several outputs; read it with Outputs.load")

    def __call__(self, x: Any) -> jax.Array:
        """Evaluate h at points of ±1: [..., n] -> float32[...]. Named columns go by name.

        For `Product.of`, an integer array holds each value's position in its list, as f gets it.
        Anything else, such as "ACGT" or a data frame, holds the values themselves. A point outside
        the space raises or, if it is traced, gives NaN.
        """
        return evaluation.at(self.words, self.values, self._space, self.names, x)

    def multilinear(self, x: ArrayLike) -> jax.Array:
        """Σ c(S) Π x_i at real points, with a gradient in x: [..., n] -> float32[...].

        Inside the cube it is the mean of h over independent variables whose means are x. A point
        costs the number of terms times their largest degree, or times n if `words` is traced.

        Example:
            >>> import jax, jaxfourier as jf
            >>> h = jf.Spectrum.from_dict({(0,): 1.0, (0, 1): 2.0}, n=2)
            >>> jax.grad(h.multilinear)(jax.numpy.array([0.5, 0.0])).tolist()
            [1.0, 1.0]
        """
        if not self.space.is_signs:
            raise ValueError(f"multilinear is only for bits, and this is a {self.space}; use h(x)")
        return evaluation.multilinear(self.words, self.values, self._space, self.names, x)

    def __add__(self, other: "Spectrum | ArrayLike") -> "Spectrum":
        """A number is a constant function. Terms that cancel exactly are dropped."""
        if not (isinstance(other, Spectrum) or _is_number(other)):
            return NotImplemented
        other = self._operand(other)
        words, values = np.r_[self.words, other.words], np.r_[self.values, other.values]
        return self._with_terms(words, values)

    __radd__ = __add__

    def __sub__(self, other: "Spectrum | ArrayLike") -> "Spectrum":
        if not (isinstance(other, Spectrum) or _is_number(other)):
            return NotImplemented
        return self + -self._operand(other)

    def __rsub__(self, other: ArrayLike) -> "Spectrum":
        return (-self).__add__(other)

    def __neg__(self) -> "Spectrum":
        return self * -1

    def __mul__(self, factor: "Spectrum | ArrayLike") -> "Spectrum":
        """The product of two spectra is that of their functions."""
        if isinstance(factor, Spectrum):
            both = self, self._operand(factor)
            first, second = ((np.asarray(h.words), np.asarray(h.values, float)) for h in both)
            return self._with_terms(*algebra.multiply(first, second, self._space))
        if not _is_number(factor):
            return NotImplemented
        if checks.holds_tracer(self, factor):
            values, scale = (jnp.asarray(each, jnp.float32) for each in (self.values, factor))
            return dataclasses.replace(self, values=cast(np.ndarray, scale * values))
        if not math.isfinite(number := float(np.asarray(factor))):
            raise ValueError(f"a spectrum can be scaled only by a finite number, not {number}")
        scaled = np.asarray(self.values, np.float64) * number
        return dataclasses.replace(self, values=scaled)._without_zeros()

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Spectrum":
        return self * (1 / divisor)

    __array_ufunc__ = None  # so that NumPy's scalars leave their products to __rmul__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        # NumPy and pandas would otherwise take the subsets, and drop the coefficients.
        raise TypeError("a Spectrum is not an array; use its to_frame(), to_dict() or values")

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Term]:
        return iter(term_format.unpack(np.asarray(self.words), self._space))

    def __contains__(self, subset: Iterable[Any]) -> bool:
        return bool(self._matches(subset).any())

    def __getitem__(self, subset: Iterable[Any]) -> float:
        """The coefficient of `subset`, or 0.0 if it is not held."""
        return float(np.asarray(self.values)[self._matches(subset)].sum())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Spectrum):
            return NotImplemented
        same_variables = self.space == other.space and self.names == other.names
        return same_variables and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash((self.n, self.names, len(self)))

    def __repr__(self) -> str:
        if type(self.values) is not np.ndarray:
            return f"Spectrum(n={self.n}, values={self.values!r})"
        return display.as_text(self._heading(), self._rows(), len(self))

    def _repr_html_(self) -> str:
        return display.as_html(self._heading(), self._rows(), len(self))

    @property
    def degrees(self) -> np.ndarray:
        """The number of variables in each term."""
        return basis.degrees(self._space, np.asarray(self.words))

    def filter(
        self, *, min_magnitude: float = 0.0, min_degree: int = 0, max_degree: int | None = None
    ) -> "Spectrum":
        """Keep the terms with |c(S)| ≥ `min_magnitude` and |S| within the two degrees.

        Example:
            >>> import jaxfourier as jf
            >>> h = jf.Spectrum.from_dict({(0,): 0.5, (1,): 0.01, (0, 1): 0.25}, n=2)
            >>> h.filter(min_magnitude=0.1, max_degree=1).to_dict()
            {(0,): 0.5}
        """
        degrees = self.degrees
        keep = (np.abs(self.values) >= min_magnitude) & (degrees >= min_degree)
        return self._select(keep if max_degree is None else keep & (degrees <= max_degree))

    def top(self, count: int) -> "Spectrum":
        """Keep the `count` largest terms."""
        return self._select(slice(checks.integer("count", count, 0)))

    def restrict(self, fixed: Mapping[Any, Any]) -> "Spectrum":
        """Fix variables to values, as in {3: -1, 5: 1} or {"site": "A"}. None is renumbered.

        Example:
            >>> import jaxfourier as jf
            >>> h = jf.Spectrum.from_dict({(0,): 0.75, (0, 1): 0.25}, n=2)
            >>> h.restrict({1: -1}).to_dict()
            {(0,): 0.5}
        """
        terms = np.asarray(self.words), np.asarray(self.values, np.float64)
        return self._with_terms(*algebra.restrict(terms, self._space, self.names, fixed))

    def prefix_energy(self, level: int, prefix: Iterable[int]) -> float:
        """Σ c(S)² over the S that agree with `prefix` on the first `level` variables."""
        level, words = term_format.pack_prefix(level, prefix, self.n)
        decided, held = bits.pack_masks(np.arange(self.n) < level), self._sums().words
        return float(np.square(self.values)[(held & decided == words).all(axis=1)].sum())

    def weights(self) -> dict[Subset, float]:
        """{subset of variables: Σ c² over its terms}, largest first: the Efron-Stein decomposition.

        It does not depend on the basis. The empty set holds the mean's square, and the others sum
        to the variance, of which their shares are the Sobol indices.

        Example:
            >>> import jaxfourier as jf
            >>> both = jf.from_table([[0, 0], [0, 1]], space=(space := jf.Product.biased(2, 0.2)))
            >>> {s: round(w, 4) for s, w in jf.exact_spectrum(both, space).weights().items()}
            {(0, 1): 0.0256, (0,): 0.0064, (1,): 0.0064, (): 0.0016}
        """
        terms = self._sums()
        return from_words(terms.words, terms.values**2, self.n).to_dict()

    def l1_norm(self) -> Measure:
        """Σ |c(S)|."""
        return _as_float(abs(self._sums().values).sum())

    def weight_by_degree(self) -> Measure:
        """Entry k is Σ c(S)² over |S| = k, up to the largest degree held or, if traced, up to n."""
        terms = self._sums()
        return terms.by_degree(terms.values**2)

    def noise_stability(self, rho: ArrayLike) -> Measure:
        """E[h(x) h(y)] for ρ-correlated x and y, which is Σ ρ^|S| c(S)², for each ρ given.

        Except on fair bits, ρ is the chance that a variable is not redrawn, so it is at least 0.
        """
        is_fair = self._space.is_fair
        if not checks.holds_tracer(rho):
            return _as_float(self._sums().noise_stability(checks.correlations(rho, is_fair)))
        stability = self._sums(rho).noise_stability(rhos := jnp.asarray(rho))
        return stability if is_fair else jnp.where(rhos >= 0, stability, jnp.nan)

    def influences(self) -> Measure:
        """Entry i is Σ c(S)² over S ∋ i: for a ±1 function, the chance that x_i flips it.

        Example:
            >>> import jaxfourier as jf
            >>> h = jf.Spectrum.from_dict({(0,): 0.5, (0, 1): 0.5}, n=3)
            >>> h.influences().tolist()
            [0.5, 0.25, 0.0]
        """
        terms = self._sums()
        return terms.by_variable(terms.values**2)

    def shapley_values(self) -> Measure:
        """The Shapley values of the game h, in which x_i = -1 means that player i is present.

        For a model, `jaxfourier.shapley_values` needs far fewer queries than learning h does.
        """
        terms = self._game_sums("shapley_values")
        return terms.by_variable(-2 * terms.values * (terms.degrees % 2) / terms.degrees.clip(1))

    def banzhaf_values(self) -> Measure:
        """The Banzhaf values, -2 c({i}), of the game in `shapley_values`."""
        terms = self._game_sums("banzhaf_values")
        is_single = (terms.degrees == 1).astype(terms.values.dtype)
        return terms.by_variable(-2 * terms.values * is_single)

    def interactions(self, index: str, order: int) -> dict[Subset, float]:
        """Interactions of up to `order` players, largest first. A set that is left out has 0.

        The game is that of `shapley_values`. A term of degree s costs C(s, ≤ order) steps.

        Args:
            index: "moebius", "shapley", "k-shapley", "shapley-taylor", "faith-shapley", "banzhaf"
                or "faith-banzhaf"; or shapiq's name for one, such as "k-SII", "STII" or "FSII".
            order: The size of the largest set to report.

        Example:
            >>> import jaxfourier as jf
            >>> jf.Spectrum.from_dict({(0, 1): 1.0}, n=2).interactions("moebius", order=2)
            {(0, 1): 4.0, (0,): -2.0, (1,): -2.0, (): 1.0}
        """
        self._game_sums("interactions")
        order = checks.integer("order", order, 0)
        return interaction_indices.interactions(self.to_dict(), index, order)

    def _operand(self, other: "Spectrum | ArrayLike") -> "Spectrum":
        """The other operand of a sum or a product, checked to be a spectrum of these variables."""
        if checks.holds_tracer(self, other):
            raise ValueError(
                "the terms of a sum or a product of spectra cannot be traced; combine them outside "
                "jit and grad, or combine their values at points, as in h(x) + g(x)"
            )
        if not isinstance(other, Spectrum):
            return Spectrum.from_dict({(): float(np.asarray(other))}, self.space, self.names)
        if self.n != other.n:
            raise ValueError(
                f"these spectra have {self.n} and {other.n} variables; rebuild the smaller with "
                "Spectrum.from_dict(h.to_dict(), n)"
            )
        if self.space != other.space:
            raise ValueError(
                f"these spectra have different spaces, a {self.space} and a {other.space}; "
                "analyse both in one, as with exact_spectrum(g, h.space)"
            )
        if self.names != other.names:
            raise ValueError(
                "these spectra have different names for their variables; if the variables are the "
                "same, rename one with dataclasses.replace(g, names=h.names)"
            )
        return other

    @property
    def _space(self) -> Space:
        return as_space(self.space)

    def _sums(self, *arguments: object) -> TermSums:
        """The terms, ready to sum: in JAX if they or a measure's `arguments` are traced."""
        subsets = self._space.fields.supports(self.words)
        return TermSums.of(subsets, self.values, self.n, checks.holds_tracer(self, arguments))

    def _game_sums(self, measure: str) -> TermSums:
        """`_sums` for a measure of a cooperative game, which needs fair bits."""
        require_fair(self.space, measure, "use weights() or influences()")
        return self._sums()

    def _matches(self, subset: Iterable[Any]) -> np.ndarray:
        """bool[terms]: which term is `subset`, if any."""
        wanted = term_format.pack_single([subset], self._space, allow_none=True)
        return np.asarray((np.asarray(self.words)[:, None] == wanted).all(axis=2).any(axis=1))

    def _with_terms(self, words: np.ndarray, values: np.ndarray) -> "Spectrum":
        return from_words(words, values, self._space, self.names)._without_zeros()

    def _select(self, rows: np.ndarray | slice) -> "Spectrum":
        words, values = np.asarray(self.words)[rows], np.asarray(self.values)[rows]
        words.flags.writeable = values.flags.writeable = False
        return dataclasses.replace(self, words=words, values=values)

    def _without_zeros(self) -> "Spectrum":
        return self._select(self.values != 0)

    def _brief(self) -> str:
        """One line about this spectrum, for the table that `Outputs` prints."""
        largest = "".join(f", led by {value} {label}" for label, value in self.top(1)._rows())
        return display.count(len(self), "term") + largest

    def _rows(self, error: float | None = None) -> list[display.Row]:
        """The largest terms as printed, with enough digits to show an error of this size."""
        return [
            (term_labels.label(term, self.space, self.names), display.number(value, error))
            for term, value in self.top(display.ROWS).to_dict().items()
        ]

    def _heading(self) -> list[str]:
        terms, variables = display.count(len(self), "term"), display.count(self.n, "variable")
        return [f"Spectrum of {terms} on {variables}", *term_labels.legend(self.space)]


def from_words(
    words: np.ndarray, values: np.ndarray, n: int | Product | Space, names: Names = None
) -> Spectrum:
    """A spectrum from packed terms. The values of a term that is listed several times add up."""
    distinct, group = grouped(words)
    totals = np.bincount(group, values, len(distinct)).astype(np.float64)
    return by_magnitude(distinct, totals, as_space(n), names)


def by_magnitude(words: np.ndarray, values: np.ndarray, space: Space, names: Names) -> Spectrum:
    """A spectrum from packed terms that are already distinct."""
    return Spectrum(words, values, space.n, names, space.product)._select(largest_first(values))


def largest_first(values: np.ndarray) -> np.ndarray:
    """The permutation that puts terms in a spectrum's order. Ties keep their order."""
    return np.argsort(-abs(values), kind="stable")


def _is_number(value: Any) -> bool:
    is_numeric = isinstance(value, numbers.Real | jax.Array | np.ndarray)
    return is_numeric and getattr(value, "ndim", 0) == 0


def _as_float(measure: Measure) -> Measure:
    return float(measure) if isinstance(measure, np.floating) else measure
