"""`Stray`: the entries that come from a read outside x, and where an equation puts them.

Code that pads its indices throws those entries away. An entry counts as gone only if constants
remove it, so at every x: by a mask, a zero weight, a slice or a dropped scatter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from jaxfourier._trace import jaxprs
from jaxfourier._trace.constants import Constant

_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp", "select_n"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("tanh", "logistic", "sin", "cos", "erf", "erfc", "floor", "ceil", "round", "is_finite"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "population_count"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("convert_element_type", "copy", "name", "stop_gradient"),
}
# These only move entries or add them up. Each has so many arrays of data, and then its indices.
_MOVING = {
    **dict.fromkeys(("reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "slice"), 1),
    **dict.fromkeys(("split", "unstack", "tile", "gather", "dynamic_slice", "cumsum"), 1),
    **dict.fromkeys(("pad", "dynamic_update_slice"), 2),
    **dict.fromkeys(("concatenate", "stack"), None),
}
_SWAMPING = 1e3  # from here on, a constant may be a mask that is added, which `fills` then tries


class Stray(NamedTuple):
    """An array that comes, at least in part, from a read out of range."""

    at: int  # the index that was read, as the user wrote it
    length: int  # of the axis that it missed
    entries: np.ndarray  # bool, in the array's shape

    def where(self, entries: Any, shape: tuple[int, ...]) -> "Stray | None":
        """The same read, in these entries of another array."""
        entries = np.broadcast_to(np.asarray(entries, bool), shape)
        return self._replace(entries=entries) if entries.any() else None


def follow(equation: core.JaxprEqn, inputs: Sequence[object]) -> list[Stray | None]:
    """The results of an equation, some of whose inputs are strays."""
    stray = next(value for value in inputs if isinstance(value, Stray))
    shapes = [getattr(var.aval, "shape", ()) for var in equation.outvars]
    return list(map(stray.where, _entries(equation, inputs) or [True] * len(shapes), shapes))


def _entries(equation: core.JaxprEqn, inputs: Sequence[object]) -> Sequence[Any] | None:
    """Which entries of each result a stray can reach. None if that may be any."""
    name, parameters = equation.primitive.name, equation.params
    flags = [
        value.entries if isinstance(value, Stray) else np.zeros(getattr(a.aval, "shape", ()), bool)
        for value, a in zip(inputs, equation.invars, strict=True)
    ]
    known = [value if isinstance(value, Constant) else None for value in inputs]
    if name == "select_n" and known[0]:
        return [np.choose(known[0].value, flags[1:])]
    if name in _ELEMENTWISE:
        reached = np.any(np.broadcast_arrays(*flags), axis=0)
        for place, constant in enumerate(known):
            reached = reached & ~_absorbs(name, place, constant.value) if constant else reached
        return [reached]
    if name.startswith(("reduce_", "argm")) and "axes" in parameters:
        return [flags[0].any(axis=tuple(parameters["axes"]))]
    if name in ("dot_general", "conv_general_dilated") and any(known):
        factors = [c.value != 0 if c else f for c, f in zip(known, flags, strict=True)]
        return _counted(equation, factors, [], preferred_element_type=None)
    if name.startswith("scatter") and known[1]:
        numbers, mode = parameters["dimension_numbers"], parameters["mode"]
        with jax.ensure_compile_time_eval():
            into, updates = (flags[i].astype(np.float32) for i in (0, 2))
            scatter = jax.lax.scatter if name == "scatter" else jax.lax.scatter_add
            return [scatter(into, known[1].value, updates, numbers, mode=mode)]
    if name in _MOVING and all(indices := known[len(data := flags[: _MOVING[name]]) :]):
        fill = {"fill_value": 0} if name == "gather" else {}
        return _counted(equation, data, [index.value for index in indices if index], **fill)
    return None


def _absorbs(name: str, place: int, constant: np.ndarray) -> Any:
    """Where a constant operand decides the result alone."""
    if name in ("mul", "and") or (name, place) == ("pow", 1):
        return constant == 0
    if name in ("add", "sub", "max", "min") and constant.dtype.kind == "f":
        sign = {"max": 1, "min": -1}.get(name) or np.sign(constant)
        is_large = sign * constant.astype(float) >= _SWAMPING
        return is_large & (np.isinf(constant) | ~is_large.all())  # an offset is no mask
    return constant if name == "or" and constant.dtype == bool else np.False_


def _counted(
    equation: core.JaxprEqn, flags: list[np.ndarray], indices: list[Any], **changes: object
) -> list[Any]:
    """Run the equation on flags, as numbers. An entry that is not zero has met one."""
    equation = equation.replace(params=equation.params | changes)
    with jax.ensure_compile_time_eval():
        return jaxprs.bind(equation, [*(each.astype(np.float32) for each in flags), *indices])
