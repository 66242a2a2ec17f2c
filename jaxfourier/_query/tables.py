"""Tables of sketches for several outputs: f is queried once, and each table is copied out."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Block, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import COLUMNS, Shapes

_ROW_BLOCK = 256  # rows that a CPU copies in one step: 32 KB, which fits its cache


def shape_for_all(shapes: Shapes) -> tuple[int, int, int]:
    """The shape of the array that holds the tables of all outputs."""
    return shapes.outputs, shapes.rows, COLUMNS


@kernel("into")
def pick(
    into: jax.Array, tables: jax.Array, output: Int, kept: Int, rows: Int, device: Device
) -> jax.Array:
    """Copy rows `kept` to at least `rows` of tables[output] into `into`, which is donated."""

    def copy(block: Block, into: jax.Array) -> jax.Array:
        corner, size = (output, block.start, np.int32(0)), (1, block.size, COLUMNS)
        part = lax.dynamic_slice(tables, corner, size, allow_negative_indices=False)
        return block.write(into, jnp.where((block.rows < kept)[:, None], block.read(into), part[0]))

    return blocks.over_blocks(copy, into, rows, device.block(_ROW_BLOCK, len(into)), len(into))


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """The programs that `Steps.tables` will need, lowered so that they can be compiled ahead."""
    if shapes.outputs > 1:
        into, tables = (jax.ShapeDtypeStruct(shape_for_all(shapes)[i:], np.float32) for i in (1, 0))
        yield blocks.zeros.lower(tables.shape, jnp.float32)
        yield pick.lower(into, tables, *[np.int32(0)] * 3, shapes.device)
