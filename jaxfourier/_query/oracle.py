"""`Oracle`: the one object through which a public function queries f, and waits for its values."""

import functools
import math
from typing import Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.spaces import in_space
from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._core.outputs import check_output_names
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.space import Space, as_space
from jaxfourier._core.spectrum import check_names
from jaxfourier._host.repeats import FOR_EXACT, Harmless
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
    """`run` queues a query, `ask` answers listed points, and `wait` checks all values so far.

    `audit` comes last, and tests what the proofs assume: that f is one function.

    Use it as a context manager: leaving drops the trace of f. A scalar f is one with a single
    output. `key` fixes the noise of a random f, and `harmless` follows from the accuracy asked for.
    `n` counts the bits of a packed point, and `space.n` the variables.
    """

    def __init__(
        self,
        f: Function,
        n: int | Product | Space,
        ledger: Ledger | None = None,
        *,
        key: Key | Stream = 0,
        harmless: Harmless = FOR_EXACT,
        mesh: Mesh | None = None,
    ) -> None:
        self.ledger, self.space = ledger or Ledger(), as_space(n)
        self.n, target = self.space.bits, in_space(f, self.space)
        names, noise = getattr(target, "names", None), Stream.of(key).child("noise")
        self.names = self.space.product.names or check_names(names, self.space.n)
        self.output_names = getattr(target, "output_names", None)
        self.on_host, self.is_random = isinstance(target, HostTarget), is_random(target)
        self.processes = Processes(mesh)
        self.source: OnHost | OnDevice
        if not isinstance(target, HostTarget):
            self.source = OnDevice(target, self.space, self.ledger, harmless, noise, self.processes)
        elif mesh is None:
            self.source = OnHost(target, self.space, self.ledger, harmless, noise)
        else:
            raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
        self.device, self.dtype = self.source.device, self.source.dtype
        self.is_logical, self.harmless = self.source.is_logical, harmless
        self.spares = Spares()
        self.ledger.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()
        del self.source, self.spares  # a traceback may keep this oracle alive

    @functools.cached_property
    def sizing(self) -> Sizing:
        """The sizes of f. A host function's outputs take a few queries to count, so ask late."""
        sizing = self.source.sizing
        names = self.output_names or self.source.columns
        self.output_names = check_output_names(names, sizing.outputs)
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
        """f itself at packed points, as float64[outputs, points].

        A JAX function is padded to whole chunks.
        """
        return self.source.ask(points, chunk)

    def wait(self, tree: Tree) -> Tree:
        """Bring arrays to the host, and raise if any value that they rest on was bad.

        Every process gets the first one's, so pass through this whatever a decision rests on.
        """
        return self.source.wait(tree)

    def audit(self, points: int, table: np.ndarray | None = None) -> float:
        """Ask so many points again in another way, unless f repeats itself by construction.

        Returns the gap that they show, and raises unless it is harmless. It raises `Stopped`, and
        asks nothing, if the budget has no room. A result that rests on one whole table gives it,
        as [outputs, points] in f's own scale.
        """
        return self.source.audit(points, table)
