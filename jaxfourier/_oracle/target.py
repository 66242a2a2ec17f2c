"""Targets: a JAX function prepared to cross `jit`, or a batched function on the host."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import bits
from jaxfourier._core.results import static
from jaxfourier._oracle.fingerprint import fingerprint

Function = Callable[[Any], Any]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DeviceTarget:
    """A callable pytree split in two, so that new arrays in the same structure compile nothing."""

    arrays: tuple[Any, ...]  # the leaves, with None in place of those that are not arrays
    others: tuple[Hashable, ...] = static()
    structure: Any = static()
    digest: bytes = static(default=b"")  # of the arrays and settings that f closes over

    @classmethod
    def split(cls, f: Function) -> "DeviceTarget":
        leaves, structure = jax.tree.flatten(f)
        arrays = tuple(leaf if _is_array(leaf) else None for leaf in leaves)
        others = tuple(None if _is_array(leaf) else _hashable(leaf) for leaf in leaves)
        return cls(arrays, others, structure)

    def __call__(self, x: jax.Array) -> Any:
        leaves = [b if a is None else a for a, b in zip(self.arrays, self.others, strict=True)]
        return jax.tree.unflatten(self.structure, leaves)(x)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A callable pytree that knows its number of variables and their names, where it has them."""

    function: jax.tree_util.Partial
    n: int | None = static()
    names: tuple[str, ...] | None = static(default=None)

    def __call__(self, x: Any) -> jax.Array:
        x = jnp.asarray(x, jnp.float32)
        if x.ndim != 1 or self.n not in (None, len(x)):
            raise ValueError(
                f"this target takes one point of shape ({self.n or 'n'},), not {x.shape}; "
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

    def __call__(self, x: Any) -> np.ndarray:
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
        values = np.asarray(self.function(points.copy()))
        if values.shape not in ((count,), (count, 1)) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"given {count} rows, the function must return {count} real numbers, but it "
                f"returned {values.dtype}{list(values.shape)}; select one output, as in out[:, 1]"
            )
        values = values.reshape(count)
        return np.where(values, -1.0, 1.0) if values.dtype == bool else values.astype(np.float64)


def as_pytree(f: Function) -> Function:
    """Let a plain function sit inside another pytree as structure, not as a leaf."""
    if isinstance(f, HostTarget):
        raise ValueError("this takes a JAX function; put the step inside the host function instead")
    return jax.tree_util.Partial(f) if jax.tree_util.all_leaves([f]) else f


def prepare(f: Any, n: int) -> DeviceTarget | HostTarget:
    """Check what can be known about f without evaluating it."""
    # A Game can exist only once its user has imported shapiq.
    if (shapiq := sys.modules.get("shapiq")) and isinstance(f, shapiq.Game):
        game = f
        names = tuple(map(str, game.player_name_lookup or ())) or None
        f = HostTarget(lambda x: game(x < 0), names=names, n=game.n_players)
    if not callable(f):
        raise ValueError(
            f"f must be a function of one point, not {type(f).__name__}; for a circuit pass "
            "circuit.output(i), and for a truth table jaxfourier.from_table(table)"
        )
    if isinstance(own := getattr(f, "n", None), int) and own != n:
        raise ValueError(f"this target has {own} variables, but n={n}; pass n={own}")
    if isinstance(f, HostTarget):
        return f
    target = DeviceTarget.split(f)
    try:
        # A new lambda is traced anew, whatever JAX remembers of f.
        trace = jax.make_jaxpr(lambda target, x: target(x), return_shape=True)
        jaxpr, output = trace(target, jax.ShapeDtypeStruct((n,), jnp.float32))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"JAX cannot trace f ({type(error).__name__}); write it with jax.numpy, with "
            "jnp.where in place of `if`, or wrap a host function in jaxfourier.from_numpy"
        ) from error
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"f fails on a traced point of {n} variables ({error}); check n, or wrap a host "
            "function in jaxfourier.from_numpy"
        ) from error
    if getattr(output, "shape", None) != () or jnp.issubdtype(output.dtype, jnp.complexfloating):
        shapes = jax.tree.map(lambda a: f"{a.dtype}{list(a.shape)}", output)
        raise ValueError(
            f"f must map one point, float32[{n}], to a real scalar, but it returns {shapes}; "
            "select one output, as in lambda x: f(x)[0]"
        )
    return dataclasses.replace(target, digest=fingerprint(jaxpr))


def evaluate(target: DeviceTarget, points: jax.Array, n: int) -> jax.Array:
    """uint32[m, words] -> float32[m]. Every query to a JAX function passes through here."""
    values = _call(target, bits.signs(bits.unpack(points, n)))
    return bits.signs(values) if values.dtype == bool else values.astype(jnp.float32)


@jax.jit
def _call(target: DeviceTarget, x: jax.Array) -> jax.Array:
    return jax.vmap(target.__call__)(x)


def _is_array(leaf: Any) -> bool:
    numeric = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc"
    return numeric or isinstance(leaf, jax.Array)


def _hashable(leaf: Any) -> Hashable:
    """An unhashable callable is compiled anew on each call."""
    try:
        hash(leaf)
    except TypeError:
        if not callable(leaf):
            raise ValueError(
                f"f holds a {type(leaf).__name__}, which is neither an array nor hashable; "
                "close over it in a function instead"
            ) from None
        return functools.partial(leaf)
    return leaf
