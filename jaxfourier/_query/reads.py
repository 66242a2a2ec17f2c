"""Reads outside x. JAX clamps them, so with too small an n, f would be another function.

They are found in the jaxpr, at no cost for each query: an index that does not depend on x is worked
out on the host, and held against the array that it reads.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._query import structure

_READS = {"dynamic_slice", "gather"}
_MOST_EQUATIONS = 2**16  # after which loops are cut short; they take about half a second
_IDLE_TURNS = 4  # a loop's first turns may be special, and read nothing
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
    """A value that does not depend on x. It is worked out only if an index needs it."""

    compute: Callable[[], object]
    depth: int = 0

    @functools.cached_property
    def value(self) -> np.ndarray:
        self.depth = 0
        return np.asarray(self.compute())


Atom = core.Var | core.Literal
Value = Constant | None  # None for one that is not known before the query


def given(array: object) -> Value:
    unknown = isinstance(array, jax.core.Tracer) or _is_key(jax.typeof(array))
    return None if unknown else Constant(lambda: array)


def has_any(equations: Sequence[core.JaxprEqn]) -> bool:
    return any(equation.primitive.name in _READS for equation in structure.nested(equations))


class Reader:
    """Follows the constants through equations, and raises at a read that is out of range."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._followed = self._checked = 0  # equations, and reads whose place was known

    def follow(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """The equation's results."""
        name, parameters = equation.primitive.name, equation.params
        unknown: list[Value] = [None] * len(equation.outvars)
        self._followed += 1
        if name in _READS and inputs[0] is None:
            self._checked += _check(equation, inputs[1:], self._n)
        if name in structure.CALLS:
            return self._body(parameters[structure.CALLS[name]], inputs)
        if name == "cond":
            if (selector := inputs[0]) is not None:
                return self._body(parameters["branches"][int(selector.value)], inputs[1:])
            for branch in parameters["branches"]:
                self._body(branch, inputs[1:])
        elif name in ("while", "scan") and has_any([equation]):
            self._loop(
                self._while(equation, inputs) if name == "while" else self._scan(equation, inputs)
            )
        elif _is_plain(equation):
            known = [value for value in inputs if value is not None]
            depth = 1 + max((value.depth for value in known), default=0)
            if len(known) == len(inputs) and depth <= _MOST_DEPTH:
                results = functools.cache(lambda: _evaluate(equation, [k.value for k in known]))
                picks = (functools.partial(_pick, results, i) for i in range(len(unknown)))
                return [Constant(pick, depth) for pick in picks]
        return unknown

    def _body(self, body: structure.AnyJaxpr, inputs: Sequence[Value]) -> list[Value]:
        jaxpr, constants = structure.unclosed(body)
        named = dict(zip(jaxpr.invars, inputs, strict=True))
        named.update(zip(jaxpr.constvars, map(given, constants), strict=True))

        def read(atom: Atom) -> Value:
            return given(atom.val) if isinstance(atom, core.Literal) else named[atom]

        for equation in jaxpr.eqns:
            results = self.follow(equation, [read(atom) for atom in equation.invars])
            named.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _loop(self, turns: Iterator[None]) -> None:
        """An index may be a loop's counter, so go on for as long as turns read at known places."""
        before, idle = self._checked, 0
        for _ in turns:
            before, idle = self._checked, idle + 1 if self._checked == before else 0
            if idle == _IDLE_TURNS or self._followed > _MOST_EQUATIONS:
                return

    def _while(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> Iterator[None]:
        parameters, middle = equation.params, equation.params["cond_nconsts"]
        end = middle + parameters["body_nconsts"]
        carry = list(inputs[end:])
        while True:
            (going,) = self._body(parameters["cond_jaxpr"], [*inputs[:middle], *carry])
            if going is None:  # x decides how far the counter gets
                self._body(parameters["body_jaxpr"], [*inputs[middle:end], *[None] * len(carry)])
            if going is None or not going.value.any():
                return
            carry = self._body(parameters["body_jaxpr"], [*inputs[middle:end], *carry])
            yield

    def _scan(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> Iterator[None]:
        body, length = equation.params["jaxpr"], equation.params["length"]
        jaxpr = structure.unclosed(body)[0]
        first_row = len(inputs) - _stacked(equation.invars, jaxpr.invars)
        carried = len(jaxpr.outvars) - _stacked(equation.outvars, jaxpr.outvars)
        whole, scanned = list(inputs[:first_row]), inputs[first_row:]
        for turn in range(length)[:: -1 if equation.params["reverse"] else 1]:
            row = [value and Constant(functools.partial(_row, value, turn)) for value in scanned]
            whole[first_row - carried :] = self._body(body, whole + row)[:carried]
            yield


def _stacked(outside: Sequence[Atom], inside: Sequence[Atom]) -> int:
    """How many of a scan's inputs or results have a row for each turn. They come last."""
    shapes = ([getattr(atom.aval, "shape", ()) for atom in atoms] for atoms in (outside, inside))
    return sum(a != b for a, b in zip(*shapes, strict=True))


def _row(value: Constant, index: int) -> np.ndarray:
    return value.value[index]


def _pick(results: Callable[[], list[object]], index: int) -> object:
    return results()[index]


def _is_plain(equation: core.JaxprEqn) -> bool:
    """Whether running it on the host's behalf is safe, and gives NumPy arrays."""
    special = equation.effects or structure.is_callback(equation) or any(structure.bodies(equation))
    return not special and not any(_is_key(var.aval) for var in equation.outvars)


def _is_key(aval: object) -> bool:
    return not hasattr(aval, "dtype") or jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended)


def _evaluate(equation: core.JaxprEqn, inputs: Sequence[np.ndarray]) -> list[object]:
    if in_numpy := _IN_NUMPY.get(equation.primitive.name):
        with np.errstate(all="ignore"):
            return [in_numpy(*inputs, **equation.params)]
    typed = [
        np.asarray(a, structure.shaped(v).dtype)
        for a, v in zip(inputs, equation.invars, strict=True)
    ]
    with jax.ensure_compile_time_eval():
        return structure.bind(equation, typed)


def _check(equation: core.JaxprEqn, indices: Sequence[Value], n: int) -> bool:
    """Raise if a read is out of range. Returns whether it picks a known place among several."""
    shape, sizes = structure.shaped(equation.invars[0]).shape, equation.params["slice_sizes"]
    if equation.primitive.name == "dynamic_slice":
        starts = {axis: start.value for axis, start in enumerate(indices) if start is not None}
    elif indices[0] is None or _asks_for_padding(equation):
        return False
    else:
        axes = equation.params["dimension_numbers"].start_index_map
        starts = {axis: indices[0].value[..., column] for column, axis in enumerate(axes)}
    for axis, start in starts.items():
        if not start.size or not sizes[axis]:
            continue
        # JAX has already added the length to a negative index.
        low, high, length = int(start.min()), int(start.max()) + sizes[axis] - 1, shape[axis]
        if low < 0 or high >= length:
            array = "x" if length == n else f"an array of length {length} that comes from x"
            raise ValueError(
                f"f reads index {high if high >= length else low - length} of {array}, but n={n}; "
                "pass the number of variables that f has. If the read is meant to fall outside, "
                "say what it gives, as in x.at[i].get(mode='fill', fill_value=1)"
            )
    return any(sizes[axis] < shape[axis] for axis in starts)


def _asks_for_padding(gather: core.JaxprEqn) -> bool:
    """`jnp.take` fills by default, but with NaN, True or the type's extreme, which no one wants."""
    mode, fill = gather.params["mode"], gather.params["fill_value"]
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        dtype = structure.shaped(gather.invars[0]).dtype
        if dtype.kind in "iu":
            return fill not in (
                None,
                np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max,
            )
        return fill is not None and (not fill if dtype.kind == "b" else fill == fill)
    # Under vmap, a plain x[i] becomes a clipped gather too, but one that drops no axis.
    dropped = gather.params["dimension_numbers"].collapsed_slice_dims
    return mode == lax.GatherScatterMode.CLIP and bool(dropped)
