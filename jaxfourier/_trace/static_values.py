"""What is known about a jaxpr's values before any query: constants and intervals.

`reads` uses these to check f's indices. A `Constant` does not depend on x, and is computed on the
host only if it is needed. An `Interval` bounds an index that x picks from a constant array.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._trace import jaxprs

_MOST_DEPTH = 100  # the longest chain of uncomputed constants, which are computed by recursion

# The primitives that most indices are made of, in NumPy. JAX would compile each to run it.
_IN_NUMPY: dict[str, Callable[..., np.ndarray]] = {
    "add": lambda a, b, **_: a + b,
    "sub": lambda a, b, **_: a - b,
    "mul": lambda a, b, **_: a * b,
    "lt": lambda a, b, **_: a < b,
    "select_n": lambda which, *cases: np.choose(which, cases),
    "convert_element_type": lambda a, new_dtype, **_: a.astype(new_dtype),
    "squeeze": lambda a, dimensions: a.squeeze(dimensions),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "broadcast_in_dim": lambda a, shape, broadcast_dimensions, **_: np.broadcast_to(
        np.expand_dims(a, [d for d in range(len(shape)) if d not in broadcast_dimensions]), shape
    ),
}


# Primitives whose result stays within the range of their first operand.
_KEEPING_RANGE = {"gather", "dynamic_slice", "slice", "reshape", "squeeze", "broadcast_in_dim"}
_KEEPING_RANGE |= {"convert_element_type"}
# Interval arithmetic, for the primitives with which JAX adds the length to a negative index.
_ON_RANGES: dict[str, Callable[..., tuple[int, int]]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "lt": lambda a, b: (a[1] < b[0], a[0] < b[1]),
    "select_n": lambda which, *cases: (
        min(case[0] for case in cases[which[0] : which[1] + 1] or cases),
        max(case[1] for case in cases[which[0] : which[1] + 1] or cases),
    ),
}


@dataclasses.dataclass
class Constant:
    """A value that is computed on first use. `depth` is how deep that will recurse."""

    compute: Callable[[], Any]
    depth: int = 0

    @functools.cached_property
    def value(self) -> Any:
        """A NumPy array, or a JAX key."""
        self.depth, result = 0, self.compute()
        is_key = isinstance(result, jax.Array) and jax.dtypes.issubdtype(
            result.dtype, jax.dtypes.extended
        )
        return result if is_key else np.asarray(result)

    @property
    def was_needed(self) -> bool:
        return "value" in vars(self)

    def row(self, index: int) -> "Constant":
        return Constant(lambda: self.value[index])


class Interval(NamedTuple):
    """An integer array that depends on x. `ends` is a pair of bounds on all its entries."""

    ends: Constant


def of_array(array: object) -> Constant | None:
    """An array as a constant, or None if it is traced."""
    return None if isinstance(array, jax.core.Tracer) else Constant(lambda: array)


def results(equation: core.JaxprEqn, inputs: Sequence[Constant]) -> list[Constant] | None:
    """The equation's results as constants, or None if it is not safe to run on the host."""
    depth = 1 + max((constant.depth for constant in inputs), default=0)
    may_loop = any(jaxprs.bodies(equation)) and "scatter" not in equation.primitive.name
    special = equation.effects or jaxprs.is_callback(equation) or may_loop
    if special or depth > _MOST_DEPTH:
        return None
    run = functools.cache(lambda: _evaluate(equation, [constant.value for constant in inputs]))

    def result(index: int) -> Constant:
        return Constant(lambda: run()[index], depth)

    return list(map(result, range(len(equation.outvars))))


def interval(equation: core.JaxprEqn, inputs: Sequence[object]) -> Interval | None:
    """Bounds on an equation's integer result, or None if they are unknown.

    It covers only the primitives that lie between an array of indices and the read that uses them.
    """
    name, parameters = equation.primitive.name, equation.params
    inputs = inputs[:1] if name in _KEEPING_RANGE else inputs
    known = [value for value in inputs if isinstance(value, Constant | Interval)]
    if name not in {*_ON_RANGES, *_KEEPING_RANGE} or len(known) < len(inputs):
        return None
    dtype = jaxprs.shaped(equation.outvars[0]).dtype
    depth = 1 + max((v if isinstance(v, Constant) else v.ends).depth for v in known)
    may_fill = parameters.get("mode") == lax.GatherScatterMode.FILL_OR_DROP
    kinds = {
        getattr(jaxprs.shaped(atom).dtype, "kind", "")
        for atom in (*equation.invars, *equation.outvars)
    }
    if not kinds <= set("biu") or may_fill or depth > _MOST_DEPTH:
        return None

    def compute() -> tuple[float, float]:
        low, high = _ON_RANGES.get(name, lambda ends: ends)(*map(ends, known))
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # If the result may have overflowed, only the range of its type is known.
        return (low, high) if least <= low <= high <= most else (least, most)

    return Interval(Constant(compute, depth))


def ends(value: Constant | Interval) -> tuple[int, int]:
    """A lower and an upper bound on the entries."""
    entries = value.value if isinstance(value, Constant) else value.ends.value
    return (int(entries.min()), int(entries.max())) if entries.size else (0, 0)


def _evaluate(equation: core.JaxprEqn, inputs: Sequence[Any]) -> list[Any]:
    """Run one equation now, even inside a trace."""
    if in_numpy := _IN_NUMPY.get(equation.primitive.name):
        with np.errstate(all="ignore"):
            result = in_numpy(*map(_typed, inputs, equation.invars), **equation.params)
        return [result]
    with jax.ensure_compile_time_eval():
        return jaxprs.bind(equation, map(_typed, inputs, equation.invars))


def _typed(value: Any, atom: core.Var | core.Literal) -> Any:
    """The value in the jaxpr's type. NumPy would make a Python literal 64 bits wide."""
    return np.asarray(value, jaxprs.shaped(atom).dtype) if isinstance(value, np.ndarray) else value
