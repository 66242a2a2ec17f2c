"""Telling a model in training mode, which is flax's default, by what it does to its state."""

import dataclasses
import functools
import operator
import re
from collections.abc import Sequence

import jax
from jax.extend import core

from jaxfourier._trace import jaxprs

REMEDY = (
    "A model with dropout or batch normalisation must be in evaluation mode: call model.eval() in "
    "flax.nnx, pass train=False in flax.linen, or use eqx.nn.inference_mode(model). To study the "
    "mean over dropout's draws, pass the key through from_random"
)
# In what flax and equinox raise for such a model, where it cannot reach its state or a key.
_COMPLAINTS = re.compile("RngCount|RngStream|BatchStat|batch_stats|[Dd]ropout|unbound axis name")

State = dict[jax.tree_util.KeyPath, object]


def explains(error: Exception) -> bool:
    return not isinstance(error, ValueError) and bool(_COMPLAINTS.search(str(error)))


def state(model: object) -> State:
    """The traced leaves of a callable pytree, in order."""
    leaves = jax.tree.leaves_with_path(model)
    return {path: leaf for path, leaf in leaves if isinstance(leaf, jax.core.Tracer)}


def updates(before: State, model: object) -> dict[int, object]:
    """The leaves that a call has replaced, by their place in `before`."""
    after = state(model)
    return {
        place: after[path]
        for place, (path, old) in enumerate(before.items())
        if after.get(path, old) is not old
    }


def check(closed: core.ClosedJaxpr, changed: Sequence[int]) -> None:
    """Raise if the state learns from x, or if f's value reads state that each call changes.

    The jaxpr gives the value and then the updates. `changed` numbers the inputs that they replace.
    It is harmless to write a leaf back as it was, to note an activation, or to count unused keys.
    """
    if not changed:
        return
    inputs = [_Flow(1 << place) for place in range(len(closed.jaxpr.invars))]
    value, *updates = _follow(closed, inputs)
    for old, new in zip(map(inputs.__getitem__, changed), updates, strict=True):
        is_running_mean = new.sources & inputs[0].sources and new.sources & old.sources
        if new is not old and (is_running_mean or value.sources & old.sources):
            raise ValueError(f"f changes its own state when it is called. {REMEDY}")


@dataclasses.dataclass(frozen=True, eq=False)
class _Flow:
    """An array, which keeps its identity for as long as it is only passed on."""

    sources: int = 0  # a bit for each input that it may depend on


def _follow(body: jaxprs.AnyJaxpr, inputs: Sequence[_Flow]) -> list[_Flow]:
    return jaxprs.interpret(body, inputs, _results, lambda _: _Flow())


def _results(equation: core.JaxprEqn, inputs: list[_Flow]) -> list[_Flow]:
    name = equation.primitive.name
    if name in jaxprs.CALLS:
        return _follow(equation.params[jaxprs.CALLS[name]], inputs)
    if name != "scan":
        return [_joined(*inputs) for _ in equation.outvars]
    loop = jaxprs.Loop.of(equation)
    _, fixed, carry, stacked = loop.split(inputs)
    while True:
        results = _follow(loop.body, [*fixed, *carry, *stacked])
        grown = [a if a is b else _joined(a, b) for a, b in zip(carry, results, strict=False)]
        if [each.sources for each in grown] == [each.sources for each in carry]:
            return grown + results[len(carry) :]
        carry = grown


def _joined(*flows: _Flow) -> _Flow:
    return _Flow(functools.reduce(operator.or_, (flow.sources for flow in flows), 0))
