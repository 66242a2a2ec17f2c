"""`HostTarget`: a batched function that runs in Python, and that JAX never traces."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import frames
from jaxfourier._core.half import widened
from jaxfourier._core.storage import Names
from jaxfourier._host.cache import Cache
from jaxfourier._kernels import bits

_ENCODINGS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "signs": bits.unpack_signs,
    "bits": lambda points, n: bits.unpack_masks(points, n).astype(np.int32),
    "words": bits.trimmed,
}


@dataclasses.dataclass(frozen=True, eq=False)
class HostTarget:
    """A function from float32[m, n] of ±1 to m values or vectors, which JAX never traces."""

    function: Callable[..., Any]
    batch_size: int = 4096
    names: Names = None
    n: int | None = None
    output_names: Names = None
    random: bool = False
    cache: Cache | None = None
    encoding: str = "signs"  # of the points that the function takes; or "bits", or "words"
    idle: tuple[int, ...] = ()  # variables that are known not to matter

    def __post_init__(self) -> None:
        if self.random and self.cache:
            raise ValueError(
                "a random target needs fresh noise for each query, so it cannot keep its answers; "
                "leave cache out"
            )

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate one point or a batch, in float64."""
        if isinstance(x, jax.core.Tracer):
            raise ValueError("a host function cannot be traced; pass it to a search directly")
        signs = np.asarray(x, np.float32)
        if self.n is not None and (signs.shape[-1:] != (self.n,) or (np.abs(signs) != 1).any()):
            raise ValueError(
                f"this target takes points of {self.n} entries, each +1 (absent) or -1 (present), "
                f"and not {np.array2string(signs, threshold=8)}"
            )
        if signs.ndim == 1:
            return self(signs[None])[0]
        if not len(signs):
            return np.zeros(0)
        n, starts = signs.shape[1], range(self.batch_size, len(signs), self.batch_size)

        def ask(points: np.ndarray) -> np.ndarray:
            return self.evaluate(points, n)[0]

        if self.encoding != "signs" or (np.abs(signs) == 1).all():
            batches = np.split(bits.pack_masks(signs < 0), starts)
            parts = [self.cache.answer(b, n, ask) if self.cache else ask(b) for b in batches]
        else:
            parts = [self._batch(batch.copy())[0] for batch in np.split(signs, starts)]
        values = np.concatenate(parts)
        return values[:, 0] if values.shape[1] == 1 else values

    def evaluate(self, points: np.ndarray, n: int) -> tuple[np.ndarray, Names]:
        """At packed points: float64[rows, outputs], and the columns' names of any data frame."""
        x = _ENCODINGS[self.encoding](points, n)
        starts = range(self.batch_size, len(x), self.batch_size)
        parts = [self._batch(batch) for batch in np.split(x, starts)]
        return np.concatenate([values for values, _ in parts]), parts[0][1]

    def _batch(self, x: np.ndarray) -> tuple[np.ndarray, Names]:
        output = self.function(x)
        return as_rows(output, len(x)), tuple(map(str, getattr(output, "columns", ()))) or None


def as_rows(output: Any, count: int) -> np.ndarray:
    """What a host function gave for so many rows, as float64[rows, outputs]."""
    values = widened(frames.as_numbers(output, true=-1))
    if count == 1 and values.ndim < 2:
        values = values.reshape(1, -1)  # a `squeeze` in the function leaves no axis of rows
    has_rows = values.shape[:1] == (count,) and values.ndim <= 2 and values.size
    if not has_rows or values.dtype.kind not in "biuf":
        raise ValueError(
            f"given {count} rows, the function must return {count} real numbers, or as many "
            f"rows of them, but it returned {values.dtype}{list(values.shape)}; join several "
            "outputs with np.stack(outputs, axis=1)"
        )
    values = values.reshape(count, -1)
    return np.where(values, -1.0, 1.0) if values.dtype == bool else values.astype(np.float64)


def as_payoff(output: Any) -> Any:
    """A game's values. True is worth 1 there, and is not the logical -1."""
    if hasattr(output, "columns"):
        return type(output)(frames.as_numbers(output, true=1) + 0, columns=output.columns)
    values = np.asarray(output)
    return values.astype(np.float64) if values.dtype == bool else output
