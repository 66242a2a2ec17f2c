"""Making all the processes of a mesh take the same decision, by sharing the first one's values.

Each process analyses the answers for itself, and a GPU adds in no fixed order. If two of them
branched apart on their own roundings, one would wait for ever in a sum that the other never joins.
"""

import functools
import pickle
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfourier._kernels import bits
from jaxfourier._query import placement

Value = TypeVar("Value")

_LEAST_WORDS = 2**10  # each length compiles once


def is_first(mesh: Mesh | None) -> bool:
    """Whether this process is the one whose values count."""
    return mesh is None or mesh.devices.flat[0].process_index == jax.process_index()


def first_value(value: Value, mesh: Mesh | None) -> Value:
    """The first process's `value`. Every process of the mesh must call this at the same point."""
    if mesh is None or not mesh.is_multi_process:
        return value
    octets = pickle.dumps(value) if is_first(mesh) else b""
    length = int(_spread(np.array([len(octets)], np.uint32), mesh)[0])
    room = 4 * max(_LEAST_WORDS, bits.ceil_pow2(length / 4))
    return pickle.loads(_spread(np.frombuffer(octets.ljust(room), np.uint32), mesh).tobytes())


def _spread(words: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The first device's words, as a sum to which the others add zeros."""
    mesh, first = placement.flat(mesh), mesh.devices.flat[0]
    rows = [jax.device_put(words[None] * (d == first), d) for d in mesh.local_devices]
    sharding = NamedSharding(mesh, PartitionSpec(placement.AXIS))
    stacked = jax.make_array_from_single_device_arrays((mesh.size, len(words)), sharding, rows)
    add = jax.jit(_add_rows, out_shardings=placement.whole(mesh))
    return np.asarray(add(stacked).addressable_data(0))


_add_rows = functools.partial(jnp.sum, axis=0, dtype=jnp.uint32)
