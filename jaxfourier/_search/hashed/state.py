"""The hashed search as `init` and `step`. The driver and `jaxfourier.pure` both run these."""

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
from jaxfourier._search.hashed import decode, folds, hashes, survey
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.residual import Limits, Residual
from jaxfourier._search.hashed.survey import Info

Draw = Callable[[int, int], Array]  # from a shape to uniform uint32


class Readings(NamedTuple):
    """What a descent has read of some buckets, kept so that it can go on."""

    values: jax.Array
    frontier: Array
    lanes: Int


class State(NamedTuple):
    """A polynomial h, and the last survey of f - h. A step spends the old state, all but its h."""

    residual: Residual
    cosets: Cosets  # where the survey was read
    snr: Array  # of its buckets, as in `Info`
    max_abs: MaxAbs
    readings: Readings | None = None

    @property
    def h(self) -> Polynomial:
        return self.residual.h


def init(words: np.ndarray, values: np.ndarray, shapes: Shapes, spares: Spares) -> State:
    """Start from these terms, of which the first is the empty set. A survey must come first."""
    h = Polynomial.pad(words, values, shapes.terms, shapes.width)
    residual = Residual(spares.take((shapes.rows, COLUMNS), jnp.float32), h, _unplaced(shapes))
    return State(
        residual, sketch.zero_cosets(shapes), np.zeros(shapes.rows, np.float32), ZERO_MAX_ABS
    )


def moved(old: State, words: np.ndarray, values: np.ndarray, shapes: Shapes) -> State:
    """The same h, written anew as these terms, in a class that may be larger. It spends `old`."""
    table = old.residual.table
    if len(table) < shapes.rows:
        table = jnp.pad(table, ((0, shapes.rows - len(table)), (0, 0)))
        old.residual.table.delete()
    h = Polynomial.pad(words, values, shapes.terms, shapes.width)
    return old._replace(residual=Residual(table, h, _unplaced(shapes)))


def step(
    states: Mapping[int, State],
    action: Action,
    floors: Mapping[int, Real],
    draw: Draw,
    evaluate: Evaluate,
    shapes: Shapes,
) -> dict[int, tuple[State, Info]]:
    """One round for some outputs: query f once, and improve each one's h.

    Terms under an output's floor are not kept.
    """
    if isinstance(action, Descent):
        queried = _descend(states, action, evaluate, shapes)
    else:
        queried = _survey(states, action, draw, evaluate, shapes)
    results = {}
    for j, (residual, cosets, _, max_abs, readings) in queried:
        limits = Limits.of(evaluate.n, int(cosets.b), states[j].h.size, floors[j])
        residual, info = survey.refine(*residual, cosets, limits, shapes.device)
        results[j] = State(residual, cosets, info.snr, max_abs, readings), info
    return results


def _survey(
    states: Mapping[int, State], action: Survey, draw: Draw, evaluate: Evaluate, shapes: Shapes
) -> Iterator[tuple[int, State]]:
    words = draw(shapes.depth + COLUMNS, shapes.width)
    cosets = sketch.one_table(hashes.triangular(words[COLUMNS:]), words[:COLUMNS], action.b, shapes)
    if action.coded:
        message = decode.Message.of(Code(evaluate.n, action.b, tables=1), shapes)
        cosets = cosets._replace(
            shifts=decode.spell(cosets.shifts, cosets.basis, message, np.int32(0))
        )
    last = next(iter(states.values())).cosets
    if action.fold is not None:
        basis = folds.of_basis(last.basis, int(last.b), (action.fold,))
        last = last._replace(basis=basis, b=last.b - 1)
    if action.kept:
        cosets = hashes.extending(last, cosets)
    fill = evaluate.tables(cosets, shapes, states, action.kept)
    for j, state in states.items():
        table = state.residual.table
        if state.readings:
            evaluate.spares.give(state.readings.values)
        if action.fold is not None:
            table = folds.of_table(
                table, np.int32(action.kept), np.int32(action.fold), shapes.device
            )
        if action.kept:
            table = sketch.restore_values(
                table, state.h, sketch.narrowed(cosets, int(last.b)), shapes.device
            )
        table, max_abs = fill(j, table, state.max_abs, 2**action.b)
        table, places = sketch.of_residual(table, state.h, cosets, shapes.device)
        yield j, State(Residual(table, state.h, places), cosets, state.snr, max_abs)


def _descend(
    states: Mapping[int, State], descent: Descent, evaluate: Evaluate, shapes: Shapes
) -> Iterator[tuple[int, State]]:
    """Read the live buckets at every shift of the code, in as few launches as hold its tables."""
    b, device = np.int32(descent.b), shapes.device
    rows, total = shapes.descent_rows(descent.b), descent.code.tables
    room = min(shapes.tables, rows >> descent.b)
    _, surveyed, _, max_abs, _ = next(iter(states.values()))
    folded = descent.b + len(descent.folds), descent.folds
    basis, message = (
        folds.of_basis(surveyed.basis, *folded),
        decode.Message.of(descent.code, shapes),
    )
    begun = {j: _readings(state, descent, shapes, evaluate.spares) for j, state in states.items()}
    buckets = {j: folds.of_buckets(each.frontier, *folded) for j, each in begun.items()}
    Carry = tuple[dict[int, jax.Array], jax.Array, MaxAbs]

    def launch(index: Int, carry: Carry) -> Carry:
        readings, tables, max_abs = carry
        first = descent.done + index * room
        # Inside a trace the index is not known, and there is room for one table.
        count = np.int32(room if room == 1 else min(room, total - int(first)))
        shifts = decode.spell(surveyed.shifts, surveyed.basis, message, first)
        cosets = Cosets(basis, shifts, b, count, descent.code.shifts - first * COLUMNS)
        fill, recorded = evaluate.tables(cosets, shapes, states), {}
        for j, state in states.items():
            tables, max_abs = fill(j, tables, max_abs, int(count) << descent.b)
            tables, _ = sketch.of_residual(tables, state.h, cosets, device)
            where = buckets[j], begun[j].lanes, b, count, first
            recorded[j] = decode.record(readings[j], tables, *where, device)
        return recorded, tables, max_abs

    values = {j: each.values for j, each in begun.items()}
    if launches := -(-(total - descent.done) // room):
        start = values, evaluate.spares.take((rows, COLUMNS), jnp.float32), max_abs
        values, tables, max_abs = evaluate.repeat(launches, launch, start)
        evaluate.spares.give(tables)
    for j, ((table, h, places), _, snr, _, _) in states.items():
        read = begun[j]._replace(values=values.pop(j))
        h, places = decode.propose(read.values, h, places, *read[1:], surveyed, message, device)
        kept = read if shapes.padded else None
        yield j, State(Residual(table, h, places), surveyed, snr, max_abs, kept)


def _readings(state: State, descent: Descent, shapes: Shapes, spares: Spares) -> Readings:
    """What there is of a descent before its first query."""
    if descent.goes_on:
        assert state.readings is not None
        return state.readings
    if state.readings:
        spares.give(state.readings.values)
    values = spares.take(decode.readings_shape(shapes), np.uint16)
    frontier, lanes = decode.clearest_first(
        state.snr, descent.code, len(descent.folds), shapes.slots
    )
    if descent.done:  # the first table is a coded survey's
        where = frontier, lanes, state.cosets.b, np.int32(1), np.int32(0)
        values = decode.record(values, state.residual.table, *where, shapes.device)
    return Readings(values, frontier, lanes)


def _unplaced(shapes: Shapes) -> Locations:
    return Locations(jax.device_put(np.zeros((shapes.terms, 2), np.uint32)))


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """What `step` runs beside f and the sketches, for `compiling`, with the slowest first."""
    table, h, cosets = sketch.example_arguments(shapes)
    number, device, n = np.int32(0), shapes.device, 32 * shapes.width
    places = _unplaced(shapes)
    yield survey.refine.lower(
        table, h, places, cosets, Limits.of(n, 0, number, np.float32(0)), device
    )
    frontier = jax.ShapeDtypeStruct((shapes.slots,), np.int32)
    readings = jax.ShapeDtypeStruct(decode.readings_shape(shapes), np.uint16)
    message = decode.Message.of(Code(1, 0, tables=1), shapes)
    yield decode.propose.lower(readings, h, places, frontier, number, cosets, message, device)
    yield decode.spell.lower(cosets.shifts, cosets.basis, message, number)
    yield decode.record.lower(readings, table, frontier, number, number, number, number, device)
    yield blocks.zeros.lower(readings.shape, np.uint16)
