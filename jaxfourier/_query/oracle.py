"""`Oracle`: the one object through which a public function queries f, and waits for its values."""

import functools
import math
from typing import Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.spaces import in_space
from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._core import checks
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.space import Space, as_space
from jaxfourier._host.repeats import TIGHT_GAP, AllowedGap
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels.device import Sizing
from jaxfourier._kernels.spares import Spares
from jaxfourier._query.agreement import Processes
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.on_device import OnDevice
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.queries import Query
from jaxfourier._query.units import Output, Units, stacked

Tree = TypeVar("Tree")


class Oracle:
    """Queries f, on a device, a mesh or the host, and counts the queries in a ledger.

    `run` queues a `Query`, `ask` evaluates listed points, and `wait` fetches results and checks all
    values so far. `audit` comes last, and tests what the proofs assume: that f gives each point one
    value, to within `allowed_gap`.

    Use it as a context manager: leaving drops the trace of f. A scalar f has a single output. `key`
    fixes the noise of a random f. `n` counts the bits of a packed point, and `space.n` the
    variables.
    """

    def __init__(
        self,
        f: Function,
        n: int | Product | Space,
        ledger: Ledger | None = None,
        *,
        key: Key | Stream = 0,
        allowed_gap: AllowedGap = TIGHT_GAP,
        mesh: Mesh | None = None,
    ) -> None:
        self.ledger, self.space = ledger or Ledger(), as_space(n)
        self.n, target = self.space.bits, in_space(f, self.space)
        names, noise = getattr(target, "names", None), Stream.of(key).child("noise")
        self.names = self.space.product.names or checks.names(names, self.space.n)
        self.output_names = getattr(target, "output_names", None)
        self.on_host, self.is_random = isinstance(target, HostTarget), is_random(target)
        self.processes = Processes(mesh)
        self.source: OnHost | OnDevice
        if not isinstance(target, HostTarget):
            self.source = OnDevice(
                target, self.space, self.ledger, allowed_gap, noise, self.processes
            )
        elif mesh is None:
            self.source = OnHost(target, self.space, self.ledger, allowed_gap, noise)
        else:
            raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
        self.device, self.dtype = self.source.device, self.source.dtype
        self.returns_bool, self.allowed_gap = self.source.returns_bool, allowed_gap
        self.spares = Spares()
        self.ledger.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()
        del self.source, self.spares  # a traceback may keep this oracle alive

    @functools.cached_property
    def sizing(self) -> Sizing:
        """f's sizes. They are found lazily, since for a host function that takes a few queries."""
        sizing = self.source.sizing
        names = self.output_names or self.source.columns
        self.output_names = checks.output_names(names, sizing.outputs)
        return sizing

    @functools.cached_property
    def outputs(self) -> tuple[Output, ...]:
        """Each output of f, with the units in which the device sees it."""
        units = Units(scale=self.ledger.bound) if self.ledger.bound < math.inf else Units()
        return tuple(Output(self.space, self.names, units) for _ in range(self.sizing.outputs))

    def run(self, query: Query) -> jax.Array:
        """Queue a query, and return its total, in the outputs' units."""
        return self.source.run(query, stacked(self.outputs, query.outputs))

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        """Return f at uint32[points, words], as float64[outputs, points] in f's own scale.

        For a JAX function the points are padded to a multiple of `chunk`, and padding is charged.
        """
        return self.source.ask(points, chunk)

    def wait(self, tree: Tree) -> Tree:
        """Bring arrays to the host, and raise if any value of f so far was NaN or out of bounds.

        Every process receives the first process's arrays, so fetch in this way whatever a decision
        depends on.
        """
        return self.source.wait(tree)

    def audit(self, points: int, table: np.ndarray | None = None) -> float:
        """Test that f gives a point one value, by evaluating so many points again in other batches.

        A pure JAX function of one point needs no such test. A random host function has its noise
        tested instead.

        Returns the mean gap between the two answers, and raises if it exceeds the allowed gap. If
        the budget cannot cover the audit, this raises `Stopped` before any query. If the result
        rests on a whole truth table, pass it as `table`, [outputs, points] in f's own scale.
        """
        return self.source.audit(points, table)
