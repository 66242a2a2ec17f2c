"""Targets: a JAX function of one point, or a batched function on the host."""

import dataclasses
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core.half import widened
from jaxfourier._core.results import static

# Users annotate their functions with any array type, or with none.
Function = Callable[[Any], Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A callable pytree that knows its number of variables and their names, where it has them."""

    function: jax.tree_util.Partial
    n: int | None = static()
    names: tuple[str, ...] | None = static(default=None)

    def __call__(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x, jnp.float32)
        if x.ndim != 1 or self.n not in (None, len(x)):
            n = "n" if self.n is None else self.n
            raise ValueError(
                f"this target takes one point of shape ({n},), not {x.shape}; "
                "use jax.vmap for a batch"
            )
        return self.function(x)


@dataclasses.dataclass(frozen=True, eq=False)
class HostTarget:
    """A function from float32[m, n] of ±1 to m values that JAX never traces."""

    function: Function
    batch_size: int = 4096
    names: tuple[str, ...] | None = None
    n: int | None = None

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate one point or a batch, in float64."""
        if isinstance(x, jax.core.Tracer):
            raise ValueError("a host function cannot be traced; pass it to a search directly")
        points = np.asarray(x, np.float32)
        if points.ndim == 1:
            return self(points[None])[0]
        starts = range(0, len(points), self.batch_size)
        parts = [self._batch(points[i : i + self.batch_size]) for i in starts]
        return np.concatenate(parts) if parts else np.zeros(0)

    def _batch(self, points: np.ndarray) -> np.ndarray:
        count = len(points)
        values = widened(np.asarray(self.function(points.copy())))
        if count == values.size == 1:
            values = values.reshape(1)  # a `squeeze` in the function leaves no axis
        if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"given {count} rows, the function must return {count} real numbers, but it "
                f"returned {values.dtype}{list(values.shape)}; select one output, as in out[:, 1]"
            )
        values = values.reshape(count)
        return np.where(values, -1.0, 1.0) if values.dtype == bool else values.astype(np.float64)


def as_payoff(output: ArrayLike) -> np.ndarray:
    """A game's values. True is worth 1 there, and is not the logical -1."""
    values = np.asarray(output)
    return values.astype(np.float64) if values.dtype == bool else values


def as_pytree(f: Function) -> Function:
    """Let a plain function sit inside another pytree as structure, not as a leaf."""
    if isinstance(f, HostTarget):
        raise ValueError("this takes a JAX function; put the step inside the host function instead")
    return jax.tree_util.Partial(f) if jax.tree_util.all_leaves([f]) else f


def check_target(f: Function, n: int) -> Function:
    """Check what can be known about f without calling it."""
    # A Game can exist only once its user has imported shapiq.
    if (shapiq := sys.modules.get("shapiq")) and isinstance(f, shapiq.Game):
        game = f
        names = tuple(map(str, game.player_name_lookup or ())) or None
        f = HostTarget(lambda x: as_payoff(game(x < 0)), names=names, n=game.n_players)
    if not callable(f):
        raise ValueError(
            f"f must be a function of one point, not {type(f).__name__}; for a circuit pass "
            "circuit.output(i), and for a truth table jaxfourier.from_table(table)"
        )
    if isinstance(own := getattr(f, "n", None), int) and own != n:
        raise ValueError(f"this target has {own} variables, but n={n}; pass n={own}")
    return f
