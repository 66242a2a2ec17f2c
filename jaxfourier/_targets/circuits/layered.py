"""Random AND/OR/NOT circuits of a given size and depth."""

import math
import operator

import numpy as np

from jaxfourier._core import randomness
from jaxfourier._core.randomness import Key
from jaxfourier._targets.circuits.circuit import Circuit
from jaxfourier._targets.circuits.evaluate import CircuitOutput
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import Gate, Netlist, Port, negated


def random_circuit(n: int, size: int, depth: int, *, key: Key) -> CircuitOutput:
    """A random circuit of alternating ORs and ANDs, with NOTs on the inputs only.

    The output is an OR, so depth 2 gives a DNF. The layers widen geometrically towards the inputs,
    and each gate feeds one gate of the layer above. Gates read as many random inputs as it takes
    to make the output true about half the time, which needs 2^n to be well above `size`.

    Args:
        n: The number of variables.
        size: The exact number of AND and OR gates; at least `depth`, and 1 if `depth` is 1.
        depth: The exact number of layers.
        key: An int seed or a JAX key. The wiring is drawn on the host, so it cannot be traced.

    Returns:
        A callable pytree from float32[n] of ±1 to ±1, where True is -1.

    Example:
        >>> import jax, jaxfourier as jf
        >>> f = jf.functions.random_circuit(40, size=100, depth=3, key=0)
        >>> x = jax.random.rademacher(jax.random.key(1), (4096, f.n), "float32")
        >>> bool(abs(jax.vmap(f)(x).mean()) < 0.5)
        True
    """
    n, size, depth = map(operator.index, (n, size, depth))
    if n < 1:
        raise ValueError(f"n must be at least 1, but is {n}.")
    if not 1 <= depth <= size or depth == 1 < size:
        raise ValueError(
            f"No circuit with one output has size {size} and depth {depth}. "
            "Choose 2 <= depth <= size, or size = depth = 1."
        )
    rng = randomness.family_generator(key)
    return Circuit(random_netlist(n, size, depth, rng)).output(0)


def random_netlist(n: int, size: int, depth: int, rng: np.random.Generator) -> Netlist:
    """The wiring of `random_circuit`. Gates are numbered from the output, layer by layer.

    Say that an AND fires when true and an OR when false. Since they alternate, a gate fires when
    none of its children does, and each input that it reads halves its rate of firing.
    """
    layers = np.repeat(np.arange(depth), _widths(size, depth))
    starts = np.searchsorted(layers, np.arange(depth + 1))
    children: list[list[int]] = [[] for _ in range(size)]
    for above, first, end in zip(starts, starts[1:], starts[2:], strict=False):
        for gate in range(first, end):
            children[above + gate % (first - above)].append(gate)

    # From the output down, the rate at which each gate should fire for the output to be balanced.
    wanted = np.full(size, 0.5)
    for gate in range(size):
        wanted[children[gate]] = 1 - wanted[gate] ** (1 / max(len(children[gate]), 2))

    gates = [Gate(f"~x{i}", negated(Graph.all), [f"x{i}"]) for i in range(n)]
    # From the inputs up, each gate reads enough inputs to bring its rate down to the wanted one.
    rate = np.empty(size)
    for gate in reversed(range(size)):
        rate[gate] = np.prod(1 - rate[children[gate]])
        count = min(n, max(_halvings(rate[gate] / wanted[gate], rng), 2 - len(children[gate])))
        rate[gate] /= 2**count
        arguments = [f"g{child}" for child in children[gate]]
        arguments += [f"{'~' * rng.integers(2)}x{i}" for i in rng.choice(n, count, replace=False)]
        gates.append(Gate(f"g{gate}", Graph.all if layers[gate] % 2 else Graph.any, arguments))
    return Netlist([Port(f"x{i}", f"x{i}") for i in range(n)], gates, [Port("g0", "y")])


def _widths(size: int, depth: int) -> np.ndarray:
    """Layer sizes that start at 1, grow about geometrically and sum to `size`."""
    exponents = np.linspace(0, 1, depth)
    low, high = 1.0, float(size)
    for _ in range(50):  # Bisect for the width of the last layer.
        middle = (low + high) / 2
        low, high = (middle, high) if np.rint(middle**exponents).sum() <= size else (low, middle)
    widths = np.rint(low**exponents).astype(int)
    widths[-1] += size - widths.sum()
    return widths


def _halvings(ratio: float, rng: np.random.Generator) -> int:
    """A count k, rounded at random so that the mean of ratio / 2^k is 1; 0 if ratio is below 1."""
    if ratio <= 1:
        return 0
    whole = math.floor(math.log2(ratio))
    return whole + (rng.random() > 2 ** (whole + 1) / ratio - 1)
