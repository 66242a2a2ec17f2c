"""Taint analysis: which entries of each array come from an out-of-bounds read.

Code that pads its indices reads out of bounds, and then discards those entries. An entry counts as
discarded only if constants remove it, so that this holds at every x: by a mask, a zero weight, a
slice or a dropped scatter.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from jaxfourier._trace import jaxprs
from jaxfourier._trace.static_values import Constant

_ELEMENTWISE = {
    *("add", "sub", "mul", "div", "rem", "neg", "abs", "sign", "max", "min", "clamp", "select_n"),
    *("pow", "integer_pow", "square", "sqrt", "rsqrt", "exp", "exp2", "expm1", "log", "log1p"),
    *("tanh", "logistic", "sin", "cos", "erf", "erfc", "floor", "ceil", "round", "is_finite"),
    *("eq", "ne", "lt", "le", "gt", "ge", "and", "or", "xor", "not", "population_count"),
    *("shift_left", "shift_right_logical", "shift_right_arithmetic"),
    *("convert_element_type", "copy", "name", "stop_gradient"),
}
# Primitives that only move entries or add them up. The number tells how many operands are data,
# with None for all. Any later operands are indices.
_MOVING = {
    **dict.fromkeys(("reshape", "squeeze", "broadcast_in_dim", "transpose", "rev", "slice"), 1),
    **dict.fromkeys(("split", "unstack", "tile", "gather", "dynamic_slice", "cumsum"), 1),
    **dict.fromkeys(("pad", "dynamic_update_slice"), 2),
    **dict.fromkeys(("concatenate", "stack"), None),
}
# Adding a constant this large may mask an entry, as before a softmax. The entry counts as discarded
# here, and `sampled_reads` tests whether it really is.
_LEAST_MASK = 1e3


class Taint(NamedTuple):
    """The entries of an array that depend on an out-of-bounds read, and that read's index."""

    at: int  # the index that was read, as the user wrote it
    length: int  # of the axis that was indexed
    entries: np.ndarray  # bool, in the array's shape

    def where(self, entries: Any, shape: tuple[int, ...]) -> "Taint | None":
        """The same read's taint on these entries of another array. None if there are none."""
        entries = np.broadcast_to(np.asarray(entries, bool), shape)
        return self._replace(entries=entries) if entries.any() else None


def follow(equation: core.JaxprEqn, inputs: Sequence[object]) -> list[Taint | None]:
    """The taints of an equation's results, given that some input is tainted."""
    taint = next(value for value in inputs if isinstance(value, Taint))
    shapes = [getattr(var.aval, "shape", ()) for var in equation.outvars]
    return list(map(taint.where, _entries(equation, inputs) or [True] * len(shapes), shapes))


def _entries(equation: core.JaxprEqn, inputs: Sequence[object]) -> Sequence[Any] | None:
    """For each result, which entries the taint can reach. None if that may be all of them."""
    name, parameters = equation.primitive.name, equation.params
    flags = [
        value.entries if isinstance(value, Taint) else np.zeros(getattr(a.aval, "shape", ()), bool)
        for value, a in zip(inputs, equation.invars, strict=True)
    ]
    known = [value if isinstance(value, Constant) else None for value in inputs]
    if name == "select_n" and known[0]:
        return [np.choose(known[0].value, flags[1:])]
    if name in _ELEMENTWISE:
        reached = np.any(np.broadcast_arrays(*flags), axis=0)
        for position, constant in enumerate(known):
            reached = reached & ~_absorbs(name, position, constant.value) if constant else reached
        return [reached]
    if name.startswith(("reduce_", "argm")) and "axes" in parameters:
        return [flags[0].any(axis=tuple(parameters["axes"]))]
    if name in ("dot_general", "conv_general_dilated") and any(known):
        factors = [c.value != 0 if c else f for c, f in zip(known, flags, strict=True)]
        return _run_on_flags(equation, factors, [], preferred_element_type=None)
    if name.startswith("scatter") and known[1]:
        numbers, mode = parameters["dimension_numbers"], parameters["mode"]
        with jax.ensure_compile_time_eval():
            into, updates = (flags[i].astype(np.float32) for i in (0, 2))
            scatter = jax.lax.scatter if name == "scatter" else jax.lax.scatter_add
            return [scatter(into, known[1].value, updates, numbers, mode=mode)]
    if name in _MOVING and all(indices := known[len(data := flags[: _MOVING[name]]) :]):
        fill = {"fill_value": 0} if name == "gather" else {}
        return _run_on_flags(equation, data, [index.value for index in indices if index], **fill)
    return None


def _absorbs(name: str, position: int, constant: np.ndarray) -> Any:
    """The entries in which a constant operand, at this position, decides the result alone."""
    if name in ("mul", "and") or (name, position) == ("pow", 1):
        return constant == 0
    if name in ("add", "sub", "max", "min") and constant.dtype.kind == "f":
        sign = {"max": 1, "min": -1}.get(name) or np.sign(constant)
        is_large = sign * constant.astype(float) >= _LEAST_MASK
        # A finite constant that is large in every entry is an offset, not a mask.
        return is_large & (np.isinf(constant) | ~is_large.all())
    return constant if name == "or" and constant.dtype == bool else np.False_


def _run_on_flags(
    equation: core.JaxprEqn, flags: list[np.ndarray], indices: list[Any], **changes: object
) -> list[Any]:
    """Run the equation on the taint's flags as 0 and 1. Nonzero results are tainted."""
    equation = equation.replace(params=equation.params | changes)
    with jax.ensure_compile_time_eval():
        return jaxprs.bind(equation, [*(each.astype(np.float32) for each in flags), *indices])
