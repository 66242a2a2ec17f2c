"""Tracing f with its current weights, and refusing an f that is not a fixed function of x.

`jax.jit` remembers a function by identity and freezes what it closes over, so a retrained model
would get the old model's answer, with a certificate. Here f is traced anew in each call. Its arrays
become arguments, and a compiled program is shared by every function with the same structure.
"""

import contextlib
import weakref
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.tree_util import Partial

from jaxfourier._adapters import packed
from jaxfourier._adapters.targets import Formula, Function, as_pytree, is_random
from jaxfourier._core.randomness import key_from_words
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Array
from jaxfourier._trace import jaxprs, numpy_copies, retracing, training
from jaxfourier._trace.traced import Flattener, Traced

Inputs = tuple[jax.ShapeDtypeStruct, ...]


def trace(f: Function, n: int) -> Traced:
    """Trace f at one point of n bits. Raises unless its values are real and depend only on x."""
    x, words = jax.ShapeDtypeStruct((n,), jnp.float32), (bits.word_count(n),)
    rest = [words, (2,)] if is_random(f) else [words]
    return trace_with_inputs(f, (x, *(jax.ShapeDtypeStruct(shape, jnp.uint32) for shape in rest)))


def trace_with_inputs(f: Callable[..., object], inputs: Inputs) -> Traced:
    """As `trace`, for inputs of any shape, such as a batch. They are the arguments of `answer`."""
    leaves, tree = jax.tree.flatten(f)
    held = {i: leaf for i, leaf in enumerate(leaves) if is_array(leaf)}
    n, changed = f.variables if isinstance(f, Formula) else None, list[int]()
    n = inputs[0].shape[-1] if n is None else n

    def call(inputs: tuple[jax.Array, ...], arrays: dict[int, jax.Array]) -> list[object]:
        """f's value, then the leaves that f replaced, whose indices are noted in `changed`."""
        model = jax.tree.unflatten(tree, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])
        before = training.state(model)
        value = _checked_value(answer(model, *inputs), n)
        updates = training.updates(before, model)
        changed[:] = updates
        return [value, *updates.values()]

    with _errors_with_remedies(n):
        # JAX caches a trace for as long as its function lives, so each trace gets a new lambda.
        jaxpr, context, has_cached = retracing.fresh_trace(
            lambda: jax.make_jaxpr(lambda *arguments: call(*arguments))(inputs, held),
            Partial(_as_called, as_pytree(f)),
            inputs,
        )
    training.check(jaxpr, [len(inputs) + index for index in changed])
    # A constant that is not an array is a ref that f closes over.
    if any(not isinstance(var.aval, jax.core.ShapedArray) for var in jaxpr.jaxpr.constvars):
        return trace_with_inputs(_with_refs_read(jaxpr, held), inputs)
    # JAX's copy of a NumPy array may be out of date; see `numpy_copies`. If an inner function holds
    # that copy, the user's own f(x) uses it too. Renewing it would change f, so raise instead.
    inner = jaxprs.arrays(jaxpr)[len(jaxpr.consts) :]
    if has_cached:
        inner += _read_by_bodies(jaxpr)
    if not numpy_copies.are_current(inner):
        raise ValueError(retracing.STALE)
    flat, output = Flattener(len(inputs)), jaxprs.shaped(jaxpr.jaxpr.outvars[0])
    lifted = map(flat.lift, held.values(), jaxpr.jaxpr.invars[len(inputs) :])
    result = flat.inline(jaxpr, [*range(len(inputs)), *lifted])[0]
    # The other copies can be renewed, but that is slow. Only a copy that an older trace holds can
    # be out of date, so drop this jaxpr, and renew just the copies that are still alive.
    weak_copies = {
        i: weakref.ref(c) for i, c in enumerate(jaxpr.consts, len(held)) if numpy_copies.is_copy(c)
    }
    del jaxpr
    if older := {i: copy for i, ref in weak_copies.items() if (copy := ref()) is not None}:
        for i, array in zip(older, numpy_copies.renewed(list(older.values())), strict=True):
            flat.arrays[i] = array
    steps, arrays = tuple(flat.steps), tuple(flat.arrays)
    return Traced(steps, result, arrays, inputs, output.dtype, output.size, context, n)


def _as_called(f: Function, *inputs: jax.Array) -> object:
    """Call f as a user would, outside any trace."""
    return answer(with_jax_leaves(f), *inputs)  # a copy, in case f changes its own leaves


def _read_by_bodies(closed: core.ClosedJaxpr) -> list[Array]:
    """The constants that a trace passes to a checkpoint, a branch or a loop.

    JAX moves the arrays that those close over to the outer jaxpr, whereas a jit holds its own.
    """
    calls = (e for e in closed.jaxpr.eqns if any(jaxprs.bodies(e)) and e.primitive.name != "jit")
    read = {id(atom) for equation in calls for atom in equation.invars}
    return [c for c, v in zip(closed.consts, closed.jaxpr.constvars, strict=True) if id(v) in read]


def _checked_value(value: object, n: int) -> jax.Array:
    """f's value as an array. Raises unless it is a real scalar or vector."""
    arrays = jax.tree.map(jnp.asarray, value)
    is_vector = isinstance(arrays, jax.Array) and arrays.ndim <= 1 and arrays.size
    if not is_vector or jnp.issubdtype(arrays.dtype, jnp.complexfloating):
        shapes = jax.tree.map(lambda a: f"{a.dtype}{list(a.shape)}", arrays)
        raise ValueError(
            f"f must map one point of {n} variables to a real scalar or a vector of them, but it "
            f"returns {shapes}; join the outputs with jnp.stack, or flatten them with ravel"
        )
    return arrays


@contextlib.contextmanager
def _errors_with_remedies(n: int) -> Iterator[None]:
    """Give the likely remedy for an error that f raises while it is traced."""
    try:
        yield
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"JAX cannot trace f ({type(error).__name__}); write it with jax.numpy, with "
            "jnp.where in place of `if`, or wrap a host function in jaxfourier.from_numpy"
        ) from error
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"f fails on a traced point of {n} variables ({error}); check n, or wrap a function of "
            "integers in jaxfourier.from_bits or from_words, a host function in from_numpy, or "
            "f(x, key), and only that, in from_random"
        ) from error
    except OverflowError as error:
        raise ValueError(
            f"f uses an integer that JAX cannot hold ({error}); write a mask of 2^31 or more as "
            "jnp.uint32(0x80000000)"
        ) from error
    except Exception as error:
        if training.is_likely_cause(error):
            raise ValueError(f"f fails ({error}). {training.REMEDY}") from error
        raise


def answer(f: Callable[..., object], x: jax.Array, words: jax.Array, *noise: jax.Array) -> object:
    """Call f on one point, given as its signs x and its packed words.

    A random f also gets a key, made from the two words in `noise`. A single output is returned as a
    scalar.
    """
    with packed.current_point(x, words):
        value = f(x, *map(key_from_words, noise))
    return jnp.asarray(value).reshape(()) if getattr(value, "shape", None) == (1,) else value


def _with_refs_read(jaxpr: core.ClosedJaxpr, held: dict[int, Array]) -> Callable[..., object]:
    """f with each ref that it closes over replaced by a private copy of its current value."""
    if any(type(effect).__name__ in ("WriteEffect", "AccumEffect") for effect in jaxpr.effects):
        raise ValueError(
            "f writes to a ref that it closes over, so it is not a function of x alone; "
            "put the model in evaluation mode, or make the ref inside f"
        )
    is_ref = [not isinstance(var.aval, jax.core.ShapedArray) for var in jaxpr.jaxpr.constvars]
    values = [c[...] if ref else c for c, ref in zip(jaxpr.consts, is_ref, strict=True)]

    def call(x: jax.Array, *key: jax.Array) -> object:
        fresh = [jax.new_ref(v) if ref else v for v, ref in zip(values, is_ref, strict=True)]
        run = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr.jaxpr, fresh))
        return run(x, packed.words_of(x), *map(jax.random.key_data, key), *held.values())[0]

    return call


def with_jax_leaves(f: Function) -> Function:
    """f with JAX arrays for leaves, since a traced point cannot index a NumPy one."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf) if is_array(leaf) else leaf, f)


def is_array(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype == bool or jnp.issubdtype(leaf.dtype, jnp.number)
    return isinstance(leaf, jax.Array)
