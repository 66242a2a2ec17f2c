"""Drawing points from a product distribution: independent variables that need not be fair bits."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, sketch, threefry
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.fields import Fields

DENOMINATOR = 2.0**31  # on the device, every probability is a whole multiple of 1/DENOMINATOR


def inverse_cdf(tails: Any, uniform: Any) -> Any:
    """Inverse transform sampling: uniform numbers [m, n] -> the values' positions, int32[m, n].

    tails[i, j] is P(variable i has position j or more), on the same scale as the uniform numbers.
    The result is the last j whose tail exceeds the number. A row of `tails` has length 2^k, so this
    binary search takes k steps. Takes NumPy or JAX arrays.
    """
    xp = np if isinstance(uniform, np.ndarray) else jnp
    take: Any = np.take if xp is np else blocks.take
    n, length = tails.shape
    firsts = length * np.arange(n, dtype=np.int32)[None]
    positions = xp.zeros(uniform.shape, np.int32)
    for bit in reversed(range(bits.log2(length))):
        tried = positions | 1 << bit
        is_first = 2 << bit == length  # all points start at one entry, which needs no gather
        tail = tails[None, :, 1 << bit] if is_first else take(tails.reshape(-1), firsts + tried)
        positions = xp.where(uniform < tail, tried, positions)
    return positions


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Distribution:
    """A product distribution, in the form that the device draws from.

    With a `net`, the uniform numbers come from that digital net, so the points are quasi-random.
    The net has one coordinate for each variable, after a spare one that `for_redraws` uses.
    """

    tails: Array  # uint32[n, 2^k], as in `inverse_cdf`, in units of 1/DENOMINATOR
    fields: Fields
    net: Array | None = None  # uint32[1 + depth, 1 + n]: a shift, and then the generators

    def draw(self, key: Array, stream: Int, size: int) -> jax.Array:
        """uint32[size, words]: the packed points of chunk number `stream`."""
        if self.net is None:
            uniform = threefry.words(key, stream, size, len(self.tails))
        else:
            net, rows = jnp.asarray(self.net)[:, 1:], stream * size + lax.iota(np.int32, size)
            uniform = loops.materialised(sketch.span(net[None, 1:], rows) ^ net[:1])
        positions = inverse_cdf(self.tails, uniform >> 1)
        return self.fields.pack(
            positions if self.fields.is_one_bit_each else loops.materialised(positions)
        )

    def for_redraws(self) -> "Distribution":
        """The distribution from which a variable of a point gets a new value.

        With a net, all variables take the spare coordinate. They can share it, because each copy of
        a point has only one variable redrawn.
        """
        if self.net is None:
            return self
        return dataclasses.replace(self, net=jnp.broadcast_to(self.net[:, :1], self.net.shape))
