"""`HostTarget`: a batched function that runs in Python, and that JAX never traces."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import frames
from jaxfourier._core.checks import Names
from jaxfourier._core.half_precision import widened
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
    encoding: str = "signs"  # how `function` takes its points: "signs", "bits" or "words"
    idle: tuple[int, ...] = ()  # variables on which the function is known not to depend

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
        n = signs.shape[1]

        def ask(points: np.ndarray) -> np.ndarray:
            return self.evaluate(points, n)[0]

        if self.encoding != "signs" or (np.abs(signs) == 1).all():
            batches = in_batches(bits.pack_masks(signs < 0), self.batch_size)
            parts = [self.cache.answer(b, n, ask) if self.cache else ask(b) for b in batches]
        else:  # points off the cube cannot be packed, so they bypass the cache
            parts = [self._batch(batch.copy())[0] for batch in in_batches(signs, self.batch_size)]
        values = np.concatenate(parts)
        return values[:, 0] if values.shape[1] == 1 else values

    def evaluate(self, points: np.ndarray, n: int) -> tuple[np.ndarray, Names]:
        """Return float64[rows, outputs] at packed points, and column names if f gave a frame."""
        x = _ENCODINGS[self.encoding](points, n)
        parts = [self._batch(batch) for batch in in_batches(x, self.batch_size)]
        return np.concatenate([values for values, _ in parts]), parts[0][1]

    def _batch(self, x: np.ndarray) -> tuple[np.ndarray, Names]:
        output = self.function(x)
        return as_rows(output, len(x)), tuple(map(str, getattr(output, "columns", ()))) or None


def in_batches(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """Split rows into batches of `size`, of which the last may be shorter."""
    return np.split(rows, range(size, len(rows), size))


def as_rows(output: Any, count: int) -> np.ndarray:
    """Check a host function's output for `count` rows, and convert it to float64[rows, outputs]."""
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
    """Convert a game's bools to numbers. In a game True is worth 1, not the usual -1."""
    if hasattr(output, "columns"):
        return type(output)(frames.as_numbers(output, true=1) + 0, columns=output.columns)
    values = np.asarray(output)
    return values.astype(np.float64) if values.dtype == bool else output
