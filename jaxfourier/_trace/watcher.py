"""Watching the user's Python code while JAX traces it.

The watcher counts calls, from which `retracing` learns whether JAX skipped a function because it
had a cached trace. It also finds the random generators that the code may draw from.
"""

import collections
import contextlib
import functools
import itertools
import pickle
import random
import sys
from collections.abc import Iterator
from types import BuiltinMethodType, CodeType, FrameType, MethodType
from typing import Any

import numpy as np

# The packages whose code is not the user's.
_LIBRARIES = {"jax", "jaxlib", "jaxfourier", "numpy", "ml_dtypes", "opt_einsum"}
_LIBRARIES |= sys.stdlib_module_names
_ITEMS = 32  # how many items of a dict, a list or a tuple are searched for generators
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_ENTROPY = random.SystemRandom.getrandbits.__code__  # runs when a generator is seeded by the system


class Watcher(contextlib.AbstractContextManager["Watcher"]):
    """Within its `with` block, counts calls of the user's functions and collects generators."""

    def __init__(self) -> None:
        self.counts = collections.Counter[CodeType]()
        self._generators: dict[int, object] = {}
        self._has_entropy = False

    def __enter__(self) -> "Watcher":
        self._debugger = sys.gettrace()
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._debugger)

    def generator_states(self) -> object:
        """A snapshot of the generators' states. Two snapshots differ if f drew between them.

        If f used the system's entropy, no two snapshots are equal.
        """
        return object() if self._has_entropy else pickle.dumps(list(self._generators.values()))

    def _on_call(self, frame: FrameType, event: str, _: object) -> None:
        """The `sys.settrace` hook, which Python calls on entering any function."""
        if _is_library(frame.f_globals.get("__name__")):
            if frame.f_code is _ENTROPY:  # as when NumPy seeds a new generator
                self._has_entropy = True
            return
        if frame.f_back and frame.f_back.f_code.co_filename.endswith("monitoring.py"):
            return  # a jax.monitoring listener, which is called more often in a first trace
        code = frame.f_code
        self.counts[code] += 1
        if self.counts[code] == 1:
            self._generators |= {id(generator): generator for generator in _generators(frame)}


@functools.cache
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES or str(module).startswith("namedtuple_")


def _generators(frame: FrameType) -> Iterator[object]:
    """The generators that a function can reach from its locals and the globals that it names.

    It looks two levels into attributes and containers, and at the owners of bound methods.
    """
    names = frame.f_code.co_names
    values: list[Any] = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    for _ in range(2):  # as deep as np.random.uniform
        for owner in {id(value): value for value in values}.values():
            if type(owner) in (dict, list, tuple):
                values += itertools.islice(owner.values() if type(owner) is dict else owner, _ITEMS)
            with contextlib.suppress(AttributeError, TypeError):
                values += map(object.__getattribute__(owner, "__dict__").get, names)
    values += [value.__self__ for value in values if type(value) in (MethodType, BuiltinMethodType)]
    return (value for value in values if type(value) in _GENERATORS)
