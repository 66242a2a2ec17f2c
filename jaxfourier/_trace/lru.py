"""A least-recently-used cache, for values that are keyed by the structure of f."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")

_CAPACITY = 64  # entries; the largest are compiled programs, of a few megabytes each


class LruCache(Generic[Value]):
    """Unlike `functools.lru_cache`, it holds no arguments, so the user's model can be freed."""

    def __init__(self, capacity: int = _CAPACITY) -> None:
        self.values: collections.OrderedDict[Hashable, Value] = collections.OrderedDict()
        self._capacity, self._lock = capacity, threading.Lock()

    def get(self, key: Hashable | None, build: Callable[[], Value]) -> Value:
        """The cached value, or else `build()`. With a key of None, nothing is cached."""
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
