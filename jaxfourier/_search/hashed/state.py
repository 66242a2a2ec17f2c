"""The hashed search as `init` and `step`. `rounds` and `fixed` both run these."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels import blocks, sketch
from jaxfourier._kernels.blocks import Array, Int, Real
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets, Locations
from jaxfourier._kernels.spares import Spares
from jaxfourier._query.queries import ZERO_MAX_ABS, Evaluate, MaxAbs
from jaxfourier._search.hashed import coarsening, decode, hashes, survey
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.residual import Residual, Scalars
from jaxfourier._search.hashed.survey import Info

Draw = Callable[[int, int], Array]  # from a shape to uniform uint32


class Readings(NamedTuple):
    """A descent's values so far, which are kept so that it can be extended."""

    values: jax.Array  # of the shape `decode.readings_shape`
    frontier: Array  # int32[capacity]: the buckets that are read, under the survey's hash
    live: Int  # how many of them are not padding


class State(NamedTuple):
    """A polynomial h, and the last survey of f - h.

    `step` donates the arrays of the state that it is given, so afterwards only its h may be read.
    """

    residual: Residual
    cosets: Cosets  # where the survey was read
    snr: Array  # of the survey's buckets, as in `Info`
    max_abs: MaxAbs  # the largest |f| seen
    readings: Readings | None = None

    @property
    def h(self) -> Polynomial:
        return self.residual.h


def init(words: np.ndarray, values: np.ndarray, shapes: Shapes, spares: Spares) -> State:
    """Start from these terms, of which the first is the empty set. A survey must come first."""
    h = Polynomial.pad(words, values, shapes.terms, shapes.width)
    residual = Residual(spares.take((shapes.rows, COLUMNS), jnp.float32), h, _unlocated(shapes))
    return State(
        residual, sketch.zero_cosets(shapes), np.zeros(shapes.rows, np.float32), ZERO_MAX_ABS
    )


def resized(old: State, words: np.ndarray, values: np.ndarray, shapes: Shapes) -> State:
    """`old` with h rewritten as these terms, in a size class that may be larger.

    The old table may be freed, so `old` must not be used again.
    """
    table = old.residual.table
    if len(table) < shapes.rows:
        table = jnp.pad(table, ((0, shapes.rows - len(table)), (0, 0)))
        old.residual.table.delete()
    h = Polynomial.pad(words, values, shapes.terms, shapes.width)
    return old._replace(residual=Residual(table, h, _unlocated(shapes)))


def step(
    states: Mapping[int, State],
    action: Action,
    cutoffs: Mapping[int, Real],
    draw: Draw,
    evaluate: Evaluate,
    shapes: Shapes,
) -> dict[int, tuple[State, Info]]:
    """One round for some outputs: query f once, and improve each one's h.

    Terms under an output's cutoff are not kept.
    """
    if isinstance(action, Descent):
        queried = _descend(states, action, evaluate, shapes)
    else:
        queried = _survey(states, action, draw, evaluate, shapes)
    results = {}
    for j, (residual, cosets, _, max_abs, readings) in queried:
        scalars = Scalars.of(evaluate.n, int(cosets.b), states[j].h.size, cutoffs[j])
        residual, info = survey.refine(*residual, cosets, scalars, shapes.device)
        results[j] = State(residual, cosets, info.snr, max_abs, readings), info
    return results


def _survey(
    states: Mapping[int, State], action: Survey, draw: Draw, evaluate: Evaluate, shapes: Shapes
) -> Iterator[tuple[int, State]]:
    """Yield each output's state with its new table of f - h, before h is refitted."""
    words = draw(shapes.depth + COLUMNS, shapes.width)
    cosets = sketch.one_table(hashes.triangular(words[COLUMNS:]), words[:COLUMNS], action.b, shapes)
    if action.coded:
        code = decode.TracedCode.of(Code(evaluate.n, action.b, tables=1), shapes)
        cosets = cosets._replace(
            shifts=decode.encode(cosets.shifts, cosets.basis, code, np.int32(0))
        )
    last = next(iter(states.values())).cosets
    if action.merge is not None:
        basis = coarsening.of_basis(last.basis, int(last.b), (action.merge,))
        last = last._replace(basis=basis, b=last.b - 1)
    if action.kept:
        cosets = hashes.extending(last, cosets)
    fill = evaluate.tables(cosets, shapes, states, action.kept)
    for j, state in states.items():
        table = state.residual.table
        if state.readings:
            evaluate.spares.give(state.readings.values)
        if action.merge is not None:
            table = coarsening.of_table(
                table, np.int32(action.kept), np.int32(action.merge), shapes.device
            )
        if action.kept:  # turn the kept rows back into f's values, to transform them with the new
            table = sketch.restore_values(
                table, state.h, sketch.narrowed(cosets, int(last.b)), shapes.device
            )
        table, max_abs = fill(j, table, state.max_abs, 2**action.b)
        table, locations = sketch.of_residual(table, state.h, cosets, shapes.device)
        yield j, State(Residual(table, state.h, locations), cosets, state.snr, max_abs)


def _descend(
    states: Mapping[int, State], descent: Descent, evaluate: Evaluate, shapes: Shapes
) -> Iterator[tuple[int, State]]:
    """Read the frontier at every shift of the code, and yield each state with its new candidates.

    Each launch of f fills as many of the code's tables as fit in memory.
    """
    b, device = np.int32(descent.b), shapes.device
    rows, total = shapes.descent_rows(descent.b), descent.code.tables
    per_launch = min(shapes.tables, rows >> descent.b)
    _, surveyed, _, max_abs, _ = next(iter(states.values()))
    merged = descent.b + len(descent.merges), descent.merges
    basis = coarsening.of_basis(surveyed.basis, *merged)
    code = decode.TracedCode.of(descent.code, shapes)
    begun = {j: _readings(state, descent, shapes, evaluate.spares) for j, state in states.items()}
    buckets = {j: coarsening.of_buckets(each.frontier, *merged) for j, each in begun.items()}
    Carry = tuple[dict[int, jax.Array], jax.Array, MaxAbs]

    def launch(index: Int, carry: Carry) -> Carry:
        readings, tables, max_abs = carry
        first = descent.done + index * per_launch
        # Inside a trace `index` is traced, but there a launch always fills one table.
        count = np.int32(per_launch if per_launch == 1 else min(per_launch, total - int(first)))
        shifts = decode.encode(surveyed.shifts, surveyed.basis, code, first)
        cosets = Cosets(basis, shifts, b, count, descent.code.shifts - first * COLUMNS)
        fill, recorded = evaluate.tables(cosets, shapes, states), {}
        for j, state in states.items():
            tables, max_abs = fill(j, tables, max_abs, int(count) << descent.b)
            tables, _ = sketch.of_residual(tables, state.h, cosets, device)
            where = buckets[j], begun[j].live, b, count, first
            recorded[j] = decode.record(readings[j], tables, *where, device)
        return recorded, tables, max_abs

    values = {j: each.values for j, each in begun.items()}
    if launches := -(-(total - descent.done) // per_launch):
        start = values, evaluate.spares.take((rows, COLUMNS), jnp.float32), max_abs
        values, tables, max_abs = evaluate.repeat(launches, launch, start)
        evaluate.spares.give(tables)
    for j, ((table, h, locations), _, snr, _, _) in states.items():
        read = begun[j]._replace(values=values.pop(j))
        h, locations = decode.propose(read.values, h, locations, *read[1:], surveyed, code, device)
        kept = read if shapes.padded else None
        yield j, State(Residual(table, h, locations), surveyed, snr, max_abs, kept)


def _readings(state: State, descent: Descent, shapes: Shapes, spares: Spares) -> Readings:
    """The readings that a descent starts from: an earlier descent's, a coded survey's, or none."""
    if descent.is_extension:
        assert state.readings is not None
        return state.readings
    if state.readings:
        spares.give(state.readings.values)
    values = spares.take(decode.readings_shape(shapes), np.uint16)
    frontier, live = decode.choose_frontier(
        state.snr, descent.code, len(descent.merges), shapes.slots
    )
    if descent.done:  # the first table is a coded survey's
        where = frontier, live, state.cosets.b, np.int32(1), np.int32(0)
        values = decode.record(values, state.residual.table, *where, shapes.device)
    return Readings(values, frontier, live)


def _unlocated(shapes: Shapes) -> Locations:
    """A placeholder until the next survey locates h's terms."""
    return Locations(jax.device_put(np.zeros((shapes.terms, 2), np.uint32)))


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """The kernels of `step`, other than f's and the sketches', to compile ahead. Slowest first."""
    table, h, cosets = sketch.example_arguments(shapes)
    number, device, n = np.int32(0), shapes.device, 32 * shapes.width
    locations = _unlocated(shapes)
    yield survey.refine.lower(
        table, h, locations, cosets, Scalars.of(n, 0, number, np.float32(0)), device
    )
    frontier = jax.ShapeDtypeStruct((shapes.slots,), np.int32)
    readings = jax.ShapeDtypeStruct(decode.readings_shape(shapes), np.uint16)
    code = decode.TracedCode.of(Code(1, 0, tables=1), shapes)
    yield decode.propose.lower(readings, h, locations, frontier, number, cosets, code, device)
    yield decode.encode.lower(cosets.shifts, cosets.basis, code, number)
    yield decode.record.lower(readings, table, frontier, number, number, number, number, device)
    yield blocks.zeros.lower(readings.shape, np.uint16)
