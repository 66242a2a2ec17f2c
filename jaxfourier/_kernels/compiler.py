"""The `@kernel` decorator, and compiling ahead.

Compiling is most of a first call, so kernels compile with few optimisations, on parallel threads.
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
Programs = Callable[[Shapes], Iterable[jax.stages.Lowered]]  # lowers a module's kernels for a class

_started: set[tuple[Programs, Shapes]] = set()  # what `compiling` has already submitted

# XLA leaves half of a CPU's vector unit idle by default. Other devices ignore this.
WIDE_VECTORS: Options = {"xla_cpu_prefer_vector_width": 512}

_QUICK_OPTIONS: dict[str, Options] = {
    # These cut the compile time by a third. A kernel loops over small blocks, which gain nothing
    # from threads, and each value hoisted out of a loop would be compiled as one more fused kernel.
    "cpu": WIDE_VECTORS
    | {
        "xla_backend_optimization_level": 1,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion",
    },
    # Autotuning compiles every fusion at least twice. Without it, cuBLAS is a safer choice for
    # matrix products than Triton.
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}


class Kernel(Generic[Arguments, Result]):
    """A function jitted with options that make it quick to compile.

    An argument named `device` is static, and those named in `donated` give up their buffers.
    """

    def __init__(self, function: Callable[Arguments, Result], donated: tuple[str, ...]) -> None:
        static = [name for name in inspect.signature(function).parameters if name == "device"]
        jit = functools.partial(jax.jit, function, static_argnames=static, donate_argnames=donated)
        self._plain = jit()
        self._quick = {
            name: jit(compiler_options=options) for name, options in _QUICK_OPTIONS.items()
        }

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._choose(args[0])(*args, **kwargs)

    def lower(self, *args: object) -> jax.stages.Lowered:
        return self._choose(args[0]).lower(*args)

    def _choose(self, first: object) -> jax.stages.Wrapped:
        if isinstance(first, jax.core.Tracer):  # only an outermost jit may carry options
            return self._plain
        return self._quick.get(Device.current().platform, self._plain)


def kernel(*donated: str) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    """Decorate a function as a `Kernel` that donates the named arguments.

    Inside a trace its first argument must be traced, since a `Kernel` detects a trace from that.
    """
    return functools.partial(Kernel, donated=donated)


@contextlib.contextmanager
def compiling(shapes: Shapes, *families: Programs) -> Iterator[Callable[[], None]]:
    """Yield a function that starts compiling these kernels for `shapes` on background threads.

    The `with` block runs meanwhile, and waits for the threads at its end. A call of a kernel finds
    its program in JAX's own cache, or waits for it there.
    """
    missing = [family for family in families if (family, shapes) not in _started]
    with ThreadPoolExecutor(os.cpu_count()) as pool:

        def start() -> None:
            for family in missing:
                for lowered in family(shapes):
                    pool.submit(lowered.compile)
                _started.add((family, shapes))

        yield start
