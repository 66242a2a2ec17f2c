"""The check that f reads nothing outside x.

A *read* is a gather or a dynamic slice, such as x[i]. JAX clamps an out-of-bounds index, so with
too small an n, f would silently be another function.

This is an abstract interpretation of the jaxpr, so it holds for every x and adds nothing to a
query's cost. Each value is a `Constant`, an `Interval`, a `Taint`, or None for unknown. A read
whose index is a constant out of bounds gives a `Taint`, and the check raises if one reaches f's
value. A read whose index may or may not be in bounds is *unsettled*, and left to `sampled_reads`.
"""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._core import display
from jaxfourier._kernels import bits
from jaxfourier._trace import jaxprs, static_values, taints
from jaxfourier._trace.lru import LruCache
from jaxfourier._trace.static_values import Constant, Interval
from jaxfourier._trace.taints import Taint
from jaxfourier._trace.traced import Traced

REMEDY = (
    "pass the number of variables that f has. If the read is padding, write "
    "x.at[i].get(mode='fill', fill_value=1)"
)
_READS = {"dynamic_slice", "gather"}
_MOST_EQUATIONS = 2**15  # after this many, about half a second, loops are no longer unrolled

Value = Constant | Interval | Taint | None

# Long loops are slow to analyse, so results are cached by f's structure, unless they depended on
# the contents of f's arrays. An entry flags the equations that were left to `sampled_reads`.
_results: LruCache[list[bool]] = LruCache()


def check(traced: Traced) -> set[int]:
    """Raise if an out-of-bounds read reaches f's value.

    Returns the ids of the *doubtful* reads, which `sampled_reads` must still test.
    """
    if not _has_reads(equations := list(traced.equations())):
        return set()
    if (known := _results.values.get(traced.cache_key)) is not None:
        return set(map(id, itertools.compress(equations, known)))
    analysis, arrays = _Analysis(), [static_values.of_array(array) for array in traced.arrays]
    unknown: list[Value] = [None] * len(traced.inputs)
    if isinstance(taint := traced.interpret(arrays, unknown, analysis.follow, _constant), Taint):
        n, length = traced.variables, taint.length
        if not traced.reads_signs and n == traced.n and length == bits.word_count(n):
            raise ValueError(
                f"f reads word {taint.at}, but n={n} makes {display.count(length, 'word')}; "
                "variable i is bit i % 32 of word i // 32, so check the index and n"
            )
        array = "x" if length == n else f"an array of length {length} that comes from x"
        raise ValueError(f"f reads index {taint.at} of {array}, but n={n}; {REMEDY}")
    # Out-of-bounds reads that seem to be discarded are tested too, since a mask that adds a large
    # constant hides only values that are far smaller than it.
    doubtful = analysis.unsettled | analysis.out_of_bounds
    if not any(array is None or array.was_needed for array in arrays):
        _results.get(traced.cache_key, lambda: [id(each) in doubtful for each in equations])
    return doubtful


def _constant(array: object, _: jaxprs.Atom) -> Value:
    return static_values.of_array(array)


def _has_reads(equations: Iterable[core.JaxprEqn]) -> bool:
    return any(equation.primitive.name in _READS for equation in equations)


class _Analysis:
    """Follows constants, intervals and taints through equations, and notes the doubtful reads."""

    def __init__(self) -> None:
        self.unsettled: set[int] = set()  # ids of the reads that may be out of bounds
        self.out_of_bounds: set[int] = set()  # ids of the reads that surely are
        self._equations = 0  # how many have been followed
        self._settled = 0  # how many constant indices have been checked

    def follow(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """What is known of the equation's results, from what is known of its inputs."""
        name, parameters = equation.primitive.name, equation.params
        self._equations += 1
        if name in jaxprs.CALLS:
            return self._body(parameters[jaxprs.CALLS[name]], inputs)
        if name == "cond":
            index, branches = inputs[0], parameters["branches"]
            if isinstance(index, Constant):
                return self._body(branches[int(index.value)], inputs[1:])
            outcomes = [self._body(each, inputs[1:]) for each in branches]
            return _merged_taints(equation, index, outcomes)
        if name in ("while", "scan"):
            return self._loop(equation, inputs)
        known = [value for value in inputs if isinstance(value, Constant)]
        if len(known) == len(inputs) and (results := static_values.results(equation, known)):
            return list(results)
        # A read of a constant array, such as a table of weights, is not a read of x.
        is_read = name in _READS and not isinstance(inputs[0], Constant)
        read = self._read(equation, inputs[1:]) if is_read else None
        if read:
            self.out_of_bounds.add(id(equation))
        if _first_taint(inputs):
            passed_on = taints.follow(equation, inputs)
            return _merged_taints(equation, None, [passed_on, [read]] if is_read else [passed_on])
        return [read or static_values.interval(equation, inputs)] * len(equation.outvars)

    def _body(self, body: jaxprs.AnyJaxpr, inputs: Sequence[Value]) -> list[Value]:
        return jaxprs.interpret(body, inputs, self.follow, _constant)

    def _loop(self, equation: core.JaxprEqn, inputs: Sequence[Value]) -> list[Value]:
        """What is known of a loop's results.

        First the body is followed once from an unknown carry, which covers every step. Only if that
        leaves a taint or an unsettled read is the loop unrolled, so that its counter is a constant.
        """
        loop, unknown = jaxprs.Loop.of(equation), list[Value]([None] * len(equation.outvars))
        if not (_first_taint(inputs) or _has_reads(jaxprs.nested([equation]))):
            return unknown
        for_test, fixed, carry, stacked = loop.split(inputs)
        before, rows = set(self.unsettled), [_any_row(value) for value in stacked]
        results = self._body(loop.body, [*fixed, *[None] * len(carry), *rows])
        if loop.test:
            results += self._body(loop.test, [*for_test, *[None] * len(carry)])
        taint = _first_taint([*inputs, *results])
        if not taint and self.unsettled == before:
            return unknown
        unsettled_if_rolled, self.unsettled = self.unsettled, set(before)
        outputs: list[list[Value]] = []
        while self._equations < _MOST_EQUATIONS:
            counted = [static_values.of_array(len(outputs) < loop.length)]
            (continues,) = self._body(loop.test, [*for_test, *carry]) if loop.test else counted
            if not isinstance(continues, Constant):  # the number of steps depends on x
                taint = taint or _first_taint([continues])
                break
            if not continues.value.any():
                by_turn = outputs[:: -1 if loop.reverse else 1]
                stacks = [_stacked(rows) for rows in zip(*by_turn, strict=True)]
                return [*carry, *stacks, *unknown][: len(unknown)]
            turn, settled = ~len(outputs) if loop.reverse else len(outputs), self._settled
            results = self._body(loop.body, [*fixed, *carry, *(_row(v, turn) for v in stacked)])
            carry, taint = results[: len(carry)], taint or _first_taint(results)
            outputs.append(results[len(carry) :])
            if self.unsettled == unsettled_if_rolled != before and self._settled == settled:
                break  # the indices depend on x, so more steps would settle nothing
        self.unsettled |= unsettled_if_rolled  # the loop was not unrolled to its end
        return _merged_taints(equation, taint, [unknown])

    def _read(self, equation: core.JaxprEqn, indices: Sequence[Value]) -> Taint | None:
        """The taint of a gather or a dynamic slice, if a constant index is out of bounds.

        If an index is neither constant nor known to be in bounds, the read is noted as unsettled.
        """
        shape, result = (jaxprs.shaped(v).shape for v in (equation.invars[0], equation.outvars[0]))
        is_gather = equation.primitive.name == "gather"
        if not math.prod(result) or (is_gather and _is_padding(equation)):
            return None
        taint, sizes = None, equation.params["slice_sizes"]
        for column, axis in enumerate(jaxprs.indexed_axes(equation)):
            index, last = indices[0 if is_gather else column], shape[axis] - sizes[axis]
            if not isinstance(index, Constant):
                low, high = static_values.ends(index) if isinstance(index, Interval) else (-1, 0)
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
                taint = Taint(
                    at,
                    length,
                    np.broadcast_to(entries, result) | (taint.entries if taint else False),
                )
        return taint


def _first_taint(values: Iterable[Value]) -> Taint | None:
    return next((value for value in values if isinstance(value, Taint)), None)


def _merged_taints(
    equation: core.JaxprEqn, choice: Value, alternatives: Sequence[Sequence[Value]]
) -> list[Value]:
    """The taints of results that may come from any of the `alternatives`.

    If the `choice` between them is tainted, so is every entry of every result.
    """

    def merged(var: core.Var, *values: Value) -> Value:
        found = [value for value in values if isinstance(value, Taint)]
        if isinstance(choice, Taint):
            return choice.where(True, getattr(var.aval, "shape", ()))
        return found[0]._replace(entries=np.any([s.entries for s in found], 0)) if found else None

    return list(map(merged, equation.outvars, *alternatives))


def _row(value: Value, turn: int) -> Value:
    """What is known of one row of an array that a scan runs over."""
    if isinstance(value, Taint):
        return value.where(value.entries[turn], value.entries.shape[1:])
    return value.row(turn) if isinstance(value, Constant) else value


def _any_row(value: Value) -> Value:
    """What holds for every row of an array that a scan runs over."""
    if isinstance(value, Taint):
        return value.where(value.entries.any(axis=0), value.entries.shape[1:])
    if isinstance(value, Constant):
        return Interval(Constant(lambda: static_values.ends(value), value.depth + 1))
    return value


def _stacked(rows: Sequence[Value]) -> Taint | None:
    """The taint of a scan's stacked result, from those of its rows."""
    if (taint := _first_taint(rows)) is None:
        return None
    clean = np.zeros_like(taint.entries)
    return taint._replace(entries=np.stack([getattr(row, "entries", clean) for row in rows]))


def _is_padding(gather: core.JaxprEqn) -> bool:
    """Whether the user chose what an out-of-bounds index gives: a fill value, or clipping.

    `jnp.take` fills by default, with NaN, True or the type's extreme. Those do not count as chosen.
    """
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
