"""Tracing f as it is now, and refusing one that is no fixed function of x.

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
from jaxfourier._trace import copies, jaxprs, retracing, training
from jaxfourier._trace.traced import Flattened, Traced

Inputs = tuple[jax.ShapeDtypeStruct, ...]


def trace(f: Function, n: int) -> Traced:
    """Trace f at one point, and refuse it unless it gives real numbers that follow from x."""
    x, words = jax.ShapeDtypeStruct((n,), jnp.float32), (bits.word_count(n),)
    rest = [words, (2,)] if is_random(f) else [words]
    return of_inputs(f, (x, *(jax.ShapeDtypeStruct(shape, jnp.uint32) for shape in rest)))


def of_inputs(f: Callable[..., object], inputs: Inputs) -> Traced:
    """As `trace`, for any shape of points. The inputs are those of `answer`."""
    leaves, tree = jax.tree.flatten(f)
    held = {i: leaf for i, leaf in enumerate(leaves) if is_array(leaf)}
    n, changed = f.variables if isinstance(f, Formula) else None, list[int]()
    n = inputs[0].shape[-1] if n is None else n

    def call(inputs: tuple[jax.Array, ...], arrays: dict[int, jax.Array]) -> list[object]:
        model = jax.tree.unflatten(tree, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])
        before = training.state(model)
        value = _real(answer(model, *inputs), n)
        updates = training.updates(before, model)
        changed[:] = updates
        return [value, *updates.values()]

    with _explaining(n):
        # JAX caches a trace for as long as its function lives, so each gets a new one.
        jaxpr, context, has_kept = retracing.current(
            lambda: jax.make_jaxpr(lambda *arguments: call(*arguments))(inputs, held),
            Partial(_as_called, as_pytree(f)),
            inputs,
        )
    training.check(jaxpr, [len(inputs) + place for place in changed])
    if any(not isinstance(var.aval, jax.core.ShapedArray) for var in jaxpr.jaxpr.constvars):
        return of_inputs(_with_refs_read(jaxpr, held), inputs)
    # The user's own call would read these copies too, so they cannot just be renewed.
    inner = jaxprs.arrays(jaxpr)[len(jaxpr.consts) :]
    if not copies.are_current(inner + _read_by_bodies(jaxpr) * has_kept):
        raise ValueError(retracing.STALE)
    flat, output = Flattened(len(inputs)), jaxprs.shaped(jaxpr.jaxpr.outvars[0])
    lifted = map(flat.lift, held.values(), jaxpr.jaxpr.invars[len(inputs) :])
    result = flat.inline(jaxpr, [*range(len(inputs)), *lifted])[0]
    # A copy that outlives this trace is held by an older one, and may be out of date.
    places = {i: weakref.ref(c) for i, c in enumerate(jaxpr.consts, len(held)) if copies.is_copy(c)}
    del jaxpr
    if older := {i: copy for i, ref in places.items() if (copy := ref()) is not None}:
        for i, array in zip(older, copies.renewed(list(older.values())), strict=True):
            flat.arrays[i] = array
    steps, arrays = tuple(flat.steps), tuple(flat.arrays)
    return Traced(steps, result, arrays, inputs, output.dtype, output.size, context, n)


def _as_called(f: Function, *inputs: jax.Array) -> object:
    return answer(with_jax_leaves(f), *inputs)  # a copy, in case f changes its own leaves


def _read_by_bodies(closed: core.ClosedJaxpr) -> list[Array]:
    """JAX hoists the arrays that a checkpoint, a branch or a loop closes over, but not a jit's."""
    calls = (e for e in closed.jaxpr.eqns if any(jaxprs.bodies(e)) and e.primitive.name != "jit")
    read = {id(atom) for equation in calls for atom in equation.invars}
    return [c for c, v in zip(closed.consts, closed.jaxpr.constvars, strict=True) if id(v) in read]


def _real(value: object, n: int) -> jax.Array:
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
def _explaining(n: int) -> Iterator[None]:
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
        if training.explains(error):
            raise ValueError(f"f fails ({error}). {training.REMEDY}") from error
        raise


def answer(f: Callable[..., object], x: jax.Array, words: jax.Array, *noise: jax.Array) -> object:
    """f as the library calls it, at the two `forms` of a point and with the two words of any key.

    One output comes as a scalar.
    """
    with packed.current_point(x, words):
        value = f(x, *map(key_from_words, noise))
    return jnp.asarray(value).reshape(()) if getattr(value, "shape", None) == (1,) else value


def _with_refs_read(jaxpr: core.ClosedJaxpr, held: dict[int, Array]) -> Callable[..., object]:
    """f with each ref that it closes over replaced by a private one, made from the value now."""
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
