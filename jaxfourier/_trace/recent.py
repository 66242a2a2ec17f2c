"""A small cache that drops what was used longest ago. It is keyed by the structure of f."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """Unlike `functools.lru_cache`, it keeps nothing of what a value was built from."""

    def __init__(self, capacity: int) -> None:
        self.values: collections.OrderedDict[Hashable, Value] = collections.OrderedDict()
        self._capacity, self._lock = capacity, threading.Lock()

    def get(self, key: Hashable | None, build: Callable[[], Value]) -> Value:
        """With no key, the value is built anew and not kept."""
        if key is None:
            return build()
        value = self.values.pop(key, None)
        if value is None:
            value = build()
        with self._lock:
            self.values[key] = value
            if len(self.values) > self._capacity:
                self.values.popitem(last=False)
        return value
