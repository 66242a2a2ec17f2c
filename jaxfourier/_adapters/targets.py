"""Targets: a JAX function of one point, or a batched function on the host. Either may be random."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._core.checks import Names
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.results import static
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._host.target import HostTarget, as_payoff

# Users annotate their functions with any array type, or with none.
Function = Callable[..., Any]

NO_TABLE = (
    "a random target has no truth table, so no exact spectrum; use estimate_coefficients or "
    "heavy_coefficients, which describe its mean"
)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A JAX target: a callable pytree, with its number of variables and its names if known.

    A random target takes a key after the point.
    """

    function: Partial
    n: int | None = static()
    names: Names = static(default=None)
    output_names: Names = static(default=None)
    random: bool = static(default=False)
    needs_signs: bool = static(default=False)  # whether `function` turns ±1 into bits or words
    space: Product | None = static(default=None)  # the space that it is defined on, if known
    # The number of variables, if `in_space` has made n count the bits of a packed point instead.
    variables: int | None = static(default=None)

    def __call__(self, x: ArrayLike, key: jax.Array | None = None) -> jax.Array:
        x = jnp.asarray(x, jnp.float32 if self.space is None or self.space.is_signs else jnp.int32)
        if x.ndim != 1 or self.n not in (None, len(x)):
            n = "n" if self.n is None else self.n
            raise ValueError(
                f"this target takes one point of shape ({n},), not {x.shape}; "
                "use jax.vmap for a batch, and put from_bits or from_words around other adapters"
            )
        if self.random and key is None:
            raise ValueError(
                "a random target takes a key after the point; to build on it, apply from_random "
                "last, to a function of both"
            )
        return self.function(x, key) if self.random else self.function(x)


def require_callable(fn: Function) -> Function:
    if not callable(fn):
        raise ValueError(f"expected a function, such as model.predict, not {type(fn).__name__}")
    return fn


def as_names(names: Sequence[str] | None) -> Names:
    if isinstance(names, str):
        raise ValueError(f"names come in a list, such as [{names!r}, ...], not in one string")
    return None if names is None else tuple(map(str, names))


def is_random(f: Function) -> bool:
    return isinstance(f, Formula | HostTarget) and f.random


def as_pytree(f: Function) -> Function:
    """Wrap a plain function in `Partial`, so that inside a pytree it is static, and not a leaf."""
    if isinstance(f, HostTarget):
        raise ValueError("this takes a JAX function; put the step inside the host function instead")
    return Partial(f) if jax.tree_util.all_leaves([f]) else f


def as_target(f: Function) -> Function:
    """Convert a shapiq game or an `Outputs` of spectra to a target. Other callables pass as is."""
    # A Game can exist only once its user has imported shapiq.
    if (shapiq := sys.modules.get("shapiq")) and isinstance(f, shapiq.Game):
        names = tuple(map(str, f.player_name_lookup or ())) or None
        return HostTarget(lambda x: as_payoff(f(x < 0)), names=names, n=f.n_players)
    if isinstance(f, Outputs) and isinstance(first := f[0], Spectrum):
        return Formula(
            Partial(Outputs.__call__, f), first.n, first.names, f.names, space=first.space
        )
    if not callable(f):
        raise ValueError(
            f"f must be a function of one point, not {type(f).__name__}; for a file pass "
            "jaxfourier.read_circuit(path), and for a truth table jaxfourier.from_table(table)"
        )
    return f


def reads_signs(f: Function) -> bool:
    """Whether f is one of the library's targets, and known to take only points of ±1.

    This is not `Traced.reads_signs`: it is True of a `from_words` target, which converts its point.
    """
    is_ours = type(f).__module__.startswith("jaxfourier.")
    is_encoded = getattr(f, "needs_signs", False) or getattr(f, "encoding", "signs") != "signs"
    return is_ours and (is_encoded or getattr(f, "n", None) is not None)
