"""Timing a search, beside the time that f alone takes on as many points."""

import functools
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._adapters import packed
from jaxfourier._core import checks
from jaxfourier._kernels import bits, threefry
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.heavy import heavy_coefficients
from jaxfourier._trace.traced import full_precision
from jaxfourier._trace.tracing import answer
from jaxfourier.benchmark.workloads import SEARCH_CASES, Workload

Result = TypeVar("Result")


def table(cases: Iterable[str] = tuple(SEARCH_CASES), seeds: int = 5) -> str:
    """Time `heavy_coefficients` on fixed cases, and check each answer against the known spectrum.

    Each row gives the runs that were certified and right, the queries, the time of the first call,
    which compiles, and the median of the warm ones. It also gives the time that f alone takes on
    as many points.

    Args:
        cases: Names among "noisy-parity", "mixture-dense", "mixture-degree-4", "bent", "needle",
            "tree", "majority" and "tribes". By default, all.
        seeds: The number of warm runs of each case.

    Returns:
        A line that names the device, and a Markdown table.

    Example:
        >>> from jaxfourier import benchmark
        >>> print(benchmark.table(["majority"], seeds=1).splitlines()[-1])
        | majority | 1/1 | ...
    """
    cases, seeds = list(cases), checks.integer("seeds", seeds, 1)
    if unknown := [name for name in cases if name not in SEARCH_CASES]:
        raise ValueError(f"unknown cases {unknown}; give a list from {', '.join(SEARCH_CASES)}")
    built = {name: (SEARCH_CASES[name][0](), SEARCH_CASES[name][1]) for name in cases}
    rows = [{"case": name} | measure(*case, seeds) for name, case in built.items()]
    return f"{device()}\n\n{markdown(rows)}"


def measure(
    workload: Workload, theta: float, seeds: int, search: Callable[..., Any] = heavy_coefficients
) -> dict[str, str | float]:
    """Return a row of the table: one first call, then medians over the seeds."""
    run = functools.partial(search, workload.f, workload.n, theta, progress=False)
    _, first = timed(lambda: run(key=0))
    runs = [timed(functools.partial(run, key=seed)) for seed in range(seeds)]
    right = sum(is_right(workload, found, theta) for found, _ in runs)
    queries = statistics.median_low(found.queries for found, _ in runs)
    warm = statistics.median(seconds for _, seconds in runs)
    alone = time_of_f(workload.f, workload.n, queries)
    return {"right": f"{right}/{seeds}", **columns(queries, first, warm, alone)}


def is_right(workload: Workload, found: Any, theta: float) -> bool:
    """Whether a search's result is certified, and meets the guarantee on the known spectrum."""
    missed, spurious, worst = workload.errors(found.spectrum.to_dict(), theta)
    return bool(found.certified and not missed and not spurious and worst <= theta / 4)


def columns(queries: int, first: float, warm: float, alone: float) -> dict[str, float]:
    return {
        "queries": queries,
        "first call, s": first,
        "warm, s": warm,
        "f alone, s": alone,
        "warm / f alone": warm / alone,
    }


def time_of_f(f: Callable[[jax.Array], jax.Array], n: int, queries: int) -> float:
    """Seconds for jit(vmap(f)) on points drawn on the device, at the best of three chunk sizes."""

    @functools.partial(jax.jit, static_argnums=1)
    def run(chunks: jax.Array, size: int) -> jax.Array:
        def step(index: jax.Array, total: jax.Array) -> jax.Array:
            words = threefry.words(np.zeros(2, np.uint32), index, size, bits.word_count(n))
            with full_precision():
                values = jax.vmap(functools.partial(answer, f))(*packed.forms(words, n))
            return total + jnp.asarray(values).sum(dtype=jnp.float32)

        return lax.fori_loop(0, chunks, step, jnp.float32(0))

    def seconds(size: int) -> float:
        # A long run is extrapolated from its first 2048 chunks.
        chunks = -(-min(queries, 2048 * size) // size)
        return best_time(lambda: run(chunks, size)) * queries / (chunks * size)

    chunk = Oracle(f, n).sizing.chunk(queries)
    return min(map(seconds, (chunk // 4, chunk, chunk * 4)))


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """The call's result, and the seconds until it was ready."""
    start = time.perf_counter()
    result = jax.block_until_ready(call())
    return result, time.perf_counter() - start


def best_time(call: Callable[[], object], repeats: int = 3) -> float:
    """The least seconds among `repeats` calls, after one call that compiles."""
    return min([timed(call)[1] for _ in range(repeats + 1)][1:])


def device() -> str:
    return (
        f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, Python {platform.python_version()}"
    )


def markdown(rows: Sequence[Mapping[str, object]]) -> str:
    """A table with a column for each key of the rows."""
    headings = list(dict.fromkeys(column for row in rows for column in row))
    lines: list[Sequence[object]] = [
        headings,
        ["---"] * len(headings),
        *([row.get(c, "") for c in headings] for row in rows),
    ]
    return "\n".join(map(markdown_row, lines))


def markdown_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if value < 999.5 else f"{value:,.0f}"
    return f"{value:,}" if type(value) is int else str(value)
