"""Tracing f several times, to show that one trace is what the user's own f(x) computes.

Two things can break that. f may draw noise from NumPy or Python, so that each trace differs. Or f
may be *stale*: JAX caches the trace of an inner `jit`, `checkpoint` or loop body for as long as
that function lives, with the weights that it read the first time.

A *context* is a value that JAX adds to the keys of those caches. In a new context, every inner
function is traced again and sees the current weights. Comparing that trace with one made in the
user's context shows whether f is stale.
"""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence

import jax
import numpy as np
from jax.extend import core

from jaxfourier._adapters import packed
from jaxfourier._core import checks
from jaxfourier._core.randomness import Stream
from jaxfourier._kernels.blocks import Array
from jaxfourier._trace import jaxprs, structure
from jaxfourier._trace.lru import LruCache
from jaxfourier._trace.traced import full_precision
from jaxfourier._trace.watcher import Watcher

STALE = (
    "f is stale: JAX has kept an older trace of a jit, a checkpoint or a loop's body inside it, so "
    "f(x) does not use the weights as they are now. Pass the weights to that function as "
    "arguments, or call jax.clear_caches() after changing them"
)
_NOT_REPEATABLE = (
    "f is another function each time that it is traced, as if it drew noise from NumPy or Python, "
    "and JAX would keep one draw. Draw from the key of from_random(f), or wrap a host function in "
    "from_numpy(f, random=True). If the draw is a part of the model, make it once, outside f"
)
_MOST_TRACES = 256  # for an f that draws, since a random choice may repeat many times
_MOST_LEFTOVERS = 2**30  # bytes of arrays that only old traces hold, before caches are cleared
_POINTS = 16  # how many points `_compare_values` tries

Trace = Callable[[], core.ClosedJaxpr]


@dataclasses.dataclass
class _Context:
    """The user's context, or a stand-in for it. Two are equal while both have `is_the_users`."""

    is_the_users: bool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Context) and self.is_the_users and other.is_the_users

    def __hash__(self) -> int:
        return 0


in_context = jax.make_user_context(_Context(is_the_users=True))
# Contexts in which none of the user's functions is cached. Reusing one saves tracing the functions
# of jax.numpy again.
_unused_contexts: list[Hashable] = []
# The arrays that earlier traces hold, by id, for `_limit_leftovers`.
_traced_arrays = weakref.WeakValueDictionary[int, jax.Array | np.ndarray]()
_compared: LruCache[bool] = LruCache()  # the functions that `_compare_values` has already seen


def fresh_trace(
    trace: Trace, f: Callable[..., object], inputs: Sequence[jax.ShapeDtypeStruct]
) -> tuple[core.ClosedJaxpr, Hashable, bool]:
    """Trace f with its current weights, and raise if f is stale or differs between traces.

    `trace` makes one trace, and `f` is the same function, to be called on `inputs`' shapes. Returns
    the trace, its context, and whether JAX caches the trace of a function inside f.
    """
    try:
        context = _unused_contexts.pop()
    except IndexError:
        context = object()

    def traced_in(context: Hashable) -> core.ClosedJaxpr:
        with full_precision(), in_context(context):
            return trace()

    with Watcher() as first:
        jaxpr = traced_in(context)
    states = first.generator_states()
    with Watcher() as second:
        again = traced_in(context)
    # If the second trace made fewer Python calls, JAX had cached an inner function's trace.
    has_cached = bool(first.counts - second.counts)
    if has_cached:
        own = Watcher()  # used only where needed, since watching doubles the time of a trace
        with _as_the_user(), own if _mutable_arrays(jaxpr) else contextlib.nullcontext():
            users_trace = trace()
        if not _is_same(jaxpr, users_trace):
            if not _is_same(jaxpr, traced_in(object())):
                raise ValueError(_NOT_REPEATABLE)
            # The traces may differ just because ours has full precision. Compare without that.
            with in_context(object()):
                if not _is_same(users_trace, trace()):
                    raise ValueError(STALE)
    # Keep comparing new traces for as long as tracing moves one of f's random generators.
    for _ in range(_MOST_TRACES):
        if not _is_same(jaxpr, again):
            raise ValueError(_NOT_REPEATABLE)
        if states == (states := first.generator_states()):
            break
        again = traced_in(object() if has_cached else context)
    if has_cached:
        _check_plain_calls(users_trace, f, inputs, was_cached=bool(first.counts - own.counts))
        _limit_leftovers(jaxpr, users_trace)
    else:
        _unused_contexts.append(context)
    return jaxpr, context, has_cached


def _check_plain_calls(
    users_trace: core.ClosedJaxpr,
    f: Callable[..., object],
    inputs: Sequence[jax.ShapeDtypeStruct],
    was_cached: bool,
) -> None:
    """Raise if a plain call f(x) is stale, although a trace in the user's context is not.

    `was_cached` tells whether the user's context already held the trace of an inner function.
    """
    if any(map(_is_counting_loop, users_trace.eqns)):
        # In a plain call the loop's end may be concrete, and JAX then caches another trace.
        _compare_values(users_trace, f, inputs)
    elif was_cached and (mutable := _mutable_arrays(users_trace)):
        # A trace sees a NumPy array change in place, but a jit that has run keeps the old values.
        key = structure.outline(users_trace), *((id(a), structure.digest(a)) for a in mutable)
        _compared.get(key, lambda: _compare_values(users_trace, f, inputs))


def _mutable_arrays(jaxpr: core.ClosedJaxpr) -> list[Array]:
    """The NumPy arrays that the jits inside a trace hold, which the user can change in place."""
    held = jaxprs.arrays(jaxpr)[len(jaxpr.consts) :]
    return [array for array in held if not isinstance(array, jax.Array | jax.Ref)]


def _is_counting_loop(equation: core.JaxprEqn) -> bool:
    """Whether this is a `fori_loop` with a traced end: its test compares its first two inputs."""
    if equation.primitive.name != "while":
        return False
    test = jaxprs.unclosed(equation.params["cond_jaxpr"])[0]
    return [list(each.invars) for each in test.eqns] == [list(test.invars[:2])]


def _limit_leftovers(*traces: core.ClosedJaxpr) -> None:
    """Clear JAX's caches if old traces keep too many bytes of arrays alive.

    JAX caches the inner traces of every new context with their arrays, and cannot drop just one.
    """
    arrays = [a for each in traces for a in jaxprs.arrays(each)]
    in_use = {id(a): a for a in arrays if isinstance(a, jax.Array | np.ndarray)}
    if (
        sum(a.nbytes for key, a in list(_traced_arrays.items()) if key not in in_use)
        > _MOST_LEFTOVERS
    ):
        _traced_arrays.clear()
        jax.clear_caches()
    _traced_arrays.update(in_use)


@contextlib.contextmanager
def _as_the_user() -> Iterator[None]:
    """Use the traces that are cached in the user's context, but leave no new ones there.

    A new one would make the user's own calls stale after the next change of weights. So the block
    runs in a stand-in context, which stops being equal to the user's when the block ends.
    """
    with in_context(stand_in := _Context(is_the_users=True)):
        try:
            yield
        finally:
            stand_in.is_the_users = False


def _is_same(first: core.ClosedJaxpr, second: core.ClosedJaxpr) -> bool:
    """Whether two traces have the same equations and the same arrays."""
    is_alike = structure.outline(first) == structure.outline(second)
    return is_alike and all(map(_is_same_array, jaxprs.arrays(first), jaxprs.arrays(second)))


def _is_same_array(first: object, second: object) -> bool:
    try:
        return first is second or structure.digest(first) == structure.digest(second)
    except structure.Opaque:  # a tracer or a ref, whose contents cannot be compared
        return True


def _compare_values(
    jaxpr: core.ClosedJaxpr,
    f: Callable[..., object],
    inputs: Sequence[jax.ShapeDtypeStruct],
) -> bool:
    """Raise if plain calls of f give other values in the user's context than in a new one.

    Returns whether they could be compared, which a callback or a traced array rules out.
    """
    arrays, calls_host = jaxprs.arrays(jaxpr), map(jaxprs.is_callback, jaxprs.nested(jaxpr.eqns))
    if any(calls_host) or checks.holds_tracer(arrays, f):
        return False
    points = Stream.of(0).generator().choice(np.float32([-1, 1]), (_POINTS, *inputs[0].shape))
    noise = [np.zeros(each.shape, each.dtype) for each in inputs[2:]]

    def values() -> np.ndarray:
        with jax.core.eval_context():
            forms = (jax.device_put(packed.host_forms(x)) for x in points)
            return np.array([f(*point, *noise) for point in forms], float)

    with _as_the_user():
        own = values()
    with in_context(object()):
        fresh = values()
    # A GPU adds in no fixed order, so allow for rounding, and for one point at which rounding takes
    # f across a threshold.
    is_close = np.isclose(own, fresh, 0, 1e-5 * np.abs(fresh).max(), equal_nan=True)
    if (~is_close).reshape(_POINTS, -1).any(axis=1).sum() > 1:
        raise ValueError(STALE)
    return True
