"""The `from_*` adapters that wrap a function: host, random, batched, or of bits or words."""

import dataclasses
import operator
from collections.abc import Sequence

import jax
import numpy as np
from jax.tree_util import Partial

from jaxfourier._adapters import batched, packed
from jaxfourier._adapters.targets import (
    Formula,
    Function,
    as_names,
    as_pytree,
    is_random,
    reads_signs,
    require_callable,
)
from jaxfourier._core import checks
from jaxfourier._core.storage import PathLike
from jaxfourier._host.cache import Cache
from jaxfourier._host.target import HostTarget


def from_numpy(
    fn: Function,
    *,
    batch_size: int = 4096,
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    random: bool = False,
    cache: PathLike | None = None,
) -> HostTarget:
    """Wrap a host function from float32[m, n] of ±1 to m values, such as a PyTorch model.

    `fn` gets at most `batch_size` rows at a time, and never padding. Its exceptions arrive
    unchanged. It must give the same value whenever it gets the same point. To check that, an audit
    queries some points again, about 170/θ for a search. No other point is queried twice in one
    call, unless `random` is set or the answers outgrow 256 MB.

    Args:
        fn: The function. It returns shape (m,), or (m, outputs).
        batch_size: The most rows in one call of `fn`.
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns shape (m, outputs). A data frame's
            columns serve too.
        random: Whether `fn` draws noise of its own, afresh for each row. Results then describe its
            mean. It is called on small batches, and an eighth of the queries, or at least 1024,
            check that their rows share no draw.
        cache: An SQLite file that keeps every answer, for later calls and other processes. They
            count in `queries`, so the result is the same with the file as without it. A file that
            `fn` no longer matches is refused. The audit always goes to `fn` itself.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_numpy(lambda x: x[:, 0] * x[:, 2], names=["a", "b", "c"])
        >>> jf.exact_spectrum(f, 3)
        Spectrum of 1 term on 3 variables
         coefficient  subset
                  +1  {a, c}
    """
    return HostTarget(
        require_callable(fn),
        checks.integer("batch_size", batch_size, 1),
        as_names(names),
        output_names=as_names(output_names),
        random=bool(random),
        cache=None if cache is None else Cache(cache),
    )


def from_random(
    fn: Function, *, names: Sequence[str] | None = None, output_names: Sequence[str] | None = None
) -> Function:
    """Wrap a JAX function `fn(x, key)` of one point, such as a noisy oracle or a net with dropout.

    Every query gets a key of its own, fixed by the run's. Results describe the mean E[f] over the
    keys, with the usual guarantee, and `bound` is on the answers themselves.

    Args:
        fn: A function of a point, float32[n] of ±1, and a JAX key.
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns a vector.

    Example:
        >>> import jax, jaxfourier as jf
        >>> f = jf.from_random(lambda x, key: (x[3] < 0) ^ jax.random.bernoulli(key, 0.3))
        >>> found = jf.heavy_coefficients(f, 50, 0.1, key=0)
        >>> list(found.spectrum), round(found.spectrum[(3,)], 1)
        ([(3,)], 0.4)
    """
    if isinstance(fn, HostTarget):
        raise ValueError(
            "this takes a JAX function; for a host one, use from_numpy(f, random=True)"
        )
    if isinstance(fn, Formula) and not fn.random:
        raise ValueError(
            "this target takes no key; apply from_random to a function f(x, key), and any "
            "from_bits or from_words after that"
        )
    return _wrapped(
        Partial(operator.call, as_pytree(require_callable(fn))), fn, names, output_names, True
    )


def from_bits(
    fn: Function, *, names: Sequence[str] | None = None, output_names: Sequence[str] | None = None
) -> Function:
    """Wrap a function that reads int32 bits: +1 becomes 0, and -1 becomes 1.

    `fn` is a JAX function of one point, or a target from `from_numpy` or `from_random`. Its output
    is not converted: return a bool to have True counted as -1.

    Args:
        fn: A function of int32[n], or of int32[m, n] if it comes from `from_numpy`.
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns a vector.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_bits(lambda b: b[0] ^ b[1] == 1), 2).to_dict()
        {(0, 1): 1.0}
    """
    if isinstance(fn, HostTarget):
        return _on_host(fn, names, output_names, "bits")
    return _with_encoding(_as_bits, fn, names, output_names)


def from_words(
    fn: Function, *, names: Sequence[str] | None = None, output_names: Sequence[str] | None = None
) -> Function:
    """Wrap a function that reads a point as uint32[⌈n/32⌉], such as a cipher or a hash.

    Variable i is bit i % 32 of word i // 32, a 1 stands for -1, and the bits past n are 0. The
    library makes its points in this form and never unpacks them, so this is the fastest kind of
    target. The output is not converted: return a bool to have True counted as -1.

    Args:
        fn: A JAX function of one point, or a target from `from_random`. One from `from_numpy` or
            `from_batched` is given uint32[m, ⌈n/32⌉].
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns a vector.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_words(lambda w: (w[0] >> 3 ^ w[1]) & 1 == 1)
        >>> list(jf.heavy_coefficients(f, 64, 0.5, key=0).spectrum)
        [(3, 32)]
    """
    if isinstance(fn, HostTarget):
        return _on_host(fn, names, output_names, "words")
    return _with_encoding(packed.words_of, fn, names, output_names)


def from_batched(
    fn: Function, *, names: Sequence[str] | None = None, output_names: Sequence[str] | None = None
) -> Function:
    """Wrap a JAX function from float32[m, n] to m values or vectors.

    Its rows must not affect each other. Points are tried both alone and in a batch, to check that.

    Args:
        fn: The function, which is given rows of ±1.
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns a vector.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_batched(lambda x: x[:, 1] / 2), 2).to_dict()
        {(1,): 0.5}
    """
    if is_random(fn):
        raise ValueError(
            "a random target takes one point and its own key; write "
            "from_random(lambda x, key: f(x[None], key)[0])"
        )
    return _wrapped(
        Partial(batched.in_batch, as_pytree(require_callable(fn))), fn, names, output_names
    )


def _wrapped(
    function: Partial,
    inner: Function,
    names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    random: bool = False,
) -> Formula:
    """Make `function`, which wraps `inner`, a Formula. It inherits n and names from `inner`."""
    inherited = inner if isinstance(inner, Formula) else Formula(function, None)
    outputs = as_names(output_names) or inherited.output_names
    return Formula(function, inherited.n, as_names(names) or inherited.names, outputs, random)


def _with_encoding(
    encode: Function, fn: Function, names: Sequence[str] | None, output_names: Sequence[str] | None
) -> Formula:
    """Return the JAX target x -> fn(encode(x))."""
    _refuse_if_reads_signs(fn)
    # Take the function out of a Formula, whose own call would cast bits or words to float32.
    inner = fn.function if isinstance(fn, Formula) else as_pytree(require_callable(fn))
    function = Partial(_encoded, Partial(encode), inner)
    wrapped = _wrapped(function, fn, names, output_names, is_random(fn))
    return dataclasses.replace(wrapped, needs_signs=True)


def _on_host(
    fn: HostTarget, names: Sequence[str] | None, output_names: Sequence[str] | None, encoding: str
) -> HostTarget:
    """A copy of a host target whose function gets its points in this encoding."""
    _refuse_if_reads_signs(fn)
    outputs = as_names(output_names) or fn.output_names
    return dataclasses.replace(
        fn, names=as_names(names) or fn.names, output_names=outputs, encoding=encoding
    )


def _refuse_if_reads_signs(fn: Function) -> None:
    """Refuse to give bits or words to a target of ±1, which would read them all as +1."""
    if reads_signs(fn):
        raise ValueError(
            "this target reads points of ±1 already; pass it as it is, and apply from_bits or "
            "from_words once, to the function that reads bits or words"
        )


def _encoded(encode: Function, fn: Function, x: jax.Array, *key: jax.Array) -> jax.Array:
    return fn(encode(x), *key)


def _as_bits(x: jax.Array) -> jax.Array:
    return (x < 0).astype(np.int32)
