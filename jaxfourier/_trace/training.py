"""Detecting a model in training mode, which is flax's default, by how it changes its own state."""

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
# Words in the errors that flax and equinox raise when such a model lacks its state or a key.
_ERROR_WORDS = re.compile("RngCount|RngStream|BatchStat|batch_stats|[Dd]ropout|unbound axis name")

State = dict[jax.tree_util.KeyPath, object]


def is_likely_cause(error: Exception) -> bool:
    """Whether training mode is the likely cause of an error that f raised."""
    return not isinstance(error, ValueError) and bool(_ERROR_WORDS.search(str(error)))


def state(model: object) -> State:
    """The traced leaves of a callable pytree, in order."""
    leaves = jax.tree.leaves_with_path(model)
    return {path: leaf for path, leaf in leaves if isinstance(leaf, jax.core.Tracer)}


def updates(before: State, model: object) -> dict[int, object]:
    """The new values of the leaves that a call has replaced, by their index in `before`."""
    after = state(model)
    return {
        index: after[path]
        for index, (path, old) in enumerate(before.items())
        if after.get(path, old) is not old
    }


def check(closed: core.ClosedJaxpr, changed: Sequence[int]) -> None:
    """Raise if f keeps running statistics of x, or if its value reads state that it changes.

    The jaxpr returns f's value and then the updated leaves. `changed` has the index of the input
    that each update replaces. It is harmless to write a leaf back unchanged, to record an
    activation, or to count keys that are never used.
    """
    if not changed:
        return
    inputs = [_Dependencies(1 << index) for index in range(len(closed.jaxpr.invars))]
    value, *updates = _follow(closed, inputs)
    for old, new in zip(map(inputs.__getitem__, changed), updates, strict=True):
        is_running_mean = new.sources & inputs[0].sources and new.sources & old.sources
        if new is not old and (is_running_mean or value.sources & old.sources):
            raise ValueError(f"f changes its own state when it is called. {REMEDY}")


@dataclasses.dataclass(frozen=True, eq=False)
class _Dependencies:
    """The inputs that an array depends on. An array passed on unchanged keeps this object."""

    sources: int = 0  # bit i is set if it may depend on input i; input 0 is x


def _follow(body: jaxprs.AnyJaxpr, inputs: Sequence[_Dependencies]) -> list[_Dependencies]:
    return jaxprs.interpret(body, inputs, _results, lambda *_: _Dependencies())


def _results(equation: core.JaxprEqn, inputs: list[_Dependencies]) -> list[_Dependencies]:
    """The dependencies of an equation's results. A scan is iterated to a fixed point."""
    name = equation.primitive.name
    if name in jaxprs.CALLS:
        return _follow(equation.params[jaxprs.CALLS[name]], inputs)
    if name != "scan":
        return [_union(*inputs) for _ in equation.outvars]
    loop = jaxprs.Loop.of(equation)
    _, fixed, carry, stacked = loop.split(inputs)
    while True:
        results = _follow(loop.body, [*fixed, *carry, *stacked])
        grown = [a if a is b else _union(a, b) for a, b in zip(carry, results, strict=False)]
        if [each.sources for each in grown] == [each.sources for each in carry]:
            return grown + results[len(carry) :]
        carry = grown


def _union(*parts: _Dependencies) -> _Dependencies:
    return _Dependencies(functools.reduce(operator.or_, (part.sources for part in parts), 0))
