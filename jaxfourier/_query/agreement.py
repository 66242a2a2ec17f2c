"""Making all the processes of a mesh take the same decision, by sharing the first one's values.

Each process analyses the answers for itself, and a GPU adds in no fixed order. If rounding sent two
processes down different branches, one would wait for ever in a sum that the other never joins.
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

_MIN_WORDS = 2**10  # a message is padded to a power of two from here, as each length compiles anew


class Processes:
    """The processes that share a mesh. With no mesh, there is only the current process."""

    def __init__(self, mesh: Mesh | None) -> None:
        if mesh is not None and not isinstance(mesh, Mesh):
            raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
        self.mesh, self._is_alone = mesh, mesh is None or not mesh.is_multi_process
        self.is_first = mesh is None or mesh.devices.flat[0].process_index == jax.process_index()

    def agree(self, value: Value) -> Value:
        """Return the first process's `value`. Every process must call this at the same point."""
        if self.mesh is None or self._is_alone:
            return value
        message = pickle.dumps(value) if self.is_first else b""
        length = int(_broadcast(np.array([len(message)], np.uint32), self.mesh)[0])
        padded_bytes = 4 * max(_MIN_WORDS, bits.ceil_pow2(length / 4))
        words = _broadcast(np.frombuffer(message.ljust(padded_bytes), np.uint32), self.mesh)
        return pickle.loads(words.tobytes())

    def stop_agreeing(self) -> None:
        """Make `agree` local from now on: after Ctrl-C, the other processes may never call it."""
        self._is_alone = True


def _broadcast(words: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Return the first device's words in every process, as a sum to which the others add zeros."""
    mesh, first = placement.flat(mesh), mesh.devices.flat[0]
    rows = [jax.device_put(words[None] * (d == first), d) for d in mesh.local_devices]
    sharding = NamedSharding(mesh, PartitionSpec(placement.AXIS))
    stacked = jax.make_array_from_single_device_arrays((mesh.size, len(words)), sharding, rows)
    add = jax.jit(_add_rows, out_shardings=placement.whole(mesh))
    return np.asarray(add(stacked).addressable_data(0))


_add_rows = functools.partial(jnp.sum, axis=0, dtype=jnp.uint32)
