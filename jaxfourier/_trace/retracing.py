"""Tracing f several times over, to show that one trace is what the user's own f(x) computes.

JAX keeps the trace of a `jit`, a `checkpoint` or a loop's body for as long as that function lives,
with the weights that it read then. A context that holds no such trace gets them anew. Whether f has
such a function shows in its Python calls: a second trace in one context makes fewer.
"""

import collections
import contextlib
import math
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from types import BuiltinMethodType, CodeType, FrameType, MethodType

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

in_context = jax.make_user_context()
_unused_contexts: list[Hashable] = []  # reusing one spares the tracing of jax.numpy itself
_matched: Recent[bool] = Recent(64)


class _Untraced(BaseException):
    """The user has never run one of f's inner functions, so JAX holds no trace of theirs."""


def current(
    trace: Trace, f: Callable[..., object], inputs: Sequence[jax.ShapeDtypeStruct]
) -> tuple[core.ClosedJaxpr, Hashable, bool]:
    """A fresh trace, its context, and whether JAX keeps the trace of a function inside f."""
    try:
        context = _unused_contexts.pop()
    except IndexError:
        context = object()
    with full_precision(), in_context(context):
        with _Calls() as first:
            jaxpr = trace()
        draws = first.draws()
        with _Calls() as second:
            _require_same(jaxpr, trace(), _UNSTEADY)
    kept = {code: second.counts[code] for code in first.counts - second.counts}
    for turn in range(_MOST_TRACES):
        if draws == (draws := first.draws()) and (turn or not kept):
            break
        with full_precision(), in_context(object() if kept else context):
            _require_same(jaxpr, trace(), _UNSTEADY)
    if not kept:
        _unused_contexts.append(context)
        return jaxpr, context, False
    # Both stop before JAX keeps a trace for the user, which would go stale with their next change.
    with contextlib.suppress(_Untraced):
        with _Calls(most=kept):
            theirs = trace()
        _require_same(jaxpr, theirs, STALE)
        if all(isinstance(a, jax.Array) for a in jaxprs.arrays(theirs)[len(theirs.consts) :]):
            return jaxpr, context, True
    with contextlib.suppress(_Untraced):
        _compare_values(jaxpr, f, inputs, kept)
    return jaxpr, context, True


def _require_same(first: core.ClosedJaxpr, second: core.ClosedJaxpr, otherwise: str) -> None:
    arrays = jaxprs.arrays(first), jaxprs.arrays(second)
    is_alike = structure.outline(first) == structure.outline(second)
    if not (is_alike and all(map(_is_same_array, *arrays))):
        raise ValueError(otherwise)


def _is_same_array(first: object, second: object) -> bool:
    try:
        return first is second or structure.digest(first) == structure.digest(second)
    except structure.Opaque:
        return True


def _compare_values(
    jaxpr: core.ClosedJaxpr,
    f: Callable[..., object],
    inputs: Sequence[jax.ShapeDtypeStruct],
    kept: dict[CodeType, int],
) -> None:
    """Call f as the user does, where its traces cannot tell.

    A call may use other traces than a jit would. And a trace sees a NumPy array change in place,
    while a jit that has run keeps the old values.
    """
    arrays, calls_host = jaxprs.arrays(jaxpr), map(jaxprs.is_callback, jaxprs.nested(jaxpr.eqns))
    if any(calls_host) or checks.holds_tracer(arrays, f):
        return
    points = Stream.of(0).generator().choice(np.float32([-1, 1]), (_POINTS, *inputs[0].shape))
    noise = [np.zeros(each.shape, each.dtype) for each in inputs[1:]]

    def as_it_stands(x: np.ndarray) -> object:
        with _Calls(most=kept):
            return f(jax.device_put(x), *noise)

    def compare() -> bool:
        with jax.core.eval_context():
            own, anew = (
                np.array(list(map(as_it_stands, points)), float),
                jax.jit(lambda x: f(x, *noise)),
            )
            with in_context(object()):
                fresh = np.array(list(map(anew, points)), float)
        # Two programs may round apart, and a threshold may then turn at a point or two.
        is_close = np.isclose(own, fresh, 0, np.abs(fresh).max() / 64, equal_nan=True)
        if (~is_close).reshape(_POINTS, -1).any(axis=1).sum() > 2:
            raise ValueError(STALE)
        return True

    contents = (
        id(a) if isinstance(a, jax.Array | jax.Ref) else structure.digest(a) for a in arrays
    )
    _matched.get((*kept, structure.outline(jaxpr), *contents), compare)


class _Calls(contextlib.AbstractContextManager["_Calls"]):
    """Counts the calls of the user's Python, and notes the generators of noise that it can reach.

    It raises `_Untraced` at a call past the count in `most`.
    """

    def __init__(self, most: dict[CodeType, int] | None = None) -> None:
        self.counts, self._most = collections.Counter[CodeType](), most or {}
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
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package in _LIBRARIES or package.startswith("namedtuple_"):
            return
        if frame.f_back and frame.f_back.f_code.co_filename.endswith("monitoring.py"):
            return  # a listener of jax.monitoring, which hears more of a first trace
        code = frame.f_code
        self.counts[code] += 1
        if self.counts[code] > self._most.get(code, math.inf):
            raise _Untraced
        if self.counts[code] == 1:
            self._generators |= {id(generator): generator for generator in _generators(frame)}


def _generators(frame: FrameType) -> Iterator[object]:
    """Those that a call's code names, as a variable, an attribute of one, or a bound method."""
    names = frame.f_code.co_names
    values = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    for _ in range(2):  # as deep as np.random.uniform
        for owner in {id(value): value for value in values}.values():
            with contextlib.suppress(AttributeError, TypeError):
                values += map(object.__getattribute__(owner, "__dict__").get, names)
    values += [value.__self__ for value in values if type(value) in (MethodType, BuiltinMethodType)]
    return (value for value in values if type(value) in _GENERATORS)
