"""Where arrays live. Drivers work on one device, and only the queries go to a mesh."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def driver(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that runs on the host: outside any trace, and any `jax.set_mesh`."""

    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if isinstance(jax.device_put(0), jax.core.Tracer):
            raise ValueError("this function cannot be traced; under jit, use jaxfourier.pure")
        if jax.sharding.get_abstract_mesh().empty:
            return function(*args, **kwargs)
        with jax.set_mesh(Mesh(np.empty((), object), ())):
            return function(*args, **kwargs)

    return wrapper


def gather(leaf: Any) -> Any:
    """Bring an array that lies on a mesh to one device, whole."""
    if isinstance(leaf, jax.core.Tracer):
        raise ValueError("f holds traced arrays; under vmap, use jaxfourier.pure")
    if not isinstance(leaf, jax.Array) or isinstance(leaf.sharding, SingleDeviceSharding):
        return leaf
    if not (leaf.is_fully_addressable or leaf.is_fully_replicated):
        raise ValueError("f's arrays are split across processes; replicate them first")
    return jax.device_put(jax.device_get(leaf))


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copy arrays to this process's devices. Every process holds the same, so none are sent."""
    sharding = NamedSharding(mesh, PartitionSpec())

    def place(array: Any) -> jax.Array:
        copies = [jax.device_put(array, device) for device in mesh.local_devices]
        return jax.make_array_from_single_device_arrays(copies[0].shape, sharding, copies)

    return jax.tree.map(place, tree)
