"""The `@kernel` decorator, and compiling ahead.

Compiling is most of a first call, so kernels compile with few optimisations and side by side.
"""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, ParamSpec, TypeVar

import jax

from jaxfourier._kernels.device import Device
from jaxfourier._kernels.shapes import Shapes

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Options = dict[str, Any]
Programs = Callable[[Shapes], Iterable[jax.stages.Lowered]]

_started: set[tuple[Programs, Shapes]] = set()

# XLA leaves half of a CPU's vector unit idle by default. Other devices ignore this.
WIDE_VECTORS: Options = {"xla_cpu_prefer_vector_width": 512}

_LIGHT: dict[str, Options] = {
    # These cut the compile time by a third. A kernel's loops are over small blocks, which gain
    # nothing from threads, and each value hoisted out of one would be compiled apart.
    "cpu": WIDE_VECTORS
    | {
        "xla_backend_optimization_level": 1,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion",
    },
    # Tuning compiles every fusion at least twice. Untuned products are safest left to cuBLAS.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}


class Kernel(Generic[Arguments, Result]):
    """A jitted function. The argument `device` is static, and those in `donated` are donated."""

    def __init__(self, function: Callable[Arguments, Result], donated: tuple[str, ...]) -> None:
        static = [name for name in inspect.signature(function).parameters if name == "device"]
        jit = functools.partial(jax.jit, function, static_argnames=static, donate_argnames=donated)
        self._plain = jit()
        self._light = {name: jit(compiler_options=options) for name, options in _LIGHT.items()}

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._choose(args[0])(*args, **kwargs)

    def lower(self, *args: object) -> jax.stages.Lowered:
        return self._choose(args[0]).lower(*args)

    def _choose(self, first: object) -> jax.stages.Wrapped:
        if isinstance(first, jax.core.Tracer):  # only an outermost jit may carry options
            return self._plain
        return self._light.get(Device.current().platform, self._plain)


def kernel(*donated: str) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    """Decorate a function as a `Kernel`. Inside a trace, its first argument must be traced."""
    return functools.partial(Kernel, donated=donated)


@contextlib.contextmanager
def compiling(shapes: Shapes, *families: Programs) -> Iterator[Callable[[], None]]:
    """Yields a function that starts to compile a size class's programs.

    They compile while the block runs, which waits for them at its end. A jitted call finds its
    program in JAX's own cache, or waits for it there.
    """
    missing = [family for family in families if (family, shapes) not in _started]
    with ThreadPoolExecutor(os.cpu_count()) as pool:

        def start() -> None:
            for family in missing:
                for lowered in family(shapes):
                    pool.submit(lowered.compile)
                _started.add((family, shapes))

        yield start
