"""Laying out the gates that feed some outputs (their cone) as equal steps over a small buffer."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core.results import static
from jaxfourier._targets.circuits.graph import Graph

# Starting a step takes about as long as evaluating this many gates.
_STEP_OVERHEAD = 16


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    """Straight-line code over a buffer whose first rows hold False and then the cone's inputs.

    A step stores the results of the step before, then computes `width` ANDs. A literal here is
    twice a row, plus one if negated.

    Attributes:
        operands: int32[steps, 2, width], the two literals of each AND.
        destinations: int32[steps], the first of the `width` rows that each step overwrites.
        answers: int32[outputs], the literals to read at the end.
        rows: The height of the buffer.
    """

    operands: jax.Array
    destinations: jax.Array
    answers: jax.Array
    rows: int = static()


def schedule(graph: Graph, outputs: Sequence[int]) -> tuple[jax.Array, Program]:
    """The inputs that these literals are wired to, in order, and a program to compute them."""
    inputs, layers = _cone(graph, outputs)
    width = _step_width(layers)
    steps = [layer[i : i + width] for layer in layers for i in range(0, len(layer), width)]
    blocks = _allocate(graph, steps, {literal >> 1 for literal in outputs})
    destinations = [1 + len(inputs) + width * block for block in blocks]

    row = {node: i for i, node in enumerate([0, *inputs])}
    for step, first in zip(steps, destinations, strict=True):
        row.update((node, first + i) for i, node in enumerate(step))

    def relocate(literal: int) -> int:
        return 2 * row[literal >> 1] + (literal & 1)

    # One more step stores the last results.
    pairs = [[graph.operands[node] for node in step] for step in steps] + [[]]
    operands = np.zeros((len(pairs), width, 2), np.int32)  # Spare places compute False AND False.
    for places, step_pairs in zip(operands, pairs, strict=True):
        places[: len(step_pairs)].flat = [relocate(end) for pair in step_pairs for end in pair]
    destinations.insert(0, 1 + len(inputs))  # The first step has nothing to store.
    program = Program(
        operands=jnp.asarray(operands.swapaxes(1, 2)),
        destinations=jnp.asarray(np.array(destinations, np.int32)),
        answers=jnp.asarray(np.array(list(map(relocate, outputs)), np.int32)),
        rows=max(destinations) + width,
    )
    return jnp.asarray(np.array(inputs, np.int32) - 1), program


def _cone(graph: Graph, outputs: Sequence[int]) -> tuple[list[int], list[list[int]]]:
    """The input nodes under `outputs`, and their ANDs in layers that read only earlier layers.

    Each AND goes as late as it can, so that few values are alive at once.
    """
    distance = {literal >> 1: 0 for literal in outputs}
    layers = defaultdict(list)
    for node in range(max(distance), graph.n, -1):
        if node in distance:
            layers[distance[node]].append(node)
            for literal in graph.operands[node]:
                distance[literal >> 1] = max(distance.get(literal >> 1, 0), distance[node] + 1)
    inputs = sorted(node for node in distance if 1 <= node <= graph.n)
    return inputs, [layers[d] for d in reversed(range(len(layers)))]


def _step_width(layers: list[list[int]]) -> int:
    """The cheapest width when wide layers are split and narrow ones padded.

    Width 1 is a candidate, so the cost is linear in the gates whatever the circuit's shape.
    """
    sizes = np.array([len(layer) for layer in layers])
    return min(
        (2**power for power in range(11)),  # by 1024 gates, the overhead is under 2%
        key=lambda width: np.ceil(sizes / width).sum() * (width + _STEP_OVERHEAD),
    )


def _allocate(graph: Graph, steps: list[list[int]], outputs: set[int]) -> list[int]:
    """A block of rows for each step, reused after its last read so the buffer stays in cache."""
    last_read = {
        literal >> 1: time
        for time, step in enumerate(steps)
        for node in step
        for literal in graph.operands[node]
    } | dict.fromkeys(outputs, len(steps))
    blocks: list[int] = []
    free = list(reversed(range(len(steps))))
    released: dict[int, list[int]] = defaultdict(list)
    for time, step in enumerate(steps):
        free += released.pop(time, [])  # A step reads all its operands before it writes.
        blocks.append(free.pop())
        released[max(last_read[node] for node in step)].append(blocks[-1])
    return blocks
