"""The textbook Boolean functions. True is -1, for inputs and outputs alike."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._core import checks, randomness
from jaxfourier._core.randomness import Key
from jaxfourier._kernels import bits
from jaxfourier._query.targets import Formula, Function, as_pytree


def parity(n: int, subset: Iterable[int] | jax.Array | None = None) -> Formula:
    """χ_S, by default on all n variables. S may also be a bool[n] mask, which may be traced.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.functions.parity(4, (1, 3)), 4).to_dict()
        {(1, 3): 1.0}
    """
    n = checks.variables(n)
    if getattr(subset, "dtype", None) == np.bool_:
        mask = jnp.asarray(subset)
        if mask.shape != (n,):
            raise ValueError(f"a mask must have shape ({n},), not {mask.shape}")
    else:
        mask = jnp.asarray(_masks([range(n) if subset is None else subset], n)[0])
    return Formula(Partial(_parity, mask), n)


def threshold(weights: ArrayLike, bias: ArrayLike = 0.0) -> Formula:
    """sign(weights · x + bias), with +1 at a tie. The weights may be traced."""
    weights = jnp.asarray(weights, jnp.float32)
    if weights.ndim != 1:
        raise ValueError(f"weights must be a vector, not of shape {weights.shape}")
    return Formula(Partial(_threshold, weights, jnp.asarray(bias, jnp.float32)), len(weights))


def majority(n: int) -> Formula:
    """The sign of the sum of n variables, with +1 at a tie."""
    return threshold(np.ones(checks.variables(n)))


def dnf(n: int, terms: Iterable[Mapping[int, int]]) -> Formula:
    """An OR of ANDs. The term {0: -1, 4: 1} holds where x_0 = -1 and x_4 = +1."""
    n, terms = checks.variables(n), list(terms)
    if not all(isinstance(term, Mapping) and set(term.values()) <= {-1, 1} for term in terms):
        raise ValueError("each term must map variables to +1 or -1, as in {0: -1, 4: 1}")
    negative = _masks([[i for i in term if term[i] == -1] for term in terms], n)
    literals = _masks(terms, n) - 2 * negative.astype(np.float32)
    return Formula(Partial(_dnf, jnp.asarray(literals)), n)


def tribes(width: int, count: int) -> Formula:
    """The OR of `count` ANDs, each on its own run of `width` variables."""
    width, count = checks.integer("width", width, 1), checks.integer("count", count, 1)
    return Formula(Partial(_tribes(width)), checks.variables(width * count))


def addressing(address_bits: int) -> Formula:
    """On k + 2^k variables: the first k, low bit first, say which of the rest to return."""
    k = checks.integer("address_bits", address_bits, 1, 15)
    return Formula(Partial(_addressing), k + 2**k)


def inner_product(pairs: int) -> Formula:
    """The XOR of x_i AND x_{pairs+i}: a bent function, all of whose coefficients are ±2^-pairs."""
    return Formula(Partial(_inner_product), checks.variables(2 * checks.integer("pairs", pairs, 1)))


def noisy(f: Function, rate: ArrayLike, *, key: Key) -> Formula:
    """f with its sign flipped on a pseudorandom share `rate` of the points.

    The noise is a pure function of the point, so asking again gives the same answer. It scales
    every coefficient by about 1 - 2·rate. The rate may be traced.
    """
    if not isinstance(rate, jax.core.Tracer) and not 0 <= float(np.asarray(rate)) <= 1:
        raise ValueError(f"rate must be from 0 to 1, not {rate!r}")
    salt = jax.random.bits(randomness.traceable_key(key), (2,), jnp.uint32)
    function = Partial(_noisy, as_pytree(f), jnp.asarray(rate, jnp.float32), salt)
    n, names, outputs = (getattr(f, field, None) for field in ("n", "names", "output_names"))
    return Formula(function, n, names, outputs)


def _masks(subsets: Iterable[Any], n: int) -> np.ndarray:
    return bits.unpack_masks(bits.pack_subsets(subsets, n), n)


def _odd(flags: jax.Array) -> jax.Array:
    return bits.signs(jnp.sum(flags, dtype=jnp.int32) & 1 == 1)


def _parity(mask: jax.Array, x: jax.Array) -> jax.Array:
    return _odd(mask & (x < 0))


def _threshold(weights: jax.Array, bias: jax.Array, x: jax.Array) -> jax.Array:
    return bits.signs(jnp.dot(weights, x, precision="highest") + bias < 0)


def _dnf(literals: jax.Array, x: jax.Array) -> jax.Array:
    agreement = jnp.dot(literals, x, precision="highest")
    return bits.signs((agreement == jnp.abs(literals).sum(axis=1)).any())


@functools.cache  # one function for each width, so that equal targets share a compilation
def _tribes(width: int) -> Function:
    return lambda x: x.reshape(-1, width).max(axis=1).min()


def _addressing(x: jax.Array) -> jax.Array:
    k = len(x).bit_length() - 1
    return x[k + bits.pack(x[:k] < 0)[0]]


def _inner_product(x: jax.Array) -> jax.Array:
    return _odd((x.reshape(2, -1) < 0).all(axis=0))


def _noisy(f: Function, rate: jax.Array, salt: jax.Array, x: jax.Array) -> jax.Array:
    words = bits.pack(x < 0)
    places = _mix(salt[0] + jnp.arange(len(words), dtype=jnp.uint32))
    draw = _mix(jnp.sum(_mix(words ^ places), dtype=jnp.uint32) ^ salt[1])
    value = jnp.asarray(f(x))
    value = bits.signs(value) if value.dtype == bool else value.astype(jnp.float32)
    return jnp.where((draw >> 8).astype(jnp.float32) < rate * 2**24, -value, value)


def _mix(word: jax.Array) -> jax.Array:
    """The finaliser of MurmurHash3."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
