"""Drawing points whose variables are independent, but are not fair bits."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, sketch, threefry
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.fields import Fields

STEPS = 2.0**31  # the device draws with chances that are whole multiples of one over this


def invert(tails: Any, uniform: Any) -> Any:
    """[m, n] of uniform numbers -> int32[m, n]: the last position whose tail is over each.

    tails[i, j] is the chance that variable i has position j or more, in the numbers' own range. Its
    rows have a length of 2^k, so a binary search takes k steps.
    """
    xp = np if isinstance(uniform, np.ndarray) else jnp
    take: Any = np.take if xp is np else blocks.take
    n, length = tails.shape
    firsts = length * np.arange(n, dtype=np.int32)[None]
    positions = xp.zeros(uniform.shape, np.int32)
    for bit in reversed(range(bits.log2(length))):
        tried = positions | 1 << bit
        is_first = 2 << bit == length
        tail = tails[None, :, 1 << bit] if is_first else take(tails.reshape(-1), firsts + tried)
        positions = xp.where(uniform < tail, tried, positions)
    return positions


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Law:
    """The chances of each variable's values. With a `net`, the points are quasi-random."""

    tails: Array  # uint32[n, 2^k], as in `invert`, in units of 1/STEPS
    fields: Fields
    net: Array | None = None  # uint32[1 + depth, 1 + n]: a shift, and then the generators

    def draw(self, key: Array, stream: Int, size: int) -> jax.Array:
        """uint32[size, words]: one chunk of points."""
        if self.net is None:
            uniform = threefry.words(key, stream, size, len(self.tails))
        else:
            net, rows = jnp.asarray(self.net)[:, 1:], stream * size + lax.iota(np.int32, size)
            uniform = loops.stored(sketch.span(net[None, 1:], rows) ^ net[:1])
        positions = invert(self.tails, uniform >> 1)
        return self.fields.pack(
            positions if self.fields.is_one_bit_each else loops.stored(positions)
        )

    def for_redraws(self) -> "Law":
        """A net's spare coordinate redraws every variable, since they are redrawn one at a time."""
        if self.net is None:
            return self
        return dataclasses.replace(self, net=jnp.broadcast_to(self.net[:, :1], self.net.shape))
