"""The work and memory that f takes for each point, estimated from its jaxpr before compiling.

Both estimates are rough, and tend to be high: XLA fuses away many of the arrays that they count.
"""

import math
from typing import NamedTuple

from jax.extend import core

from jaxfourier._kernels.device import PRODUCTS_PER_OPERATION, Device, Sizing
from jaxfourier._trace import jaxprs
from jaxfourier._trace.lru import LruCache
from jaxfourier._trace.traced import Traced

_POINTS = 2**13  # a typical batch, whose points share any work that depends on the weights alone
_WHILE_STEPS = 2**14  # steps assumed for a while loop; too high a guess only shrinks chunks
_CALLBACK_WORK = 2**19  # operations charged for a callback: a quarter of a millisecond on a CPU
# These cost nothing, since XLA fuses them into the operations around them.
_FREE = {"broadcast_in_dim", "convert_element_type", "reshape", "slice", "squeeze"}


class Resources(NamedTuple):
    """What f takes for one point."""

    work: float  # elementwise operations
    memory: float  # the most bytes alive at once
    calls_host: bool  # whether f has a callback
    loop_steps: int  # the total length of f's scans; each step launches kernels, whatever the batch


_estimates: LruCache[Resources] = LruCache()


def of(traced: Traced) -> Resources:
    return _estimates.get(traced.cache_key, lambda: _estimate(traced))


def sizing_and_batch(traced: Traced, device: Device) -> tuple[Sizing, int]:
    """The `Sizing` of f's chunks, and the most points that f has the memory for at once."""
    work, memory, calls_host, loop_steps = of(traced)
    sized_for = device.for_host_function() if calls_host else device
    sizing = Sizing(
        sized_for,
        traced.n,
        work,
        traced.outputs,
        reads_signs=traced.reads_signs,
        loop_steps=loop_steps,
    )
    return sizing, device.count_fitting(memory)


def _estimate(traced: Traced) -> Resources:
    """Estimate from f under `vmap`, where a branch may copy the weights for every point."""
    jaxpr = traced.batched(_POINTS).jaxpr
    calls_host = any(map(jaxprs.is_callback, jaxprs.nested(jaxpr.eqns)))
    work = _work(jaxpr) / _POINTS + calls_host * _CALLBACK_WORK
    # The point's signs, its words, and the arrays that f makes.
    memory = 4 * traced.n * traced.reads_signs + traced.n / 8 + _memory(jaxpr) / _POINTS
    scans = (each for each in jaxprs.nested(jaxpr.eqns) if each.primitive.name == "scan")
    return Resources(work, memory, calls_host, sum(scan.params["length"] for scan in scans))


def _work(jaxpr: core.Jaxpr) -> float:
    return sum(map(_work_of_equation, jaxpr.eqns))


def _work_of_equation(equation: core.JaxprEqn) -> float:
    name, parameters = equation.primitive.name, equation.params
    if name in _FREE:
        return 0
    elements = sum(map(_elements, equation.outvars))
    if name == "dot_general":
        shape = jaxprs.shaped(equation.invars[0]).shape
        inner = math.prod(shape[axis] for axis in parameters["dimension_numbers"][0][0])
        return elements * (1 + inner / PRODUCTS_PER_OPERATION)
    if name == "conv_general_dilated":
        shape = jaxprs.shaped(equation.invars[1]).shape
        inner = math.prod(shape) / max(1, shape[parameters["dimension_numbers"].rhs_spec[0]])
        return elements * (1 + inner / PRODUCTS_PER_OPERATION)
    if name in ("dynamic_update_slice", "scatter", "scatter-add"):  # these work in place
        return sum(map(_elements, equation.invars[1:]))
    steps = {"scan": parameters.get("length", 1), "while": _WHILE_STEPS}.get(name, 1)
    return elements + steps * sum(map(_work, _bodies(equation)))


def _memory(jaxpr: core.Jaxpr) -> int:
    """The peak bytes of the arrays that a jaxpr makes, by a backward liveness analysis."""
    alive = {var for var in jaxpr.outvars if isinstance(var, core.Var)}
    given = {*jaxpr.invars, *jaxpr.constvars}
    peak = size = sum(map(_bytes, alive - given))
    for equation in reversed(jaxpr.eqns):
        used = {var for var in (*equation.invars, *equation.outvars) if isinstance(var, core.Var)}
        size += sum(map(_bytes, used - alive - given))
        alive |= used
        peak = max(peak, size + max(map(_memory, _bodies(equation)), default=0))
        size -= sum(map(_bytes, equation.outvars))
    return peak


def _bodies(equation: core.JaxprEqn) -> list[core.Jaxpr]:
    return [jaxprs.unclosed(body)[0] for body in jaxprs.bodies(equation)]


def _elements(atom: core.Var | core.Literal) -> int:
    return math.prod(getattr(atom.aval, "shape", ()))  # a token has none


def _bytes(var: core.Var) -> int:
    return _elements(var) * var.aval.dtype.itemsize if hasattr(var.aval, "dtype") else 0
