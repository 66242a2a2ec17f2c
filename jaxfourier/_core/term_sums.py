"""Sums over a spectrum's terms, by degree or by variable, for influences and similar measures.

They run on the host in float64, or in float32 where they are traced.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import EXACT, Array


class TermSums(NamedTuple):
    """A spectrum's terms, ready to sum. The arrays are either all NumPy's or all JAX's."""

    words: Any  # uint32[terms, ⌈n/32⌉]: each term's variables. In `Product.of`, rows may repeat.
    values: Any  # float[terms]
    degrees: Any  # float[terms], with the dtype of `values`
    n: int

    @classmethod
    def of(cls, words: Array, values: Array, n: int, traced: bool) -> "TermSums":
        if traced:
            degrees = jnp.bitwise_count(words).sum(axis=1, dtype=jnp.float32)
            return cls(jnp.asarray(words), jnp.asarray(values, jnp.float32), degrees, n)
        packed = np.asarray(words)
        sizes = np.bitwise_count(packed).sum(axis=1, dtype=np.float64)
        return cls(packed, np.asarray(values, np.float64), sizes, n)

    @property
    def on_host(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def by_degree(self, weights: Any) -> Any:
        """Entry k sums `weights` over the terms of degree k. In a trace, k goes up to n."""
        degrees = self.degrees.astype(np.int32)
        if self.on_host:
            return np.bincount(degrees, weights, minlength=1).astype(np.float64)
        return jnp.zeros(self.n + 1, jnp.float32).at[degrees].add(weights)

    def by_variable(self, weights: Any) -> Any:
        """Entry i sums `weights` over the terms that hold i. A word at a time saves memory."""
        if self.on_host:
            sums = [weights @ bits.unpack_masks(word[:, None], 32) for word in self.words.T]
            return np.concatenate(sums)[: self.n]

        @jax.checkpoint
        def of_word(word: jax.Array) -> jax.Array:
            return jnp.dot(weights, bits.unpack_word(word).astype(jnp.float32), precision=EXACT)

        return lax.map(of_word, self.words.T).reshape(-1)[: self.n]

    def noise_stability(self, rho: Any) -> Any:
        """Σ ρ^|S| c(S)², in the shape of `rho`."""
        weights = self.by_degree(self.values**2)
        if self.on_host:
            return rho[..., None] ** np.arange(len(weights)) @ weights
        # Unlike a power, a running product has the right gradient at ρ = 0.
        rho = jnp.asarray(rho, jnp.float32)[..., None]
        powers = jnp.concatenate([jnp.ones_like(rho), rho.repeat(self.n, -1)], -1).cumprod(-1)
        return jnp.dot(powers, weights, precision=EXACT)
