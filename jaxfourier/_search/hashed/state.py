"""The hashed search as `init` and `step`. The driver and `jaxfourier.pure` both run these."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels import blocks, sketch
from jaxfourier._kernels.blocks import Array, Int, Real
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets, Places
from jaxfourier._query.queries import NO_PEAK, Evaluate, Peak, on_cosets
from jaxfourier._search.hashed import bch, codes, decode, survey
from jaxfourier._search.hashed.policy import Action, Descent
from jaxfourier._search.hashed.residual import Limits, Residual
from jaxfourier._search.hashed.survey import Info

Draw = Callable[[int, int], Array]  # from a shape to uniform uint32


class State(NamedTuple):
    """A polynomial h, and the last survey of f - h. A step spends the old state, all but its h."""

    residual: Residual
    cosets: Cosets  # where the survey was read
    power: Array  # of its buckets, as in `Info`
    peak: Peak

    @property
    def h(self) -> Polynomial:
        return self.residual.h


def init(words: np.ndarray, values: np.ndarray, shapes: Shapes) -> State:
    """Start from these terms, of which the first is the empty set. A survey must come first."""
    h = Polynomial.pad(words, values, shapes.terms, shapes.width)
    places = _unplaced(shapes)
    residual = Residual(sketch.blank(shapes), h, places)
    return State(residual, sketch.nowhere(shapes), np.zeros(shapes.rows, np.float32), NO_PEAK)


def step(
    state: State, action: Action, draw: Draw, evaluate: Evaluate, floor: Real, shapes: Shapes
) -> tuple[State, Info]:
    """One round: query f as the action says, and improve h. Terms under `floor` are not kept."""
    (table, h, places), cosets, device = state.residual, state.cosets, shapes.device
    if isinstance(action, Descent):
        lanes = action.lanes
        message = decode.Message.of(action.code, evaluate.n, _field(evaluate.n, shapes))
        frontier = decode.loudest_first(state.power, shapes.lanes)
        readings, peak = _read(state, action, frontier, message, evaluate, shapes)
        proposal = readings, table, h, places, frontier, lanes, cosets, message, device
        h, places, degrees = decode.propose(*proposal)
    else:
        cosets = sketch.shared(draw(shapes.depth + COLUMNS, shapes.width), action.b, shapes)
        table, peak = evaluate(on_cosets(cosets, shapes, table), state.peak)
        table, places = sketch.of_residual(table, h, cosets, device)
        degrees = None
    limits = Limits.of(evaluate.n, int(cosets.b), state.h.size, floor)
    residual, info = survey.refine(table, h, places, cosets, limits, device)
    return State(residual, cosets, info.power, peak), info._replace(degrees=degrees)


def _read(
    state: State,
    descent: Descent,
    frontier: Array,
    message: decode.Message,
    evaluate: Evaluate,
    shapes: Shapes,
) -> tuple[jax.Array, Peak]:
    """The live buckets at every shift of the code, from as few launches as hold its tables."""
    n, b, device = evaluate.n, np.int32(descent.b), shapes.device
    total, room = descent.code.tables(n), min(shapes.tables, shapes.rows >> descent.b)
    basis = sketch.first_rows(state.cosets.basis, descent.b)
    Carry = tuple[jax.Array, jax.Array, Peak]

    def launch(index: Int, carry: Carry) -> Carry:
        readings, tables, peak = carry
        first = index * room
        # Inside a trace the index is not known, and there is room for one table.
        count = np.int32(room if room == 1 else min(room, total - int(first)))
        shifts = decode.spell(state.cosets.shifts, message, first)
        cosets = Cosets(basis, shifts, b, count, descent.code.shifts(n) - first * COLUMNS)
        tables, peak = evaluate(on_cosets(cosets, shapes, tables), peak)
        tables, _ = sketch.of_residual(tables, state.h, cosets, device)
        where = frontier, descent.lanes, b, count, first
        return decode.record(readings, tables, *where, device), tables, peak

    empty = blocks.zeros(decode.readings_shape(shapes), jnp.bfloat16), sketch.blank(shapes)
    readings, _, peak = evaluate.loop(-(-total // room), launch, (*empty, state.peak))
    return readings, peak


def _unplaced(shapes: Shapes) -> Places:
    return Places(jax.device_put(np.zeros((shapes.terms, 2), np.uint32)))


def _field(n: int, shapes: Shapes) -> bch.Field | None:
    """Padding-free shapes serve only `blind_actions`, which never takes the shortcut."""
    wanted = shapes.padded and codes.has_shortcut(32 * shapes.width)
    return bch.field(n, shapes.width) if wanted else None


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """What `step` runs beside f and the sketches, for `compiling`, with the slowest first."""
    table, h, cosets = sketch.examples(shapes)
    number, device, n = np.int32(0), shapes.device, 32 * shapes.width
    places = _unplaced(shapes)
    yield survey.refine.lower(
        table, h, places, cosets, Limits.of(n, 0, number, np.float32(0)), device
    )
    frontier = jax.ShapeDtypeStruct((shapes.lanes,), np.int32)
    readings = jax.ShapeDtypeStruct(decode.readings_shape(shapes), jnp.bfloat16)
    message = decode.Message.of(codes.ROBUST, n, _field(1, shapes))
    yield decode.propose.lower(
        readings, table, h, places, frontier, number, cosets, message, device
    )
    yield decode.spell.lower(cosets.shifts, message, number)
    yield decode.record.lower(readings, table, frontier, number, number, number, number, device)
    yield blocks.zeros.lower(readings.shape, jnp.bfloat16)
