"""Draws the fresh points and sketches that `heavy.attempt` requests. Outputs share them.

Every size is settled before its samples are drawn, and no later request gets the same samples.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify.sizes import SampleLimits, SketchPlan
from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._kernels import bits, blocks, polynomial, sketch, table_transform
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import ZERO_MAX_ABS
from jaxfourier._query.steps import Steps

_MAX_QUEUED = 32  # results, each of one launch and one output, queued between two waits


class Hypothesis(NamedTuple):
    """A polynomial h on distinct subsets, whose values float32 holds exactly."""

    words: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, words: np.ndarray, values: np.ndarray) -> "Hypothesis":
        return cls(words, values.astype(np.float32).astype(np.float64))


class Points(NamedTuple):
    """A request for f and h at so many uniform points or more, as float64[2, points]."""

    h: Hypothesis
    points: int


class Sketches(NamedTuple):
    """A request for independent sketches of f - h, with 32·2^b buckets or more."""

    h: Hypothesis
    b: int
    # Maps the buckets in a sketch to the count of sketches, since another output's request may
    # enlarge them. None requests one sketch.
    wanted: Callable[[int], int] | None = None


class Sketched(NamedTuple):
    """The answer to `Sketches`."""

    buckets: int
    max_bucket: float  # the largest |U(j)| in any of the sketches
    samples: np.ndarray  # [sketches, terms]: each is unbiased for c(S) - h(S)


class Sampler:
    """Answers the requests of several outputs from the same points. Its dicts are by output."""

    def __init__(self, oracle: Oracle, stream: Stream, shapes: Shapes) -> None:
        self._oracle, self._generator, self.shapes = oracle, stream.generator(), shapes
        # The last request's hypotheses, each with its padded form.
        self._padded: dict[int, tuple[Hypothesis, Polynomial]] = {}

    @property
    def limits(self) -> SampleLimits:
        shapes = self.shapes
        # The smallest b at which the sketches of one launch fill a chunk.
        least = bits.log2(bits.ceil_pow2(shapes.chunk / COLUMNS / shapes.hashes))
        sizes = range(least, bits.log2(shapes.most_rows) + 1)
        return SampleLimits(self._oracle.n, self._oracle.ledger.budget, sizes, shapes.chunk)

    def cost(self, requests: Collection[Points] | Collection[Sketches]) -> int:
        """The queries that it takes to answer these requests together."""
        if sketches := [request for request in requests if isinstance(request, Sketches)]:
            b = max(request.b for request in sketches)
            return self._whole_chunks(
                SketchPlan(b, max(_sketch_count(each, b) for each in sketches)).queries
            )
        return self._whole_chunks(max(each.points for each in requests if isinstance(each, Points)))

    def points(self, requests: Mapping[int, Points]) -> dict[int, np.ndarray]:
        """Draw points for the largest request. Each output reads as many as it requested."""
        counts = {j: self._whole_chunks(request.points) for j, request in requests.items()}
        shapes, hs = self._on_device(requests)
        most, nowhere, spares = (
            max(counts.values()),
            sketch.zero_cosets(shapes),
            self._oracle.spares,
        )
        values = spares.take((shapes.rows, COLUMNS), jnp.float32)
        parts: dict[int, list[jax.Array]] = {j: [] for j in requests}
        for start in range(0, most, shapes.tables * COLUMNS):
            count = np.int32(min(shapes.tables * COLUMNS, most - start))
            points = jax.device_put(self._draw(shapes.tables, COLUMNS))
            # A point is a coset of dimension 0, so the program that queries cosets serves here too.
            cosets = nowhere._replace(shifts=points, tables=count // COLUMNS, sketches=count)
            fill = Steps(self._oracle).tables(cosets, shapes, requests)
            for j in (j for j in requests if counts[j] > start):
                own = np.int32(min(int(count), counts[j] - start))
                values, _ = fill(j, values, ZERO_MAX_ABS, int(own) // COLUMNS)
                parts[j].append(_f_and_h(values, hs[j], points, own, shapes.device))
        spares.give(values)
        return {
            j: np.concatenate(each, axis=1, dtype=np.float64)[:, : counts[j]]
            for j, each in self._oracle.wait(parts).items()
        }

    def sketches(self, requests: Mapping[int, Sketches]) -> dict[int, Sketched]:
        """Draw sketches of the largest size requested. Each output reads as many as it needs."""
        b = max(request.b for request in requests.values())
        counts = {j: _sketch_count(request, b) for j, request in requests.items()}
        shapes, hs = self._on_device(requests, rows=2**b)
        most, spares = max(counts.values()), self._oracle.spares
        tables = spares.take((shapes.rows, COLUMNS), jnp.float32)
        at_once = min(shapes.hashes, shapes.rows >> b)
        fitting = shapes.device.count_fitting(4 * shapes.hashes * shapes.terms)
        max_queued = shapes.device.block(1, fitting, _MAX_QUEUED)
        queued: list[tuple[int, jax.Array, jax.Array]] = []
        max_buckets = dict.fromkeys(requests, 0.0)
        samples: dict[int, list[np.ndarray]] = {j: [] for j in requests}

        def fetch_queued() -> None:
            for j, maxima, part in self._oracle.wait(queued):
                max_buckets[j] = max(max_buckets[j], float(maxima.max().view(np.float32)))
                own = part[:at_once, : len(requests[j].h.values)]
                samples[j].append(np.array(own).view(np.float32))
            while queued:
                spares.give(queued.pop()[2])

        for first in range(0, most, at_once):
            # Each sketch takes b + 5 rows of the hash A, and the shift d.
            cosets = sketch.joined_cosets(self._draw(min(at_once, most - first), b + 6), b, shapes)
            fill = Steps(self._oracle).tables(cosets, shapes, requests)
            for j in (j for j in requests if counts[j] > first):
                own = cosets._replace(tables=np.int32(min(at_once, counts[j] - first)))
                tables, _ = fill(j, tables, ZERO_MAX_ABS, int(own.tables) << b)
                tables = table_transform.transform(
                    tables, b, int(own.tables), shapes.device, joined=True
                )
                part = spares.take((shapes.hashes, shapes.terms), jnp.int32)
                tables, maxima, part = sketch.read_joined(tables, part, hs[j], own, shapes.device)
                queued.append((j, maxima, part))
                if len(queued) >= max_queued:
                    fetch_queued()
        spares.give(tables)
        if queued:
            fetch_queued()
        return {
            j: Sketched(COLUMNS << b, max_buckets[j], np.concatenate(samples[j])[: counts[j]])
            for j in requests
        }

    def _on_device(
        self, requests: Mapping[int, Points | Sketches], rows: int = 0
    ) -> tuple[Shapes, dict[int, Polynomial]]:
        """Shapes that hold `rows` and the longest h, and each output's h padded to them."""
        terms = max(len(request.h.values) for request in requests.values())
        shapes = self.shapes.with_capacity(rows=rows, terms=terms)

        def padded(j: int, h: Hypothesis) -> tuple[Hypothesis, Polynomial]:
            known = self._padded.get(j)
            if known and known[0] is h and len(known[1].values) == shapes.terms:
                return known
            return h, Polynomial.pad(*h, shapes.terms, shapes.width)

        self._padded = {j: padded(j, request.h) for j, request in requests.items()}
        return shapes, {j: h for j, (_, h) in self._padded.items()}

    def _whole_chunks(self, points: int) -> int:
        return self.shapes.chunk * math.ceil(points / self.shapes.chunk)

    def _draw(self, *shape: int) -> np.ndarray:
        """Uniform points that were never used before."""
        return uniform_words(self._generator, *shape, self.shapes.width)


def _sketch_count(request: Sketches, b: int) -> int:
    return request.wanted(COLUMNS << b) if request.wanted else 1


@kernel()
def _f_and_h(
    values: jax.Array, h: Polynomial, points: Array, count: Int, device: Device
) -> jax.Array:
    """float32[2, points]: the values of f, from the first rows of a table, and those of h."""
    predictions = polynomial.evaluate(h, points.reshape(-1, points.shape[-1]), device, count)
    return jnp.stack([values[: len(points)].reshape(-1), predictions])


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """The programs that a sampler runs, other than f and the transform, to be compiled early."""
    table, h, cosets = sketch.example_arguments(shapes)
    yield _f_and_h.lower(table, h, cosets.shifts, cosets.b, shapes.device)
    samples = jax.ShapeDtypeStruct((shapes.hashes, shapes.terms), np.int32)
    yield blocks.zeros.lower(samples.shape, jnp.int32)
    yield sketch.read_joined.lower(table, samples, h, cosets, shapes.device)
