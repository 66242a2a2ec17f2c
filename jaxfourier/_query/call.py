"""`Call`: the first step of every driver. It checks the shared options, and makes the `Oracle`."""

import dataclasses
import math

from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._core import checks
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.space import Space, as_space
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.oracle import Oracle


@dataclasses.dataclass(frozen=True)
class Call:
    """The options of docs/conventions.md, checked. If the user gave no bound, `bound` is inf."""

    f: Function
    space: Space
    key: Key
    delta: float
    bound: float
    mesh: Mesh | None
    progress: bool
    needs_bound: bool

    @classmethod
    def of(
        cls,
        f: Function,
        n: int | Product | Space,
        key: Key,
        delta: float,
        bound: float | None,
        mesh: Mesh | None,
        progress: bool = False,
        *,
        needs_bound: bool = True,
    ) -> "Call":
        space, delta = as_space(n), checks.probability(delta)
        bound = checks.scale("bound", bound) if needs_bound or bound is not None else math.inf
        return cls(f, space, key, delta, bound, mesh, progress, needs_bound)

    @property
    def n(self) -> int:
        return self.space.n

    def open(
        self, allowed_gap: AllowedGap, budget: int | None = None, stream: Stream | None = None
    ) -> Oracle:
        """Make the oracle. Its noise and its audit draw from `stream`, or else from the key."""
        ledger = Ledger(self.bound, budget, self.needs_bound, self.progress)
        key = self.key if stream is None else stream
        return Oracle(self.f, self.space, ledger, key=key, allowed_gap=allowed_gap, mesh=self.mesh)
