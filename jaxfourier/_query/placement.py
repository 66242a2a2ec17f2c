"""Moving arrays to and from a mesh."""

from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfourier._core import checks

Tree = TypeVar("Tree")

AXIS = "queries"  # the one axis of a flattened mesh


def gather(leaf: Tree) -> Tree | jax.Array:
    """Bring an array that lies on a mesh to one device, whole. Any other leaf is left as it is."""
    if isinstance(leaf, jax.core.Tracer):
        raise checks.NotTraceable("f's arrays cannot be traced")
    if not isinstance(leaf, jax.Array) or not _lies_on_a_mesh(leaf):
        return leaf
    if not (leaf.is_fully_addressable or leaf.is_fully_replicated):
        raise ValueError("f's arrays are split across processes; replicate them first")
    return jax.device_put(jax.device_get(leaf))


def _lies_on_a_mesh(array: jax.Array) -> bool:
    return isinstance(array.sharding, NamedSharding) or len(array.devices()) > 1


def flat(mesh: Mesh) -> Mesh:
    """The same devices along one axis."""
    return Mesh(mesh.devices.reshape(-1), (AXIS,))


def whole(mesh: Mesh) -> NamedSharding:
    """The sharding that gives every device the whole array."""
    return NamedSharding(mesh, PartitionSpec())


def replicate(tree: Tree, mesh: Mesh) -> Tree:
    """Copy arrays to every device. All processes hold the same, so each fills only its own."""

    def place(array: jax.Array | np.ndarray) -> jax.Array:
        copies = [jax.device_put(array, device) for device in mesh.local_devices]
        return jax.make_array_from_single_device_arrays(copies[0].shape, whole(mesh), copies)

    return jax.tree.map(place, tree)
