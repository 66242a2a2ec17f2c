"""Every program that the library launches, noted while it runs on the CPU.

It stands in for `jax.jit`, so call `install` before jaxfourier is imported.
"""

import contextlib
import dataclasses
from collections.abc import Callable
from unittest import mock

import jax
import numpy as np

NOTEBOOK = "notebook"  # the module in which a notebook's cells run, whose programs are noted too

_jit = jax.jit


@dataclasses.dataclass
class Program:
    function: Callable
    options: dict
    arguments: tuple  # (args, kwargs), with shapes for arrays
    launches: int = 0

    @property
    def name(self) -> str:
        function = getattr(self.function, "func", self.function)
        return function.__name__.lstrip("_")


programs: dict[object, Program] = {}
skipped: set[str] = set()  # names of programs that give zeros, being too long for a CPU
loop_waits = 0  # see `count_loop_waits`
_patches = contextlib.ExitStack()
notes_lowered = False  # whether to note programs that are compiled ahead, and may never be launched


def install() -> None:
    def jit(function, **options):
        module = getattr(getattr(function, "func", function), "__module__", "")
        ours = module.startswith("jaxfourier") or module == NOTEBOOK
        return _Recorded(function, options) if ours else _jit(function, **options)

    jax.jit = jit


def count_loop_waits() -> None:
    """From now on, count each test of a `while_loop`'s condition, for which a GPU's host waits."""
    loop = jax.lax.while_loop

    def count(_):
        global loop_waits
        loop_waits += 1

    def while_loop(more, step, carry):
        def counted(carry):
            jax.debug.callback(count, goes_on := more(carry))
            return goes_on

        return loop(counted, step, carry)

    _patches.enter_context(mock.patch.object(jax.lax, "while_loop", while_loop))


def uninstall() -> None:
    jax.effects_barrier()
    jax.jit = _jit
    _patches.close()


class _Recorded:
    """A jitted function that records its calls. `lower` and `compile` return the same object."""

    def __init__(self, function, options):
        self._function, self._options, self._jitted = function, options, _jit(function, **options)

    def lower(self, *args):
        if notes_lowered:
            self._note(args, {})
        return self

    def compile(self, *_):
        return self

    def __call__(self, *args, **kwargs):
        if isinstance(jax.device_put(np.int32(0)), jax.core.Tracer):  # inside another program
            return self._jitted(*args, **kwargs)
        program, traced = self._note(args, kwargs)
        program.launches += 1
        if program.name in skipped:
            return jax.tree.map(
                lambda a: jax.device_put(np.zeros(a.shape, a.dtype)), traced.out_info
            )
        return self._jitted(*args, **kwargs)

    def _note(self, args, kwargs):
        """Return the `Program` for these arguments, added to `programs` if new, and its trace."""
        arguments = jax.tree.map(_shape, (args, kwargs))
        traced = self._jitted.trace(*arguments[0], **arguments[1])
        program = Program(self._function, self._options, arguments)
        # JAX gives the same jaxpr for as long as it would reuse a compiled program.
        return programs.setdefault(traced.jaxpr, program), traced


def _shape(leaf):
    if not isinstance(leaf, jax.Array | np.ndarray | np.generic):
        return leaf
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, weak_type=jax.typeof(leaf).weak_type)
