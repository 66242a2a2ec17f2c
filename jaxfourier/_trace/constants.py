"""The values in a jaxpr that do not depend on x, worked out on the host when they are needed.

`reads` uses them to learn which entries of x a function reads. Of an index that x picks from a
table, the least and the greatest value are known.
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

_MOST_DEPTH = 100  # of a chain of constants, which Python's stack must hold

# JAX would compile each of these to run it, and they make up most indices.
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


_KEEPING_RANGE = {"gather", "dynamic_slice", "slice", "reshape", "squeeze", "broadcast_in_dim"}
_KEEPING_RANGE |= {"convert_element_type"}
# JAX wraps a negative index with these.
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
    """A value that is computed on first use. `depth` counts the equations behind it."""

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
    """An array that depends on x, and whose entries all lie between two ends."""

    ends: Constant


def given(array: object) -> Constant | None:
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
    """The range of an equation's result, for the steps from a table of indices to a read."""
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
        return (low, high) if least <= low <= high <= most else (least, most)  # it may have wrapped

    return Interval(Constant(compute, depth))


def ends(value: Constant | Interval) -> tuple[int, int]:
    """The least and the greatest entry."""
    entries = value.value if isinstance(value, Constant) else value.ends.value
    return (int(entries.min()), int(entries.max())) if entries.size else (0, 0)


def _evaluate(equation: core.JaxprEqn, inputs: Sequence[Any]) -> list[Any]:
    if in_numpy := _IN_NUMPY.get(equation.primitive.name):
        with np.errstate(all="ignore"):
            result = in_numpy(*map(_typed, inputs, equation.invars), **equation.params)
        return [result]
    with jax.ensure_compile_time_eval():
        return jaxprs.bind(equation, map(_typed, inputs, equation.invars))


def _typed(value: Any, atom: core.Var | core.Literal) -> Any:
    """A literal may be a Python number, which NumPy would make 64 bits wide."""
    return np.asarray(value, jaxprs.shaped(atom).dtype) if isinstance(value, np.ndarray) else value
