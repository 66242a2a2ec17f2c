"""The check that f reads nothing outside x.

JAX clamps such a read, so with too small an n, f would silently be another function.

Such reads are found in the jaxpr, at no cost for each query. An index that does not depend on x is
worked out on the host, and compared with the length of the array that it reads. What a stray read
gives is followed to f's value, since code that pads its indices throws it away.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._trace import constants, structure
from jaxfourier._trace.constants import Constant

_READS = {"dynamic_slice", "gather"}
# Where these keep the number of entries, they keep their order.
_IN_ORDER = {"add", "sub", "mul", "neg", "lt", "gt", "eq", "convert_element_type"}
_IN_ORDER |= {"broadcast_in_dim", "reshape", "squeeze"}
_MOST_EQUATIONS = 2**15  # after which loops are cut short; they take about half a second
_QUIET_TURNS = 4  # a loop's first turns may be special, and read nothing


class Stray(NamedTuple):
    """An array that comes, at least in part, from a read out of range."""

    at: int  # the index that was read, as the user wrote it
    length: int  # of the axis that it missed
    entries: np.ndarray | None = None  # which, in order; None for any

    def error(self, n: int) -> ValueError:
        array = "x" if self.length == n else f"an array of length {self.length} that comes from x"
        return ValueError(
            f"f reads index {self.at} of {array}, but n={n}; pass the number of variables that "
            "f has. If the read is padding, write x.at[i].get(mode='fill', fill_value=1)"
        )


Atom = core.Var | core.Literal
Value = Constant | Stray | None  # None for any other that is not known before the query


def has_any(equations: Iterable[core.JaxprEqn]) -> bool:
    return any(equation.primitive.name in _READS for equation in structure.nested(equations))


class Follower:
    """Follows constants and stray reads through equations."""

    def __init__(self) -> None:
        self._followed = self._checked = 0  # equations, and reads whose place was known

    def follow(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """The equation's results."""
        name, parameters, count = equation.primitive.name, equation.params, len(equation.outvars)
        self._followed += 1
        if name in structure.CALLS:
            return self._body(parameters[structure.CALLS[name]], inputs)
        if name == "cond" and isinstance(inputs[0], Constant):
            return self._body(parameters["branches"][int(inputs[0].value)], inputs[1:])
        known = [value for value in inputs if isinstance(value, Constant)]
        if len(known) == len(inputs) and (results := constants.results(equation, known)):
            return list(results)
        if name == "select_n" and isinstance(inputs[0], Constant):
            return [_selected(inputs[0], inputs[1:])]
        inside: list[Value] = []
        if name in _READS and not isinstance(inputs[0], Constant):
            inside = [self._read(equation, inputs[1:])]
            if not _stray(inputs):
                return inside
        elif name == "cond":
            inside = [
                v for branch in parameters["branches"] for v in self._body(branch, inputs[1:])
            ]
        elif name in ("while", "scan") and has_any([equation]):
            inside = [
                self._loop((self._while if name == "while" else self._scan)(equation, inputs))
            ]
        strays = [value for value in (*inputs, *inside) if isinstance(value, Stray)]
        if len(strays) == 1 and name in _IN_ORDER:
            entries = strays[0].entries
            if entries is not None and entries.size == _size(equation.outvars[0]):
                return [strays[0]]
        return [strays[0]._replace(entries=None) if strays else None] * count

    def _body(self, body: structure.AnyJaxpr, inputs: Sequence[Value]) -> list[Value]:
        jaxpr, held = structure.unclosed(body)
        named = dict(zip(jaxpr.invars, inputs, strict=True))
        named.update(zip(jaxpr.constvars, map(constants.given, held), strict=True))

        def read(atom: Atom) -> Value:
            return constants.given(atom.val) if isinstance(atom, core.Literal) else named[atom]

        for equation in jaxpr.eqns:
            results = self.follow(equation, [read(atom) for atom in equation.invars])
            named.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _loop(self, turns: Iterator[list[Value]]) -> Stray | None:
        """An index may be a loop's counter, so go on for as long as turns read at known places."""
        before, quiet = self._checked, 0
        for results in turns:
            before, quiet = self._checked, quiet + 1 if self._checked == before else 0
            if _stray(results) or quiet == _QUIET_TURNS or self._followed > _MOST_EQUATIONS:
                return _stray(results)
        return None

    def _while(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> Iterator[list[Value]]:
        parameters, middle = equation.params, equation.params["cond_nconsts"]
        end = middle + parameters["body_nconsts"]
        carry = list(inputs[end:])
        while True:
            (going,) = self._body(parameters["cond_jaxpr"], [*inputs[:middle], *carry])
            if not isinstance(going, Constant):  # x decides how far the counter gets
                unknown = itertools.repeat(None, len(carry))
                yield [
                    going,
                    *self._body(parameters["body_jaxpr"], [*inputs[middle:end], *unknown]),
                ]
                return
            if not going.value.any():
                return
            yield (carry := self._body(parameters["body_jaxpr"], [*inputs[middle:end], *carry]))

    def _scan(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> Iterator[list[Value]]:
        body, length = equation.params["jaxpr"], equation.params["length"]
        jaxpr = structure.unclosed(body)[0]
        first_row = len(inputs) - _stacked(equation.invars, jaxpr.invars)
        carried = len(jaxpr.outvars) - _stacked(equation.outvars, jaxpr.outvars)
        whole, scanned = list(inputs[:first_row]), inputs[first_row:]
        for turn in range(length)[:: -1 if equation.params["reverse"] else 1]:
            row = [value.row(turn) if isinstance(value, Constant) else None for value in scanned]
            yield (results := self._body(body, whole + row))
            whole[first_row - carried :] = results[:carried]

    def _read(self, equation: core.JaxprEqn, indices: Sequence[Value]) -> Stray | None:
        shape, sizes = structure.shaped(equation.invars[0]).shape, equation.params["slice_sizes"]
        if equation.primitive.name == "dynamic_slice":
            starts = {axis: i.value for axis, i in enumerate(indices) if isinstance(i, Constant)}
        elif isinstance(indices[0], Constant) and not _asks_for_padding(equation):
            axes = equation.params["dimension_numbers"].start_index_map
            starts = {axis: indices[0].value[..., column] for column, axis in enumerate(axes)}
        else:
            return None
        self._checked += any(sizes[axis] < shape[axis] for axis in starts)
        outside = {
            axis: (start < 0) | (start > np.int64(shape[axis] - sizes[axis]))
            for axis, start in starts.items()
        }
        for axis, entries in outside.items():
            if entries.any() and _size(equation.outvars[0]):
                start, length = int(starts[axis][entries].max()), shape[axis]
                entries = np.any(list(outside.values()), axis=0).reshape(-1)
                # JAX has already added the length to a negative index.
                index = start - length if start < 0 else start + sizes[axis] - 1
                return Stray(
                    index, length, entries if entries.size == _size(equation.outvars[0]) else None
                )
        return None


def _selected(which: Constant, cases: Sequence[Value]) -> Stray | None:
    for number, case in enumerate(cases):
        if isinstance(case, Stray):
            chosen = (which.value == number).reshape(-1)
            entries = chosen if case.entries is None else chosen & case.entries
            if entries.any():
                return case._replace(entries=None)
    return None


def _stray(values: Iterable[Value]) -> Stray | None:
    return next((value for value in values if isinstance(value, Stray)), None)


def _size(atom: Atom) -> int:
    return math.prod(structure.shaped(atom).shape)


def _stacked(outside: Sequence[Atom], inside: Sequence[Atom]) -> int:
    """How many of a scan's inputs or results have a row for each turn. They come last."""
    shapes = ([getattr(atom.aval, "shape", ()) for atom in atoms] for atoms in (outside, inside))
    return sum(a != b for a, b in zip(*shapes, strict=True))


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
