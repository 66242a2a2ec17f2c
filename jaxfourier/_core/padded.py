"""`Padded`: the terms that `jaxfourier.pure` returns, as arrays of fixed shape."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import evaluation
from jaxfourier._core.product import Product
from jaxfourier._core.results import static
from jaxfourier._core.space import as_space
from jaxfourier._core.spectrum import Spectrum, from_words


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Padded:
    """The result of a pure search, estimator or learner: arrays of fixed shape.

    Under `vmap`, each array gains a leading axis, with an entry for each trial.

    Attributes:
        words: uint32[capacity, ⌈n/32⌉], subsets packed as in `Spectrum`.
        values: float32[capacity]; zero where not live.
        live: bool[capacity], the rows that hold a result.
        overflow: Whether a search ran out of `capacity`, and so may have dropped terms.
        peak: The largest |f| seen. It is NaN or infinite if f ever was.
        space: The `Product` of the variables, which are `n` in number.
        frontier: int32[n], the live nodes at each level of a prefix search; otherwise None.
        distinct: False if a subset may be in several live rows. It then counts only once.

    Example:
        >>> import jaxfourier as jf
        >>> h = jf.pure.estimate_coefficients(lambda x: x[1], 2, [(1,)], key=0, samples=8)
        >>> h([[1, 1], [1, -1]]).tolist()
        [1.0, -1.0]
    """

    words: jax.Array
    values: jax.Array
    live: jax.Array
    overflow: jax.Array
    peak: jax.Array
    space: Product = static()
    frontier: jax.Array | None = None
    distinct: bool = static(default=True)

    @property
    def n(self) -> int:
        return self.space.n

    def __call__(self, x: ArrayLike) -> jax.Array:
        """The polynomial at points. The axes of trials, if there are any, come first."""
        if self.live.ndim > 1:
            return jax.vmap(lambda trial: trial(x))(self)
        words, values = self.words, jnp.where(self.live, self.values, 0)
        if not self.distinct:  # sort equal subsets together, and zero all but the first of each
            order = jnp.lexsort((*words.T, ~self.live))
            words, values = words[order], values[order]
            repeated = (words[1:] == words[:-1]).all(axis=1)
            values = values.at[1:].set(jnp.where(repeated, 0, values[1:]))
        return evaluation.at(words, values, as_space(self.space), self.space.names, x)

    def to_spectrum(self) -> Spectrum:
        """Return the live rows of one trial, on the host."""
        words, values, live, peak = jax.device_get((self.words, self.values, self.live, self.peak))
        if live.ndim != 1:
            raise ValueError("pick one trial first: jax.tree.map(lambda a: a[i], result)")
        if not np.isfinite(peak):
            raise ValueError(f"f returned {peak} during this trial; make it finite everywhere")
        subsets, first = np.unique(words[live], axis=0, return_index=True)
        return from_words(subsets, values[live][first], self.space, self.space.names)
