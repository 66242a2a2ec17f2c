"""The check of the reads that a trace cannot settle: what they give out of range must not matter.

One program evaluates f twice at each point: as it is, and with a random number for each such read.
Any change in f's value raises, however small.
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
from jaxfourier._trace import demand, jaxprs, reads
from jaxfourier._trace.recent import Recent
from jaxfourier._trace.traced import Traced, full_precision

LEAST_POINTS = 4096  # whatever the accuracy, so that a call with no certificate is checked too

_programs: Recent[jax.stages.Compiled] = Recent(64)


def check(traced: Traced, unsettled: set[int], points: int = LEAST_POINTS) -> None:
    """Raise if f's value rests on one of these reads, out of range, at any of so many points."""
    if not unsettled or checks.holds_tracer(traced.arrays):
        return
    size = min(512, demand.sizes(traced, Device.current())[1])
    rng = Stream.of(0).child("fills").generator()

    def draw() -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        # Half the points lean to one sign, where an AND or a count takes its rare values.
        leanings = np.where(np.arange(size) % 2, 0.5, rng.beta(0.5, 0.5, size))[:, None]
        x = np.where(rng.random((size, traced.n)) < leanings, -1, 1).astype(np.float32)
        noise = [uniform_words(rng, size, 2)] * traced.is_random
        return (*packed.host_forms(x), *noise), uniform_words(rng, size) | 1

    def build() -> jax.stages.Compiled:
        batched = jax.vmap(functools.partial(_filled, traced, unsettled), (None, 0, 0))
        with full_precision():
            return jax.jit(batched).lower(traced.arrays, *first).compile()

    first, places = draw(), tuple(id(equation) in unsettled for equation in traced.equations())
    with jax.core.eval_context(), jax.disable_jit(False):
        program = _programs.get(traced.cache_key and (traced.cache_key, places, size), build)
        run = functools.partial(program, jax.device_put(traced.arrays))
        for inputs, salts in itertools.chain([first], (draw() for _ in range(size, points, size))):
            plain, filled = (np.asarray(run(inputs, each), float) for each in (0 * salts, salts))
            is_plain = functools.partial(np.array_equal, plain, equal_nan=True)
            # A callback that does not repeat itself is the audit's to report.
            if not is_plain(filled) and is_plain(np.asarray(run(inputs, 0 * salts), float)):
                raise ValueError(
                    f"f reads an index outside x at some points, but n={traced.variables}; "
                    + reads.REMEDY
                )


def _filled(
    traced: Traced,
    unsettled: set[int],
    arrays: Sequence[jax.Array],
    inputs: Sequence[jax.Array],
    salt: jax.Array,
) -> object:
    """f with those reads filled from `salt`, unless it is 0."""

    def call(body: jaxprs.AnyJaxpr, *inputs: Any) -> list[Any]:
        return jaxprs.interpret(body, inputs, run, lambda array: array)

    def run(equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        name, parameters = equation.primitive.name, equation.params
        if unsettled.isdisjoint(map(id, jaxprs.nested([equation]))):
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
    """The read's result, with a random value where it is out of range. Each index draws its own."""
    (result,), (array, *indices) = jaxprs.bind(read, inputs), inputs
    if jax.dtypes.issubdtype(result.dtype, jax.dtypes.prng_key):
        return result  # keys are no part of x
    starts = jnp.unstack(indices[0], axis=-1) if read.primitive.name == "gather" else indices
    outside, draw = jnp.bool_(False), salt
    for axis, start in zip(jaxprs.indexed_axes(read), starts, strict=True):
        start = jnp.asarray(start).astype(jnp.uint32)  # a negative one becomes large
        outside |= start > array.shape[axis] - read.params["slice_sizes"][axis]
        draw = (draw ^ start) * np.uint32(0x9E3779B1)
        draw ^= draw >> 15
    # A float is a sign. A whole number may be a sign or a bit.
    choices = [-1, 1] if jnp.issubdtype(result.dtype, jnp.inexact) else [-1, 0, 1]
    fill = jnp.array(choices)[draw % len(choices)].astype(result.dtype)
    outside, fill = (jnp.expand_dims(a, jaxprs.window_axes(read)) for a in (outside, fill))
    return jnp.where(outside & (salt > 0), fill, result)
