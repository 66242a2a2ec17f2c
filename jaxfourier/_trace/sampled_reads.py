"""A test at random points of the reads that `reads` could not prove to be harmless.

One program evaluates f twice at each point: as it is, and with a random value in place of each
out-of-bounds read. If f's value changes at all, the read matters, and the test raises.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core

from jaxfourier._adapters import packed
from jaxfourier._core import checks
from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._kernels.device import Device
from jaxfourier._trace import jaxprs, reads, resources
from jaxfourier._trace.lru import LruCache
from jaxfourier._trace.traced import Traced, full_precision

LEAST_POINTS = 4096  # tested in every call; the audit of a certificate may ask for more

_programs: LruCache[jax.stages.Compiled] = LruCache()


def check(traced: Traced, doubtful: set[int], points: int = LEAST_POINTS) -> None:
    """Raise if an out-of-bounds read changes f's value at any of `points` random points.

    `doubtful` holds the ids of the equations to test, from `reads.check`.
    """
    if not doubtful or checks.holds_tracer(traced.arrays):
        return
    size = min(512, resources.sizing_and_batch(traced, Device.current())[1])
    rng = Stream.of(0).child("fills").generator()

    def draw() -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        """A batch of f's inputs, and a nonzero salt for each point."""
        # Half the points are biased towards one sign, so that an AND or a count takes rare values.
        biases = np.where(np.arange(size) % 2, 0.5, rng.beta(0.5, 0.5, size))[:, None]
        x = np.where(rng.random((size, traced.n)) < biases, -1, 1).astype(np.float32)
        noise = [uniform_words(rng, size, 2)] * traced.is_random
        return (*packed.host_forms(x), *noise), uniform_words(rng, size) | 1

    def build() -> jax.stages.Compiled:
        batched = jax.vmap(functools.partial(_filled, traced, doubtful), (None, 0, 0))
        with full_precision():
            return jax.jit(batched).lower(traced.arrays, *first).compile()

    first, is_tested = draw(), tuple(id(equation) in doubtful for equation in traced.equations())
    with jax.core.eval_context(), jax.disable_jit(False):
        program = _programs.get(traced.cache_key and (traced.cache_key, is_tested, size), build)
        run = functools.partial(program, jax.device_put(traced.arrays))
        for inputs, salts in itertools.chain([first], (draw() for _ in range(size, points, size))):
            plain, filled = (np.asarray(run(inputs, each), float) for each in (0 * salts, salts))
            is_plain = functools.partial(np.array_equal, plain, equal_nan=True)
            # If two plain runs differ too, the cause is a noisy callback, which the audit reports.
            if not is_plain(filled) and is_plain(np.asarray(run(inputs, 0 * salts), float)):
                raise ValueError(
                    f"f reads an index outside x at some points, but n={traced.variables}; "
                    + reads.REMEDY
                )


def _filled(
    traced: Traced,
    doubtful: set[int],
    arrays: Sequence[jax.Array],
    inputs: Sequence[jax.Array],
    salt: jax.Array,
) -> object:
    """f at one point, with random values for the doubtful reads that are out of bounds.

    The values are hashed from `salt`. A salt of 0 gives f unchanged.
    """

    def call(body: jaxprs.AnyJaxpr, *inputs: Any) -> list[Any]:
        return jaxprs.interpret(body, inputs, run, lambda array, _: array)

    def run(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        name, parameters = equation.primitive.name, equation.params
        if doubtful.isdisjoint(map(id, jaxprs.nested([equation]))):
            return jaxprs.bind(equation, inputs)
        if name in jaxprs.CALLS:
            return call(parameters[jaxprs.CALLS[name]], *inputs)
        if name == "cond":
            branches = [functools.partial(call, each) for each in parameters["branches"]]
            return lax.switch(inputs[0], branches, *inputs[1:])
        if name not in ("while", "scan"):
            return [_fill(equation, inputs, salt)]
        loop = jaxprs.Loop.of(equation)
        for_test, fixed, start, stacked = loop.split(inputs)

        def turn(carry: list[Any], rows: Sequence[Any] = ()) -> tuple[list[Any], list[Any]]:
            results = call(loop.body, *fixed, *carry, *rows)
            return results[: len(carry)], results[len(carry) :]

        if test := loop.test:
            return lax.while_loop(
                lambda c: call(test, *for_test, *c)[0], lambda c: turn(c)[0], start
            )
        carry, stacks = lax.scan(turn, start, stacked, loop.length, loop.reverse)
        return carry + stacks

    return traced(arrays, *inputs, run=run)


def _fill(read: core.JaxprEqn, inputs: list[Any], salt: jax.Array) -> jax.Array:
    """The read's result, with a hash of the salt and the index wherever that is out of bounds."""
    (result,), (array, *indices) = jaxprs.bind(read, inputs), inputs
    if jax.dtypes.issubdtype(result.dtype, jax.dtypes.prng_key):
        return result  # keys are no part of x
    starts = jnp.unstack(indices[0], axis=-1) if read.primitive.name == "gather" else indices
    outside, draw = jnp.bool_(False), salt
    for axis, start in zip(jaxprs.indexed_axes(read), starts, strict=True):
        start = jnp.asarray(start).astype(jnp.uint32)  # a negative one becomes large
        outside |= start > array.shape[axis] - read.params["slice_sizes"][axis]
        draw = (draw ^ start) * np.uint32(0x9E3779B1)  # Knuth's multiplicative hash
        draw ^= draw >> 15
    # Use values that x could hold: ±1 in a float, and a sign or a bit in an integer.
    choices = [-1, 1] if jnp.issubdtype(result.dtype, jnp.inexact) else [-1, 0, 1]
    fill = jnp.array(choices)[draw % len(choices)].astype(result.dtype)
    outside, fill = (jnp.expand_dims(a, jaxprs.window_axes(read)) for a in (outside, fill))
    return jnp.where(outside & (salt > 0), fill, result)
