"""Watching the user's Python while JAX traces it: what runs, and which generators it can reach."""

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

_LIBRARIES = {"jax", "jaxlib", "jaxfourier", "numpy", "ml_dtypes", "opt_einsum"}
_LIBRARIES |= sys.stdlib_module_names
_ITEMS = 32  # of a dict or a list, among which a generator is looked for
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_ENTROPY = random.SystemRandom.getrandbits.__code__


class Calls(contextlib.AbstractContextManager["Calls"]):
    """Counts the calls of the user's Python, and notes the generators that it can reach."""

    def __init__(self) -> None:
        self.counts = collections.Counter[CodeType]()
        self._generators: dict[int, object] = {}
        self._has_entropy = False

    def __enter__(self) -> "Calls":
        self._debugger = sys.gettrace()
        sys.settrace(self._note)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._debugger)

    def draws(self) -> object:
        """The generators' states, which any draw changes. The system's is never the same."""
        return object() if self._has_entropy else pickle.dumps(list(self._generators.values()))

    def _note(self, frame: FrameType, event: str, _: object) -> None:
        if _is_library(frame.f_globals.get("__name__")):
            if frame.f_code is _ENTROPY:  # as when NumPy seeds a new generator
                self._has_entropy = True
            return
        if frame.f_back and frame.f_back.f_code.co_filename.endswith("monitoring.py"):
            return  # a listener of jax.monitoring, which hears more of a first trace
        code = frame.f_code
        self.counts[code] += 1
        if self.counts[code] == 1:
            self._generators |= {id(generator): generator for generator in _generators(frame)}


@functools.cache
def _is_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES or str(module).startswith("namedtuple_")


def _generators(frame: FrameType) -> Iterator[object]:
    """Those that a call's code names, as a variable, a part of one, or a bound method."""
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
