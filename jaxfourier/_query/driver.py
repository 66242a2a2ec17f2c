"""The `@driver` decorator.

A driver is a public function whose loop runs on the host, so it cannot be traced. It works on one
device, and only its queries go to a mesh.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import checks

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def is_traced(*trees: object) -> bool:
    """Whether jit or a loop is tracing, or any of these arrays is traced, as under vmap."""
    return checks.holds_tracer(jax.device_put(np.int32(0)), trees)


def driver(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function refuse to be traced, and run outside any `set_mesh` or `disable_jit`."""
    return _on_host(function, f"under jit or vmap, use jaxfourier.pure.{function.__name__}")


def driver_without_pure_form(
    nearest: str | None = None,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`driver` for a function that `jaxfourier.pure` lacks. Its error may suggest `nearest`."""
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
