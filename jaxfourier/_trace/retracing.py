"""Tracing f several times over, to show that one trace is what the user's own f(x) computes.

JAX keeps the trace of a `jit`, a `checkpoint` or a loop's body for as long as that function lives,
with the weights that it read then. A context that holds no such trace gets them anew. Whether f has
such a function shows in its Python calls: a second trace in one context makes fewer.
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
from jaxfourier._trace.calls import Calls
from jaxfourier._trace.recent import Recent
from jaxfourier._trace.traced import full_precision

STALE = (
    "f is stale: JAX has kept an older trace of a jit, a checkpoint or a loop's body inside it, so "
    "f(x) does not use the weights as they are now. Pass the weights to that function as "
    "arguments, or call jax.clear_caches() after changing them"
)
_UNSTEADY = (
    "f is another function each time that it is traced, as if it drew noise from NumPy or Python, "
    "and JAX would keep one draw. Draw from the key of from_random(f), or wrap a host function in "
    "from_numpy(f, random=True). If the draw is a part of the model, make it once, outside f"
)
_MOST_TRACES = 256  # of an f that draws, since a coin may fall the same way many times
_MOST_LEFTOVERS = 2**30  # bytes, of arrays that only earlier traces use
_POINTS = 16  # at which the user's own call is tried

Trace = Callable[[], core.ClosedJaxpr]


@dataclasses.dataclass
class _Context:
    """A part of the key in JAX's caches. Two are one key only while both are the user's."""

    is_the_users: bool

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Context) and self.is_the_users and other.is_the_users

    def __hash__(self) -> int:
        return 0


in_context = jax.make_user_context(_Context(is_the_users=True))
_unused_contexts: list[Hashable] = []  # reusing one spares the tracing of jax.numpy itself
_traced: weakref.WeakValueDictionary[int, jax.Array | np.ndarray] = weakref.WeakValueDictionary()
_compared: Recent[bool] = Recent(64)


def current(
    trace: Trace, f: Callable[..., object], inputs: Sequence[jax.ShapeDtypeStruct]
) -> tuple[core.ClosedJaxpr, Hashable, bool]:
    """A fresh trace, its context, and whether JAX keeps the trace of a function inside f."""
    try:
        context = _unused_contexts.pop()
    except IndexError:
        context = object()

    def traced_in(context: Hashable) -> core.ClosedJaxpr:
        with full_precision(), in_context(context):
            return trace()

    with Calls() as first:
        jaxpr = traced_in(context)
    draws = first.draws()
    with Calls() as second:
        again = traced_in(context)
    has_kept = bool(first.counts - second.counts)
    if has_kept:
        own = Calls()  # watching doubles the time of a trace, so it is done only where needed
        with _as_the_user(), own if _mutable(jaxpr) else contextlib.nullcontext():
            theirs = trace()
        if not _is_same(jaxpr, theirs):
            if not _is_same(jaxpr, traced_in(object())):
                raise ValueError(_UNSTEADY)
            with in_context(object()):  # only the precision of products may have parted them
                if not _is_same(theirs, trace()):
                    raise ValueError(STALE)
    for _ in range(_MOST_TRACES):
        if not _is_same(jaxpr, again):
            raise ValueError(_UNSTEADY)
        if draws == (draws := first.draws()):
            break
        again = traced_in(object() if has_kept else context)
    if has_kept:
        _check_calls(theirs, f, inputs, has_run=bool(first.counts - own.counts))
        _limit_leftovers(jaxpr, theirs)
    else:
        _unused_contexts.append(context)
    return jaxpr, context, has_kept


def _check_calls(
    theirs: core.ClosedJaxpr,
    f: Callable[..., object],
    inputs: Sequence[jax.ShapeDtypeStruct],
    has_run: bool,
) -> None:
    """Two ways in which a plain call is stale, though the user's trace is not."""
    if any(map(_is_counting_loop, theirs.eqns)):
        _compare_values(theirs, f, inputs)  # in a plain call its end is known, so its trace differs
    elif has_run and (mutable := _mutable(theirs)):
        # A trace sees a NumPy array change in place, but a jit that has run keeps the old values.
        key = structure.outline(theirs), *((id(a), structure.digest(a)) for a in mutable)
        _compared.get(key, lambda: _compare_values(theirs, f, inputs))


def _mutable(jaxpr: core.ClosedJaxpr) -> list[Array]:
    """The NumPy arrays that the jits inside a trace hold."""
    held = jaxprs.arrays(jaxpr)[len(jaxpr.consts) :]
    return [array for array in held if not isinstance(array, jax.Array | jax.Ref)]


def _is_counting_loop(equation: core.JaxprEqn) -> bool:
    """Whether this is a `fori_loop` with a traced end: its test compares its first two entries."""
    if equation.primitive.name != "while":
        return False
    test = jaxprs.unclosed(equation.params["cond_jaxpr"])[0]
    return [list(each.invars) for each in test.eqns] == [list(test.invars[:2])]


def _limit_leftovers(*traces: core.ClosedJaxpr) -> None:
    """JAX holds on to each fresh trace with its arrays, and can drop them only all at once."""
    arrays = [a for each in traces for a in jaxprs.arrays(each)]
    in_use = {id(a): a for a in arrays if isinstance(a, jax.Array | np.ndarray)}
    if sum(a.nbytes for key, a in list(_traced.items()) if key not in in_use) > _MOST_LEFTOVERS:
        _traced.clear()
        jax.clear_caches()
    _traced.update(in_use)


@contextlib.contextmanager
def _as_the_user() -> Iterator[None]:
    """Read the user's traces but add none, which would go stale with the user's next change."""
    with in_context(visitor := _Context(is_the_users=True)):
        try:
            yield
        finally:
            visitor.is_the_users = False


def _is_same(first: core.ClosedJaxpr, second: core.ClosedJaxpr) -> bool:
    is_alike = structure.outline(first) == structure.outline(second)
    return is_alike and all(map(_is_same_array, jaxprs.arrays(first), jaxprs.arrays(second)))


def _is_same_array(first: object, second: object) -> bool:
    try:
        return first is second or structure.digest(first) == structure.digest(second)
    except structure.Opaque:
        return True


def _compare_values(
    jaxpr: core.ClosedJaxpr,
    f: Callable[..., object],
    inputs: Sequence[jax.ShapeDtypeStruct],
) -> bool:
    """Raise if a plain call of f differs from a new compilation. False if they cannot be run."""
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
    # The programs are the same, but a GPU adds in no fixed order, which may also turn a threshold.
    is_close = np.isclose(own, fresh, 0, 1e-5 * np.abs(fresh).max(), equal_nan=True)
    if (~is_close).reshape(_POINTS, -1).any(axis=1).sum() > 1:
        raise ValueError(STALE)
    return True
