"""`lax`'s loops and branches, wrapped so that they also run inside a user's `shard_map`.

There a value's type includes the mesh axes over which it varies, and a loop's carry must keep its
type. Our carries start as constants, and vary once they meet a key or f's weights. So each wrapper
first casts the carry to the type that it will end with.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Carry = TypeVar("Carry")
Item = TypeVar("Item")

# On a CPU, older versions of XLA remove `optimization_barrier` before they fuse.
_DROPS_BARRIERS = jax.__version_info__ < (0, 11, 1)


def while_(more: Callable[[Carry], object], step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """`lax.while_loop`."""

    def varying_step(carry: Carry) -> Carry:  # if the test varies over an axis, so does the carry
        return jax.tree.map(lambda leaf: _varying(leaf, _axes(more(carry))), step(carry))

    body = varying_step if _in_shard_map() else step
    return lax.while_loop(more, body, _with_final_type(body, carry))


def repeat(
    count: jax.Array | np.integer | int,
    step: Callable[[jax.Array, Carry], Carry],
    carry: Carry,
    unroll: int | None = None,
) -> Carry:
    """Run carry = step(turn, carry) for turn in range(count). Differentiable if count is static."""
    if isinstance(count, jax.Array):
        return while_(
            lambda state: state[0] < count,
            lambda state: (state[0] + 1, step(*state)),
            (jnp.int32(0), carry),
        )[1]
    if not count:  # do not trace the step, which might fail on empty arrays
        return carry
    carry = _with_final_type(lambda carry: step(jnp.int32(0), carry), carry)
    return lax.fori_loop(  # with x64 on, the turn comes as an int64
        0, int(count), lambda turn, c: step(jnp.int32(turn), c), carry, unroll=unroll
    )


def scan(step: Callable[[Carry, Item], Carry], carry: Carry, items: Item) -> Carry:
    """Run carry = step(carry, item) along the first axis of `items`, and return the last carry."""

    def any_step(carry: Carry) -> Carry:
        # Only types matter here. The sum has an item's type, even if there are no items.
        return step(carry, jax.tree.map(lambda array: array.sum(0, array.dtype), items))

    carry = _with_final_type(any_step, carry)
    return lax.scan(lambda *given: (step(*given), None), carry, items)[0]


def branch(
    test: jax.Array | np.bool_, yes: Callable[[], jax.Array], no: Callable[[], jax.Array]
) -> jax.Array:
    """`lax.cond`."""
    if not _in_shard_map():
        return lax.cond(test, yes, no)
    axes = _axes(test).union(*map(_axes_of_type, jax.make_jaxpr(lambda: (yes(), no()))().out_avals))
    return lax.cond(test, lambda: _varying(yes(), axes), lambda: _varying(no(), axes))


def materialised(array: jax.Array) -> jax.Array:
    """The same array, which XLA must compute once and write to memory.

    Otherwise XLA may fuse it into the operations that read it, and recompute an entry at every use.
    """
    if _DROPS_BARRIERS and jax.default_backend() == "cpu":  # XLA never fuses across a loop
        return repeat(2, lambda _, same: lax.optimization_barrier(same), array)
    return lax.optimization_barrier(array)


def _with_final_type(step: Callable[[Carry], Carry], carry: Carry) -> Carry:
    """The carry, cast to vary over every mesh axis that any number of steps would add."""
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
    """The mesh axes over which a value varies."""
    return _axes_of_type(jax.typeof(value))


# Older JAX, such as 0.7.2, has other names for what these two functions use.
def _axes_of_type(aval: Any) -> frozenset[str]:
    return aval.mat.varying if hasattr(aval, "mat") else aval.vma


def _varying(value: jax.Array, axes: frozenset[str]) -> jax.Array:
    """The value, cast to vary over these mesh axes too."""
    new = tuple(axes - _axes(value))
    if hasattr(lax, "pcast"):
        return lax.pcast(value, new, to="varying")
    return lax.pvary(value, new)  # type: ignore[attr-defined]
