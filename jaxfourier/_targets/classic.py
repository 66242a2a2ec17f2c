"""The textbook Boolean functions. True is -1, for inputs and outputs alike."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters import packed
from jaxfourier._adapters.targets import Formula, Function, as_pytree
from jaxfourier._core import checks, randomness
from jaxfourier._core.randomness import Key
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import EXACT


def parity(n: int, subset: Iterable[int] | jax.Array | None = None) -> Formula:
    """χ_S, the product of the variables in S. Its one coefficient is c(S) = 1.

    Args:
        n: The number of variables.
        subset: The variables of S, by default all n; or a bool[n] mask, which may be traced.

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
    """The linear threshold function sign(weights · x + bias), with +1 at a tie.

    Args:
        weights: A weight for each variable. They may be traced.
        bias: A number, which may be traced.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.threshold([3.0, 1.0, 1.0])  # the first outvotes the rest
        >>> jf.exact_spectrum(f, f.n).to_dict()
        {(0,): 1.0}
    """
    weights = jnp.asarray(weights, jnp.float32)
    if weights.ndim != 1:
        raise ValueError(f"weights must be a vector, not of shape {weights.shape}")
    return Formula(Partial(_threshold, weights, jnp.asarray(bias, jnp.float32)), len(weights))


def majority(n: int) -> Formula:
    """The sign of the sum of n variables, with +1 at a tie.

    Args:
        n: The number of variables.

    Example:
        >>> import jaxfourier as jf
        >>> sorted(jf.exact_spectrum(jf.functions.majority(3), 3).to_dict().items())
        [((0,), 0.5), ((0, 1, 2), -0.5), ((1,), 0.5), ((2,), 0.5)]
    """
    return threshold(np.ones(checks.variables(n)))


def dnf(n: int, terms: Iterable[Mapping[int, int]]) -> Formula:
    """An OR of ANDs, which is -1 (True) where some term holds.

    Args:
        n: The number of variables.
        terms: The ANDs. The term {0: -1, 4: 1} holds where x_0 = -1 and x_4 = +1.

    Example:
        >>> import jaxfourier as jf
        >>> xor = jf.functions.dnf(2, [{0: -1, 1: 1}, {0: 1, 1: -1}])
        >>> jf.exact_spectrum(xor, 2).to_dict()
        {(0, 1): 1.0}
    """
    n, terms = checks.variables(n), list(terms)
    if not all(isinstance(term, Mapping) and set(term.values()) <= {-1, 1} for term in terms):
        raise ValueError("each term must map variables to +1 or -1, as in {0: -1, 4: 1}")
    negative = _masks([[i for i in term if term[i] == -1] for term in terms], n)
    literals = _masks(terms, n) - 2 * negative.astype(np.float32)
    return Formula(Partial(_dnf, jnp.asarray(literals)), n)


def tribes(width: int, count: int) -> Formula:
    """The OR of `count` ANDs, each on its own run of `width` variables.

    True is -1. Every variable has influence 2^(1 - width) (1 - 2^-width)^(count - 1).

    Args:
        width: The number of variables in each AND.
        count: The number of ANDs.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.tribes(width=2, count=2)
        >>> jf.exact_spectrum(f, f.n).influences().tolist()
        [0.375, 0.375, 0.375, 0.375]
    """
    width, count = checks.integer("width", width, 1), checks.integer("count", count, 1)
    return Formula(Partial(_tribes(width)), checks.variables(width * count))


def addressing(address_bits: int) -> Formula:
    """On k + 2^k variables: the first k, low bit first, say which of the rest to return.

    It has 4^k coefficients, each of ±2^-k.

    Args:
        address_bits: k, from 1 to 15.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.addressing(1)  # x_1 if x_0 is +1, and otherwise x_2
        >>> sorted(jf.exact_spectrum(f, f.n).to_dict().items())
        [((0, 1), 0.5), ((0, 2), -0.5), ((1,), 0.5), ((2,), 0.5)]
    """
    k = checks.integer("address_bits", address_bits, 1, 15)
    return Formula(Partial(_addressing), k + 2**k)


def inner_product(pairs: int) -> Formula:
    """The XOR of x_i AND x_{pairs+i}: a bent function, all of whose coefficients are ±2^-pairs.

    Args:
        pairs: Half the number of variables.

    Example:
        >>> import jaxfourier as jf
        >>> h = jf.exact_spectrum(jf.functions.inner_product(2), 4)
        >>> len(h), set(abs(h.values).tolist())
        (16, {0.25})
    """
    return Formula(Partial(_inner_product), checks.variables(2 * checks.integer("pairs", pairs, 1)))


def noisy(f: Function, rate: ArrayLike, *, key: Key) -> Formula:
    """f with its sign flipped on a pseudorandom share `rate` of the points.

    The noise is a pure function of the point, so a repeated query gets the same answer. It scales
    every coefficient by about 1 - 2·rate. For noise that is new in each query, use `from_random`.

    Args:
        f: A JAX function of one point.
        rate: The share of points to flip, from 0 to 1. It may be traced.
        key: An int seed or a JAX key, which picks the points.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.noisy(jf.functions.parity(14, (2, 5)), 0.1, key=0)
        >>> round(jf.exact_spectrum(f, 14)[2, 5], 1)
        0.8
    """
    if not isinstance(rate, jax.core.Tracer) and not 0 <= float(np.asarray(rate)) <= 1:
        raise ValueError(f"rate must be from 0 to 1, not {rate!r}")
    salt = jax.random.bits(randomness.traceable_key(key), (2,), jnp.uint32)
    function = Partial(_noisy, as_pytree(f), jnp.asarray(rate, jnp.float32), salt)
    n, names, outputs = (getattr(f, field, None) for field in ("n", "names", "output_names"))
    return Formula(function, n, names, outputs, needs_signs=True)


def _masks(subsets: Iterable[Any], n: int) -> np.ndarray:
    return bits.unpack_masks(bits.pack_subsets(subsets, n), n)


def _xor(flags: jax.Array) -> jax.Array:
    """-1 if an odd number of the flags are set, and otherwise +1."""
    return bits.signs(jnp.sum(flags, dtype=jnp.int32) & 1 == 1)


def _parity(mask: jax.Array, x: jax.Array) -> jax.Array:
    return _xor(mask & (x < 0))


def _threshold(weights: jax.Array, bias: jax.Array, x: jax.Array) -> jax.Array:
    return bits.signs(jnp.dot(weights, x, precision=EXACT) + bias < 0)


def _dnf(literals: jax.Array, x: jax.Array) -> jax.Array:
    """`literals` is float32[terms, n]: the sign that a term requires of a variable, or 0."""
    agreement = jnp.dot(literals, x, precision=EXACT)
    return bits.signs((agreement == jnp.abs(literals).sum(axis=1)).any())


@functools.cache  # one function for each width, so that equal targets share a compilation
def _tribes(width: int) -> Function:
    return lambda x: x.reshape(-1, width).max(axis=1).min()


def _addressing(x: jax.Array) -> jax.Array:
    k = len(x).bit_length() - 1
    return jnp.take(x, k + bits.pack(x[:k] < 0)[0], mode="clip")  # always in range


def _inner_product(x: jax.Array) -> jax.Array:
    return _xor((x.reshape(2, -1) < 0).all(axis=0))


def _noisy(f: Function, rate: jax.Array, salt: jax.Array, x: jax.Array) -> jax.Array:
    """f(x), negated if a salted hash of x, read as a number in [0, 1), is under `rate`."""
    words = packed.words_of(x)
    word_salts = _mix(salt[0] + jnp.arange(len(words), dtype=jnp.uint32))
    draw = _mix(jnp.sum(_mix(words ^ word_salts), dtype=jnp.uint32) ^ salt[1])
    value = jnp.asarray(f(x))
    value = bits.signs(value) if value.dtype == bool else value.astype(jnp.float32)
    return jnp.where((draw >> 8).astype(jnp.float32) < rate * 2**24, -value, value)


def _mix(word: jax.Array) -> jax.Array:
    """The finaliser of MurmurHash3."""
    word = (word ^ word >> 16) * np.uint32(0x85EBCA6B)
    word = (word ^ word >> 13) * np.uint32(0xC2B2AE35)
    return word ^ word >> 16
