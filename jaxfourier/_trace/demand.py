"""What f asks of a device for each point, read from its jaxpr before anything is compiled.

Both figures are rough, and lean high: XLA fuses away many of the arrays that they count.
"""

import math
from typing import NamedTuple

from jax.extend import core

from jaxfourier._kernels.device import PRODUCTS_PER_OPERATION, Device, Sizing
from jaxfourier._trace import jaxprs
from jaxfourier._trace.recent import Recent
from jaxfourier._trace.traced import Traced

_POINTS = 2**13  # a usual batch, over which work on the weights alone is spread
_UNKNOWN_TRIPS = 2**14  # taken for a while loop; a high guess only makes chunks smaller
_CALLBACK_WORK = 2**19  # a quarter of a millisecond
# XLA fuses these into their neighbours.
_FREE = {"broadcast_in_dim", "convert_element_type", "reshape", "slice", "squeeze"}


class Demand(NamedTuple):
    """What f takes for one point."""

    work: float  # operations on one element
    memory: float  # the most bytes alive at once
    calls_host: bool
    turns: int  # of its scans, each of which launches kernels for a batch of any size


_demands: Recent[Demand] = Recent(64)  # as many as there are compiled programs


def of(traced: Traced) -> Demand:
    return _demands.get(traced.cache_key, lambda: _read(traced))


def sizes(traced: Traced, device: Device) -> tuple[Sizing, int]:
    """What sizes f's chunks, and the most points that it has the memory for at once."""
    work, memory, calls_host, turns = of(traced)
    sizes_of = device.for_host_function() if calls_host else device
    sizing = Sizing(
        sizes_of, traced.n, work, traced.outputs, unpacks=traced.reads_signs, turns=turns
    )
    return sizing, device.fitting(memory)


def _read(traced: Traced) -> Demand:
    """It is read from the batched f, in which a branch may copy the weights for every point."""
    jaxpr = traced.batched(_POINTS).jaxpr
    calls_host = any(map(jaxprs.is_callback, jaxprs.nested(jaxpr.eqns)))
    work = _work(jaxpr) / _POINTS + calls_host * _CALLBACK_WORK
    memory = 4 * traced.n * traced.reads_signs + traced.n / 8 + _memory(jaxpr) / _POINTS
    scans = (each for each in jaxprs.nested(jaxpr.eqns) if each.primitive.name == "scan")
    return Demand(work, memory, calls_host, sum(scan.params["length"] for scan in scans))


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
    trips = {"scan": parameters.get("length", 1), "while": _UNKNOWN_TRIPS}.get(name, 1)
    return elements + trips * sum(map(_work, _bodies(equation)))


def _memory(jaxpr: core.Jaxpr) -> int:
    """The peak of the arrays that a jaxpr makes, found from its last equation back."""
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
