"""Laying out the gates that feed some outputs (their cone) as equal steps over a small buffer."""

import dataclasses
import heapq
from collections import defaultdict
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core.results import static
from jaxfourier._kernels.device import Device
from jaxfourier._targets.circuits.graph import Graph

# Starting a step takes about as long as evaluating this many gates, on a CPU and on an accelerator.
_CPU_STEP, _ACCELERATOR_STEP = 16, 1024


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
        device: The device for which the width was chosen. The program runs on any device.
    """

    operands: jax.Array
    destinations: jax.Array
    answers: jax.Array
    rows: int = static()
    device: Device = static()


def schedule(graph: Graph, outputs: Sequence[int]) -> tuple[jax.Array, Program]:
    """The inputs that these literals are wired to, in order, and a program to compute them."""
    inputs, gates = _cone(graph, outputs)
    width = _step_width(graph, gates, device := Device.current())
    steps = _steps(graph, gates, width)
    blocks = _allocate(graph, steps, {literal >> 1 for literal in outputs})
    destinations = [1 + len(inputs) + width * block for block in blocks]

    row = {node: i for i, node in enumerate([0, *inputs])}
    for step, first in zip(steps, destinations, strict=True):
        row.update((node, first + i) for i, node in enumerate(step))

    def relocate(literal: int) -> int:
        return 2 * row[literal >> 1] + (literal & 1)

    # One more step stores the last results.
    pairs = [[graph.operands[node] for node in step] for step in steps] + [[]]
    operands = np.zeros((len(pairs), width, 2), np.int32)  # Spare slots compute False AND False.
    for slots, step_pairs in zip(operands, pairs, strict=True):
        slots[: len(step_pairs)].flat = [relocate(end) for pair in step_pairs for end in pair]
    destinations.insert(0, 1 + len(inputs))  # The first step has nothing to store.
    program = Program(
        operands=jnp.asarray(operands.swapaxes(1, 2)),
        destinations=jnp.asarray(np.array(destinations, np.int32)),
        answers=jnp.asarray(np.array(list(map(relocate, outputs)), np.int32)),
        rows=max(destinations) + width,
        device=device,
    )
    return jnp.asarray(np.array(inputs, np.int32) - 1), program


def _cone(graph: Graph, outputs: Sequence[int]) -> tuple[list[int], list[int]]:
    """The input nodes under `outputs`, and their ANDs, depth first, each after its operands."""
    seen, order, stack = set(), [], [literal >> 1 for literal in reversed(outputs)]
    while stack:
        if (node := stack.pop()) < 0:  # ~node marks that the node's operands are done
            order.append(~node)
        elif node not in seen:
            seen.add(node)
            if node > graph.n:
                stack += ~node, *(literal >> 1 for literal in graph.operands[node])
    return sorted(node for node in seen if 1 <= node <= graph.n), order


def _step_width(graph: Graph, gates: list[int], device: Device) -> int:
    """The number of ANDs in a step, a power of two, that minimises the estimated time.

    Every step is full or shortens the longest path, so there are at most
    depth + (gates - depth)/width steps (Graham's bound for list scheduling).
    Width 1 is a candidate, so the cost is linear in the gates whatever the circuit's shape.
    """
    depths: dict[int, int] = {}
    for node in gates:
        depths[node] = 1 + max(depths.get(literal >> 1, 0) for literal in graph.operands[node])
    depth = max(depths.values(), default=0)
    overhead = _CPU_STEP if device.is_cpu else _ACCELERATOR_STEP
    return min(
        (2**power for power in range(len(gates).bit_length() + 1)),
        key=lambda width: (depth + (len(gates) - depth) / width) * (width + overhead),
    )


def _steps(graph: Graph, gates: list[int], width: int) -> list[list[int]]:
    """The gates of each step: the first `width` whose operands are already computed.

    `gates` is in depth-first order, which keeps few values waiting in the buffer at once.
    """
    readers: dict[int, list[int]] = defaultdict(list)
    waiting = [0] * len(gates)
    for place, node in enumerate(gates):
        for literal in graph.operands[node]:
            if literal >> 1 > graph.n:
                readers[literal >> 1].append(place)
                waiting[place] += 1
    ready, steps = [place for place, count in enumerate(waiting) if not count], []
    while ready:
        steps.append([gates[heapq.heappop(ready)] for _ in range(min(width, len(ready)))])
        for place in (place for node in steps[-1] for place in readers[node]):
            waiting[place] -= 1
            if not waiting[place]:
                heapq.heappush(ready, place)
    return steps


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
