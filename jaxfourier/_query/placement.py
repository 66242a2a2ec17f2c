"""The `@driver` decorator, and moving arrays to and from a mesh.

A driver is a public function whose loop runs on the host. It works on one device, and only its
queries go to a mesh.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxfourier._core import checks

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Tree = TypeVar("Tree")

AXIS = "queries"  # the one axis of a flattened mesh


def is_traced(*trees: object) -> bool:
    """Whether jit or a loop is tracing, or any of these arrays is traced, as under vmap."""
    return checks.holds_tracer(jax.device_put(np.int32(0)), trees)


def driver(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Mark a function that runs on the host: outside any trace, `set_mesh` or `disable_jit`."""
    return _on_host(function, f"under jit or vmap, use jaxfourier.pure.{function.__name__}")


def driver_without_pure_form(
    nearest: str | None = None,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """As `driver`, where `jaxfourier.pure` has no function of that name, but maybe `nearest`."""
    remedy = "it has no fixed-shape form, so loop in Python"
    remedy += f", or use jaxfourier.pure.{nearest}" if nearest else ""
    return lambda function: _on_host(function, remedy)


def _on_host(function: Callable[Arguments, Result], remedy: str) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if is_traced([argument for argument in args if isinstance(argument, jax.Array)]):
            raise ValueError(f"{function.__name__} cannot be traced; {remedy}")
        with contextlib.ExitStack() as settings:
            settings.enter_context(jax.disable_jit(False))
            if not jax.sharding.get_abstract_mesh().empty:
                settings.enter_context(jax.set_mesh(Mesh(np.empty((), object), ())))
            try:
                return function(*args, **kwargs)
            except checks.NotTraceable as error:
                raise ValueError(f"{error} in {function.__name__}; {remedy}") from None

    return wrapper


def gather(leaf: Tree) -> Tree | jax.Array:
    """Bring an array that lies on a mesh to one device, whole."""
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
    """Copy arrays to this process's devices. Every process holds the same, so none are sent."""

    def place(array: jax.Array | np.ndarray) -> jax.Array:
        copies = [jax.device_put(array, device) for device in mesh.local_devices]
        return jax.make_array_from_single_device_arrays(copies[0].shape, whole(mesh), copies)

    return jax.tree.map(place, tree)
