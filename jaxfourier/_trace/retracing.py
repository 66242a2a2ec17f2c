"""Tracing f several times over, to show that one trace is what the user's own f(x) computes.

JAX keeps the trace of a `jit`, a `checkpoint` or a loop's body for as long as that function lives,
with the weights that it read then. A context that holds no such trace gets them anew. Whether f has
such a function shows in its Python calls: a second trace in one context makes fewer.
"""

import collections
import contextlib
import dataclasses
import functools
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import BuiltinMethodType, CodeType, FrameType, MethodType
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxfourier._core import checks
from jaxfourier._core.randomness import Stream
from jaxfourier._trace import jaxprs, structure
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
_LIBRARIES = {"jax", "jaxlib", "jaxfourier", "numpy", "ml_dtypes", "opt_einsum"}
_LIBRARIES |= sys.stdlib_module_names
_MOST_TRACES = 256  # of an f that draws, since a coin may fall the same way many times
_POINTS = 16  # at which the user's own call is tried

_GENERATORS = np.random.Generator, np.random.RandomState, random.Random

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

    with _Calls() as first:
        jaxpr = traced_in(context)
    draws = first.draws()
    with _Calls() as second:
        again = traced_in(context)
    has_kept = bool(first.counts - second.counts)
    if has_kept:
        with _as_the_user(), _Calls() as own:
            theirs = trace()
        if not _is_same(jaxpr, theirs):
            raise ValueError(STALE if _is_same(jaxpr, traced_in(object())) else _UNSTEADY)
    for _ in range(_MOST_TRACES):
        if not _is_same(jaxpr, again):
            raise ValueError(_UNSTEADY)
        if draws == (draws := first.draws()):
            break
        again = traced_in(object() if has_kept else context)
    if has_kept:
        _check_calls(theirs, f, inputs, has_run=bool(first.counts - own.counts))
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
    held = jaxprs.arrays(theirs)[len(theirs.consts) :]
    mutable = [array for array in held if not isinstance(array, jax.Array | jax.Ref)]
    if any(equation.primitive.name == "while" for equation in theirs.eqns):
        _compare_values(theirs, f, inputs)  # in a plain call its end is known, so its trace differs
    elif mutable and has_run:
        # A trace sees a NumPy array change in place, but a jit that has run keeps the old values.
        key = structure.outline(theirs), *((id(a), structure.digest(a)) for a in mutable)
        _compared.get(key, lambda: _compare_values(theirs, f, inputs))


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
    noise = [np.zeros(each.shape, each.dtype) for each in inputs[1:]]

    def values(g: Callable[..., object]) -> np.ndarray:
        with jax.core.eval_context():
            return np.array([g(jax.device_put(x), *noise) for x in points], float)

    with _as_the_user():
        own = values(f)
    with in_context(object()):
        fresh = values(jax.jit(lambda *point: f(*point)))
    # Two programs may round apart, and a threshold may then turn at a point or two.
    is_close = np.isclose(own, fresh, 0, np.abs(fresh).max() / 64, equal_nan=True)
    if (~is_close).reshape(_POINTS, -1).any(axis=1).sum() > 2:
        raise ValueError(STALE)
    return True


class _Calls(contextlib.AbstractContextManager["_Calls"]):
    """Counts the calls of the user's Python, and notes the generators that it can reach."""

    def __init__(self) -> None:
        self.counts = collections.Counter[CodeType]()
        self._generators: dict[int, object] = {}

    def __enter__(self) -> "_Calls":
        self._debugger = sys.gettrace()
        sys.settrace(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._debugger)

    def draws(self) -> bytes:
        """The generators' states, which any draw changes."""
        return pickle.dumps(list(self._generators.values()))

    def _note(self, frame: FrameType, event: str, _: object) -> None:
        if _is_library(frame.f_globals.get("__name__")):
            return
        if frame.f_back and frame.f_back.f_code.co_filename.endswith("monitoring.py"):
            return  # a listener of jax.monitoring, which hears more of a first trace
        code = frame.f_code
        self.counts[code] += 1
        if self.counts[code] == 1:
            self._generators |= {id(generator): generator for generator in _generators(frame)}


@functools.cache
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES or str(module).startswith("namedtuple_")


def _generators(frame: FrameType) -> Iterator[object]:
    """Those that a call's code names, as a variable, an attribute of one, or a bound method."""
    names = frame.f_code.co_names
    values: list[Any] = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    for _ in range(2):  # as deep as np.random.uniform
        for owner in {id(value): value for value in values}.values():
            with contextlib.suppress(AttributeError, TypeError):
                values += map(object.__getattribute__(owner, "__dict__").get, names)
    values += [value.__self__ for value in values if type(value) in (MethodType, BuiltinMethodType)]
    return (value for value in values if type(value) in _GENERATORS)
