"""What a mean costs: under a tight bound, a loose one and none, and beside a loop by hand."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.isolate import isolated
from bench.measures import SUBSETS, N, initial_weights, network
from jaxfourier.benchmark.timing import best_time, markdown, timed


def _cases():
    """Each call, less its bound; its ε and its count of means; and the bounds to try."""
    net = functools.partial(network, initial_weights())

    def event(x):
        return (x[:10].min() > 0).astype(float)

    return {
        "An event of chance 2^-10": (functools.partial(jf.expectation, event, N), 2e-4, 1, [1]),
        "A fair coin": (functools.partial(jf.expectation, lambda x: x[0], N), 2e-3, 1, [1]),
        "66 coefficients of the MLP": (
            functools.partial(jf.estimate_coefficients, net, N, SUBSETS),
            0.005,
            len(SUBSETS),
            [1, 10, 100],
        ),
    }


def _counts():
    rows = []
    for name, (call, epsilon, means, bounds) in _cases().items():
        for bound in [*bounds, None]:
            runs = [call(key=key, epsilon=epsilon, bound=bound).queries for key in range(9)]
            hoeffding = bound and 2 * math.log(200 * means) * (bound / epsilon) ** 2
            rows.append(
                {"case": name, "ε": epsilon, "bound": str(bound), "queries": int(np.median(runs))}
                | {"most": max(runs), "Hoeffding's": hoeffding or ""}
            )
    return markdown(rows)


def _seconds(way, samples=2**24):
    """A first call and a warm one, for the mean of a ±1 function with its standard error."""

    def f(x):
        return jnp.sign(x.sum() + 0.5)

    @jax.jit
    def by_hand(key):
        def step(index, sums):
            x = jax.random.rademacher(jax.random.fold_in(key, index), (2**13, N), jnp.float32)
            values = jax.vmap(f)(x)
            return sums + jnp.stack([values.sum(), (values**2).sum()])

        return jax.lax.fori_loop(0, samples // 2**13, step, jnp.zeros(2)) / samples

    def run():
        if way == "by hand":
            return float(by_hand(jax.random.key(0))[0])
        bound = None if way == "no bound" else 1
        return jf.expectation(f, N, key=0, samples=samples, bound=bound).values[0]

    mean, first = timed(run)
    assert abs(mean - math.comb(N, N // 2) / 2**N) < 2e-3
    return {"way": way, "first call, s": first, "warm, s": best_time(run, 3)}


def section(options):
    times = [isolated(_seconds, way) for way in ("a bound", "no bound", "by hand")]
    return f"{isolated(_counts)}\n\n{markdown(times)}"
