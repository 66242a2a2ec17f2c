"""The check that f reads nothing outside x.

JAX clamps such a read, so with too small an n, f would silently be another function.

Most reads are settled from the jaxpr, for every x and at no cost for each query. An index that does
not depend on x is worked out on the host, and one that x picks from a table is bounded by that
table. What a stray read gives is followed to f's value. The other reads are left to `fills`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._core import display
from jaxfourier._kernels import bits
from jaxfourier._trace import constants, jaxprs, strays
from jaxfourier._trace.constants import Constant, Interval
from jaxfourier._trace.recent import Recent
from jaxfourier._trace.strays import Stray
from jaxfourier._trace.traced import Operand, Step, Traced

REMEDY = (
    "pass the number of variables that f has. If the read is padding, write "
    "x.at[i].get(mode='fill', fill_value=1)"
)
_READS = {"dynamic_slice", "gather"}
_MOST_EQUATIONS = 2**15  # after which loops are cut short; they take about half a second

Value = Constant | Interval | Stray | None  # None for any other that is not known before the query

# Long loops take a while to follow. For the structures whose arrays had no say, this tells which
# of their equations were left to `fills`.
_followed: Recent[list[bool]] = Recent(64)


def check(traced: Traced) -> set[int]:
    """Raise if a stray read reaches f's value. Returns the ids of the reads left to `fills`."""
    if not _has_reads(equations := list(traced.equations())):
        return set()
    if (known := _followed.values.get(traced.cache_key)) is not None:
        return set(map(id, itertools.compress(equations, known)))
    follower, arrays = _Follower(), [constants.given(array) for array in traced.arrays]
    values: list[Value] = [None] * len(traced.inputs)

    def read(operand: Operand) -> Value:
        return values[operand] if isinstance(operand, int) else constants.given(operand.val)

    for step in traced.steps:
        if isinstance(step, Step):
            values += follower.follow(step.equation, list(map(read, step.operands)))
        else:
            values.append(arrays[step])
    if isinstance(stray := read(traced.output), Stray):
        n, length = traced.variables, stray.length
        if not traced.reads_signs and n == traced.n and length == bits.word_count(n):
            raise ValueError(
                f"f reads word {stray.at}, but n={n} makes {display.count(length, 'word')}; "
                "variable i is bit i % 32 of word i // 32, so check the index and n"
            )
        array = "x" if length == n else f"an array of length {length} that comes from x"
        raise ValueError(f"f reads index {stray.at} of {array}, but n={n}; {REMEDY}")
    # Padding is tried too, since a mask that is added hides only what is small beside it.
    doubtful = follower.unsettled | follower.strayed
    if not any(array is None or array.was_needed for array in arrays):
        _followed.get(traced.cache_key, lambda: [id(each) in doubtful for each in equations])
    return doubtful


def _has_reads(equations: Iterable[core.JaxprEqn]) -> bool:
    return any(equation.primitive.name in _READS for equation in equations)


class _Follower:
    """Follows constants, intervals and stray reads through equations."""

    def __init__(self) -> None:
        self.unsettled: set[int] = set()
        self.strayed: set[int] = set()  # the reads that are known to be out of range
        self._followed = self._settled = 0  # equations, and reads whose place was known

    def follow(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """The equation's results."""
        name, parameters = equation.primitive.name, equation.params
        self._followed += 1
        if name in jaxprs.CALLS:
            return self._body(parameters[jaxprs.CALLS[name]], inputs)
        if name == "cond":
            index, branches = inputs[0], parameters["branches"]
            if isinstance(index, Constant):
                return self._body(branches[int(index.value)], inputs[1:])
            return _either(equation, index, [self._body(each, inputs[1:]) for each in branches])
        if name in ("while", "scan"):
            return self._loop(equation, inputs)
        known = [value for value in inputs if isinstance(value, Constant)]
        if len(known) == len(inputs) and (results := constants.results(equation, known)):
            return list(results)
        is_read = name in _READS and not isinstance(inputs[0], Constant)
        read = self._read(equation, inputs[1:]) if is_read else None
        if read:
            self.strayed.add(id(equation))
        if _stray(inputs):
            return _either(equation, None, [strays.follow(equation, inputs), [read]][: 1 + is_read])
        return [read or constants.interval(equation, inputs)] * len(equation.outvars)

    def _body(self, body: jaxprs.AnyJaxpr, inputs: Sequence[Value]) -> list[Value]:
        return jaxprs.interpret(body, inputs, self.follow, constants.given)

    def _loop(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """One turn from an unknown state stands for all. If it leaves doubt, follow each turn."""
        loop, unknown = jaxprs.Loop.of(equation), list[Value]([None] * len(equation.outvars))
        if not (_stray(inputs) or _has_reads(jaxprs.nested([equation]))):
            return unknown
        for_test, fixed, carry, stacked = loop.split(inputs)
        before, rows = set(self.unsettled), [_any_row(value) for value in stacked]
        results = self._body(loop.body, [*fixed, *[None] * len(carry), *rows])
        if loop.test:
            results += self._body(loop.test, [*for_test, *[None] * len(carry)])
        stray = _stray([*inputs, *results])
        if not stray and self.unsettled == before:
            return unknown
        doubts, self.unsettled, outputs = self.unsettled, set(before), list[list[Value]]()
        while self._followed < _MOST_EQUATIONS:
            counted = [constants.given(len(outputs) < loop.length)]
            (going,) = self._body(loop.test, [*for_test, *carry]) if loop.test else counted
            if not isinstance(going, Constant):  # x decides how far the counter gets
                stray = stray or _stray([going])
                break
            if not going.value.any():
                by_turn = outputs[:: -1 if loop.reverse else 1]
                stacks = [_stacked(rows) for rows in zip(*by_turn, strict=True)]
                return [*carry, *stacks, *unknown][: len(unknown)]
            turn, settled = ~len(outputs) if loop.reverse else len(outputs), self._settled
            results = self._body(loop.body, [*fixed, *carry, *(_row(v, turn) for v in stacked)])
            carry, stray = results[: len(carry)], stray or _stray(results)
            outputs.append(results[len(carry) :])
            if self.unsettled == doubts != before and self._settled == settled:
                break  # its reads depend on x, and more turns would not settle them
        self.unsettled |= doubts
        return _either(equation, stray, [unknown])

    def _read(self, equation: core.JaxprEqn, indices: Sequence[Value]) -> Stray | None:
        shape, result = (jaxprs.shaped(v).shape for v in (equation.invars[0], equation.outvars[0]))
        is_gather = equation.primitive.name == "gather"
        if not math.prod(result) or (is_gather and _asks_for_padding(equation)):
            return None
        stray, sizes = None, equation.params["slice_sizes"]
        for column, axis in enumerate(jaxprs.indexed_axes(equation)):
            index, last = indices[0 if is_gather else column], shape[axis] - sizes[axis]
            if not isinstance(index, Constant):
                low, high = constants.ends(index) if isinstance(index, Interval) else (-1, 0)
                if not 0 <= low <= high <= last:
                    self.unsettled.add(id(equation))
                continue
            self._settled += last > 0
            starts = np.asarray(index.value[..., column] if is_gather else index.value, np.int64)
            if (outside := (starts < 0) | (starts > last)).any():
                start, length = int(starts[outside].max()), shape[axis]
                entries = np.expand_dims(outside, jaxprs.window_axes(equation))
                # JAX has already added the length to a negative index.
                at = start - length if start < 0 else start + sizes[axis] - 1
                stray = Stray(
                    at,
                    length,
                    np.broadcast_to(entries, result) | (stray.entries if stray else False),
                )
        return stray


def _stray(values: Iterable[Value]) -> Stray | None:
    return next((value for value in values if isinstance(value, Stray)), None)


def _either(
    equation: core.JaxprEqn, choice: Value, alternatives: Sequence[Sequence[Value]]
) -> list[Value]:
    """The strays among results that may be any of several. A stray choice reaches them all."""

    def merged(var: core.Var, *values: Value) -> Value:
        found = [value for value in values if isinstance(value, Stray)]
        if isinstance(choice, Stray):
            return choice.where(True, getattr(var.aval, "shape", ()))
        return found[0]._replace(entries=np.any([s.entries for s in found], 0)) if found else None

    return list(map(merged, equation.outvars, *alternatives))


def _row(value: Value, turn: int) -> Value:
    if isinstance(value, Stray):
        return value.where(value.entries[turn], value.entries.shape[1:])
    return value.row(turn) if isinstance(value, Constant) else value


def _any_row(value: Value) -> Value:
    if isinstance(value, Stray):
        return value.where(value.entries.any(axis=0), value.entries.shape[1:])
    if isinstance(value, Constant):
        return Interval(Constant(lambda: constants.ends(value), value.depth + 1))
    return value


def _stacked(rows: Sequence[Value]) -> Stray | None:
    if (stray := _stray(rows)) is None:
        return None
    clean = np.zeros_like(stray.entries)
    return stray._replace(entries=np.stack([getattr(row, "entries", clean) for row in rows]))


def _asks_for_padding(gather: core.JaxprEqn) -> bool:
    """`jnp.take` fills by default, but with NaN, True or the type's extreme, which no one wants."""
    mode, fill = gather.params["mode"], gather.params["fill_value"]
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        dtype = jaxprs.shaped(gather.invars[0]).dtype
        if dtype.kind in "iu":
            return fill not in (
                None,
                np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max,
            )
        return fill is not None and (not fill if dtype.kind == "b" else fill == fill)
    # Under vmap, a plain x[i] becomes a clipped gather too, but one that drops no axis.
    dropped = gather.params["dimension_numbers"].collapsed_slice_dims
    return mode == lax.GatherScatterMode.CLIP and bool(dropped)
