"""Adapters that turn other kinds of function into targets."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters import batched, packed
from jaxfourier._adapters.targets import (
    Formula,
    Function,
    as_pytree,
    is_random,
    reads_signs,
    require_callable,
)
from jaxfourier._core import checks, frames
from jaxfourier._core.digits import as_binary
from jaxfourier._core.half import widened
from jaxfourier._core.product import Product
from jaxfourier._core.storage import Names, PathLike
from jaxfourier._host.cache import Cache
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels import bits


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
    unchanged. It must give the same value whenever it is asked the same point. An audit asks some
    points again to check that, about 170/θ for a search, and no other is asked twice in one call.

    Args:
        fn: The function. It returns shape (m,), or (m, outputs).
        batch_size: The most rows in one call of `fn`.
        names: A name for each variable.
        output_names: A name for each output, if `fn` returns shape (m, outputs). A data frame's
            columns serve too.
        random: Whether `fn` draws noise of its own, afresh for each row. Results then describe its
            mean. It is asked in small batches, and an eighth of the queries, or at least 1024,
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
        _names(names),
        output_names=_names(output_names),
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
        Partial(_with_key, as_pytree(require_callable(fn))), fn, names, output_names, True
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
    return _reading(_as_bits, fn, names, output_names)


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
    return _reading(packed.words_of, fn, names, output_names)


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


def from_table(
    table: ArrayLike | str,
    *,
    space: Product | None = None,
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Function:
    """Wrap a truth table of 2^n values, in which variable i is bit i of the row number.

    A table of shape (2^n, outputs), or a data frame, has an output for each column.

    Args:
        table: Real numbers, which are kept as float32, or bools, of which True is -1. Or text,
            with the last row first and 1 for True: binary digits, or `0x` and hexadecimal ones.
        space: With one, the table has an axis for each variable, along which go its values, and
            may have a last axis of outputs. Those of a bit go +1, -1.
        names: A name for each variable.
        output_names: A name for each column; by default, those of a data frame.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_table([False, False, True, True]), 2).to_dict()
        {(1,): 1.0}
        >>> jf.exact_spectrum(jf.from_table("0xe8"), 3)[0, 1, 2]  # majority, or "11101000"
        -0.5
    """
    if isinstance(table, str):
        table = _from_digits(table)
        if space is None and len(table) & (len(table) - 1):
            raise ValueError(f"this text spells {len(table):,} rows; a truth table has 2^n rows")
        if isinstance(space, Product) and len(table) == math.prod(space.shape):
            table = table.reshape(space.shape, order="F")
    values = widened(frames.as_numbers(table, true=-1))
    if space is not None:
        values = _as_rows(values, space)
    elif values.ndim not in (1, 2) or not values.size or len(values) & (len(values) - 1):
        raise ValueError(
            f"a truth table has 2^n rows, each a value or a vector, and not shape {values.shape}; "
            "for an axis for each variable, pass space="
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"a truth table holds real numbers or bools, not {values.dtype}")
    if not np.isfinite(values).all():
        raise ValueError(
            f"row {np.argwhere(~np.isfinite(values))[0, 0]} of the table is not finite; fill it in"
        )
    stored = values.astype(bool if values.dtype == bool else np.float32)
    blur, spread = np.abs(stored - values.astype(float)).max(axis=0), values.std(axis=0)
    if ((blur > 1e-3 * spread) & (spread > 0)).any():
        raise ValueError("float32 would blur this table's values; subtract their mean, or rescale")
    if space is not None and not space.is_signs:
        function = Partial(_look_up_positions, jnp.asarray(stored), np.int32(space.shape))
    else:
        function = Partial(_look_up, jnp.asarray(stored))
    if space is not None:
        return Formula(function, space.n, _names(names), _names(output_names), space=space)
    outputs = _names(getattr(table, "columns", None) if output_names is None else output_names)
    return Formula(function, bits.log2(len(values)), _names(names), outputs)


def _from_digits(text: str) -> np.ndarray:
    """The bools that the text spells, from row 0."""
    if (digits := as_binary(text)) is None:
        raise ValueError(
            f"cannot read {text[:40]!r} as a truth table; write binary digits, as in '11101000', "
            "or 0x and hexadecimal ones, as in '0xe8'"
        )
    return np.frombuffer(digits.encode(), np.uint8)[::-1] == ord("1")


def _as_rows(values: np.ndarray, space: Product) -> np.ndarray:
    """With variable 0 running fastest."""
    if not isinstance(space, Product):
        raise ValueError(f"space is a Product, such as Product.of(['ACGT'] * 3), not {space!r}")
    if values.shape[: space.n] != space.shape or values.ndim > space.n + 1 or not values.size:
        raise ValueError(
            f"the table of this space has shape {space.shape}, and then any axis of outputs, and "
            f"not {values.shape}; give each variable an axis, in their order"
        )
    return values.reshape(-1, *values.shape[space.n :], order="F")


def _wrapped(
    function: Partial,
    inner: Function,
    names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    random: bool = False,
) -> Formula:
    """A target made by another adapter keeps its names."""
    kept = inner if isinstance(inner, Formula) else Formula(function, None)
    outputs = _names(output_names) or kept.output_names
    return Formula(function, kept.n, _names(names) or kept.names, outputs, random)


def _with_key(fn: Function, x: jax.Array, key: jax.Array) -> jax.Array:
    return fn(x, key)


def _reading(
    encode: Function, fn: Function, names: Sequence[str] | None, output_names: Sequence[str] | None
) -> Formula:
    """The target that gives `fn` its point in another form."""
    _refuse_finished(fn)
    # A Formula would cast that form to float32.
    inner = fn.function if isinstance(fn, Formula) else as_pytree(require_callable(fn))
    function = Partial(_encoded, Partial(encode), inner)
    wrapped = _wrapped(function, fn, names, output_names, is_random(fn))
    return dataclasses.replace(wrapped, needs_signs=True)


def _on_host(
    fn: HostTarget, names: Sequence[str] | None, output_names: Sequence[str] | None, encoding: str
) -> HostTarget:
    _refuse_finished(fn)
    outputs = _names(output_names) or fn.output_names
    return dataclasses.replace(
        fn, names=_names(names) or fn.names, output_names=outputs, encoding=encoding
    )


def _refuse_finished(fn: Function) -> None:
    """Bits and words are never negative, so a function of signs would see one point."""
    if reads_signs(fn):
        raise ValueError(
            "this target reads points of ±1 already; pass it as it is, and apply from_bits or "
            "from_words once, to the function that reads bits or words"
        )


def _encoded(encode: Function, fn: Function, x: jax.Array, *key: jax.Array) -> jax.Array:
    return fn(encode(x), *key)


def _as_bits(x: jax.Array) -> jax.Array:
    return (x < 0).astype(np.int32)


def _look_up(table: jax.Array, x: jax.Array) -> jax.Array:
    return table[packed.words_of(x)[0]]


def _look_up_positions(table: jax.Array, sizes: jax.Array, x: jax.Array) -> jax.Array:
    return table[(x * (jnp.cumprod(sizes) // sizes)).sum()]


def _names(names: Sequence[str] | None) -> Names:
    if isinstance(names, str):
        raise ValueError(f"names come in a list, such as [{names!r}, ...], not in one string")
    return None if names is None else tuple(map(str, names))
