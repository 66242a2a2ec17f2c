"""Telling a model in training mode, which is flax's default, by what it does to its state."""

import re

import jax
from jax.extend import core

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


def check(jaxpr: core.Jaxpr, changed: set[int]) -> None:
    """Raise if the state learns from x, or if f's value reads state that each call changes.

    The jaxpr gives the value and then the updates. `changed` numbers the inputs that they replace.
    A recurrent layer may count up a key that it never uses, and that is harmless.
    """
    if changed and (_reached(jaxpr, changed)[0] or any(_reached(jaxpr, {0})[1:])):
        raise ValueError(f"f changes its own state when it is called. {REMEDY}")


def _reached(jaxpr: core.Jaxpr, inputs: set[int]) -> list[bool]:
    """Whether each result may depend on these inputs."""
    reached = {id(jaxpr.invars[i]) for i in inputs}
    for equation in jaxpr.eqns:
        if not reached.isdisjoint(map(id, equation.invars)):
            reached.update(map(id, equation.outvars))
    return [id(atom) in reached for atom in jaxpr.outvars]
