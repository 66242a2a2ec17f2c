"""The values in a jaxpr that do not depend on x, worked out on the host when they are needed.

`reads` uses them to learn which entries of x a function reads.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

from jaxfourier._trace import structure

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


def given(array: object) -> Constant | None:
    """An array as a constant, or None if it is traced."""
    return None if isinstance(array, jax.core.Tracer) else Constant(lambda: array)


def results(equation: core.JaxprEqn, inputs: Sequence[Constant]) -> list[Constant] | None:
    """The equation's results as constants, or None if it is not safe to run on the host."""
    depth = 1 + max((constant.depth for constant in inputs), default=0)
    special = equation.effects or structure.is_callback(equation) or any(structure.bodies(equation))
    if special or depth > _MOST_DEPTH:
        return None
    run = functools.cache(lambda: _evaluate(equation, [constant.value for constant in inputs]))

    def result(index: int) -> Constant:
        return Constant(lambda: run()[index], depth)

    return list(map(result, range(len(equation.outvars))))


def _evaluate(equation: core.JaxprEqn, inputs: Sequence[Any]) -> list[Any]:
    if in_numpy := _IN_NUMPY.get(equation.primitive.name):
        with np.errstate(all="ignore"):
            result = in_numpy(*map(_typed, inputs, equation.invars), **equation.params)
        return [result]
    with jax.ensure_compile_time_eval():
        return structure.bind(equation, map(_typed, inputs, equation.invars))


def _typed(value: Any, atom: core.Var | core.Literal) -> Any:
    """A literal may be a Python number, which NumPy would make 64 bits wide."""
    return (
        np.asarray(value, structure.shaped(atom).dtype) if isinstance(value, np.ndarray) else value
    )
