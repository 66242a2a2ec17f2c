"""Loops and branches that also run inside a user's `shard_map`.

There the type of a value tells over which axes of the mesh it varies, and a loop must keep the type
of its carry. Ours start from constants, and come to vary with a key or with f's weights.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Carry = TypeVar("Carry")
Item = TypeVar("Item")

_DROPS_BARRIERS = jax.__version_info__ < (0, 11, 1)  # on a CPU, before it fuses


def while_(more: Callable[[Carry], object], step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """`lax.while_loop`."""

    def guarded(carry: Carry) -> Carry:  # a count of turns that varies makes all else vary
        return jax.tree.map(lambda leaf: _varying(leaf, _axes(more(carry))), step(carry))

    body = guarded if _in_shard_map() else step
    return lax.while_loop(more, body, _settled(body, carry))


def repeat(
    count: jax.Array | np.integer | int,
    step: Callable[[jax.Array, Carry], Carry],
    carry: Carry,
    unroll: int | None = None,
) -> Carry:
    """`step(turn, carry)` for each turn. A count that is not traced gives it a gradient."""
    if isinstance(count, jax.Array):
        return while_(
            lambda state: state[0] < count,
            lambda state: (state[0] + 1, step(*state)),
            (jnp.int32(0), carry),
        )[1]
    if not count:  # a step might not even trace, on arrays of no rows
        return carry
    carry = _settled(lambda carry: step(jnp.int32(0), carry), carry)
    return lax.fori_loop(  # with x64 on, the turn comes as an int64
        0, int(count), lambda turn, c: step(jnp.int32(turn), c), carry, unroll=unroll
    )


def fold(step: Callable[[Carry, Item], Carry], carry: Carry, items: Item) -> Carry:
    """`step(carry, item)` along the first axis of `items`."""

    def any_step(carry: Carry) -> Carry:
        return step(carry, jax.tree.map(lambda array: array.sum(0, array.dtype), items))

    carry = _settled(any_step, carry)
    return lax.scan(lambda *given: (step(*given), None), carry, items)[0]


def branch(
    test: jax.Array | np.bool_, yes: Callable[[], jax.Array], no: Callable[[], jax.Array]
) -> jax.Array:
    """`lax.cond`."""
    if not _in_shard_map():
        return lax.cond(test, yes, no)
    axes = _axes(test).union(*map(_axes_of_type, jax.make_jaxpr(lambda: (yes(), no()))().out_avals))
    return lax.cond(test, lambda: _varying(yes(), axes), lambda: _varying(no(), axes))


def stored(array: jax.Array) -> jax.Array:
    """Work the array out once. Fused with its users, each entry is worked out at every use."""
    if _DROPS_BARRIERS and jax.default_backend() == "cpu":  # but nothing fuses through a loop
        return repeat(2, lambda _, same: lax.optimization_barrier(same), array)
    return lax.optimization_barrier(array)


def _settled(step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """The carry, with the type that any number of steps would give it."""
    while _in_shard_map():
        leaves, tree = jax.tree.flatten(carry)
        after = list(map(_axes_of_type, jax.make_jaxpr(step)(carry).out_avals))
        if all(axes <= _axes(leaf) for leaf, axes in zip(leaves, after, strict=True)):
            break
        carry = jax.tree.unflatten(tree, map(_varying, leaves, after))
    return carry


def _in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def _axes(value: object) -> frozenset[str]:
    return _axes_of_type(jax.typeof(value))


# Older JAX, such as 0.7.2, has other names for what these two functions use.
def _axes_of_type(aval: Any) -> frozenset[str]:
    return aval.mat.varying if hasattr(aval, "mat") else aval.vma


def _varying(value: jax.Array, axes: frozenset[str]) -> jax.Array:
    new = tuple(axes - _axes(value))
    if hasattr(lax, "pcast"):
        return lax.pcast(value, new, to="varying")
    return lax.pvary(value, new)  # type: ignore[attr-defined]
