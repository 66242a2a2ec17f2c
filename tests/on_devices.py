"""Run by test_devices.py in a fresh process. Prints every result as JSON.

Arguments: the platform and memory to shape programs for, x64 (0 or 1), the size of the mesh (0 for
none), and optionally a port and a rank.
"""

import json
import sys

import jax
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import planted
from tests.plugins.devices import use_sizes


def results(mesh):
    f, tribes, options = (
        planted(64, [0.4, 0.35], 0).f,
        jf.functions.tribes(3, 6),
        {"key": 1, "mesh": mesh},
    )
    runs = {
        "heavy": jf.heavy_coefficients(f, 64, 0.3, **options),
        "prefix": jf.kushilevitz_mansour(f, 64, 0.3, samples=2000, **options),
        "estimate": jf.estimate_coefficients(tribes, 18, [(), (0,)], samples=10_001, **options),
        "learn": jf.learn(tribes, 18, 0.1, **options),
        "examples": jf.learn(tribes, 18, 0.001, budget=1024, **options),
        "low-degree": jf.learn_low_degree(tribes, 18, 0.2, **options),
    }
    noisy = jf.from_random(lambda x, key: x[:2] * x[9] * jax.random.uniform(key, (), "float32"))
    runs["outputs"] = jf.heavy_coefficients(noisy, 64, 0.3, **options)[1]
    runs["outputs prefix"] = jf.kushilevitz_mansour(noisy, 10, 0.3, samples=999, **options)[1]
    numbers = {
        f"{name} {s}": c for name, run in runs.items() for s, c in run.spectrum.to_dict().items()
    }
    numbers |= {f"{name} queries": run.queries for name, run in runs.items()}
    numbers["energy"] = jf.prefix_energy(tribes, 18, 2, (0,), samples=5000, **options)
    numbers["weight"] = jf.concentration(tribes, 18, samples=50_000, **options).upper[1]
    numbers["influence"] = jf.influences(tribes, 18, epsilon=0.05, **options).upper[1]
    numbers["stability"] = jf.noise_stability(tribes, 18, 0.5, samples=9999, **options).upper[0]
    numbers["mean"] = jf.expectation(noisy, 10, epsilon=0.05, **options).upper[1]
    numbers["no bound"] = jf.expectation(tribes, 18, epsilon=0.02, bound=None, **options).upper[0]
    numbers["exact"] = jf.exact_spectrum(tribes, 18, mesh=mesh)[(0,)]
    numbers["table"] = jf.heavy_coefficients(tribes, 18, 0.01, **options).spectrum[(0,)]
    packed = jf.from_words(lambda words: words[0] & words[1] >> 3 & 1 == 1)
    numbers["words"] = jf.heavy_coefficients(packed, 64, 0.3, **options).spectrum[0, 35]
    numbers["value"] = float(runs["heavy"].spectrum(np.ones((999, 64)))[0])
    numbers["parity"] = len(jf.dominant_parity(jf.functions.parity(5), 5, 0.9, **options))
    letters = jf.Product.of([range(3), range(5)] * 6, [[0.2, 0.3, 0.5], None] * 6)

    def both(x):
        return x[0] + x[11] > 3

    numbers["biased"] = jf.influences(
        tribes, jf.Product.biased(18, 0.3), epsilon=0.05, **options
    ).upper[1]
    numbers["letters"] = jf.influences(both, letters, samples=512, bound=None, **options).upper[0]
    numbers["basis"] = jf.estimate_coefficients(
        both, letters, [(0,)], samples=999, **options
    ).spectrum.l1_norm()
    numbers["learned"] = jf.learn(both, letters, 0.1, budget=1024, **options).spectrum[()]
    return numbers


def check_composition(mesh):
    """Sharded weights and an ambient mesh; and pure trials spread over the devices."""
    spec = jax.sharding.PartitionSpec(mesh.axis_names)
    with jax.set_mesh(mesh):
        weights = jax.device_put(
            np.eye(8, dtype=np.float32)[3], jax.sharding.NamedSharding(mesh, spec)
        )
        for chosen in mesh, None:
            f = jf.functions.threshold(weights)
            found = jf.estimate_coefficients(
                f, 8, [(3,)], key=jax.random.key(0), samples=999, mesh=chosen
            )
            assert found.spectrum[(3,)] == 1

    def trial(key):
        return jf.pure.estimate_coefficients(lambda x: x[0], 8, [(1,)], key=key, samples=99).values

    keys, auto = jax.random.split(jax.random.key(0), 16), jax.sharding.Mesh(jax.devices(), "trials")
    spec = jax.sharding.PartitionSpec("trials")
    spread = jax.shard_map(jax.vmap(trial), mesh=auto, in_specs=spec, out_specs=spec)
    np.testing.assert_allclose(jax.jit(spread)(keys), jax.vmap(trial)(keys), atol=1e-6)


def set_up(platform, memory, x64, size, *cluster):
    """Configure JAX, and return the mesh."""
    use_sizes(pytest.MonkeyPatch(), platform, int(memory))
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", x64 == "1")
    jax.config.update("jax_numpy_dtype_promotion", "strict")
    jax.config.update("jax_numpy_rank_promotion", "raise")
    jax.config.update("jax_num_cpu_devices", 2 if cluster else 8)
    if cluster:
        address = f"127.0.0.1:{cluster[0]}"
        jax.distributed.initialize(
            coordinator_address=address,
            coordinator_bind_address=address,
            num_processes=2,
            process_id=int(cluster[1]),
            cluster_detection_method="deactivate",
        )
    mesh = None
    if size == "8":
        check_composition(mesh := jax.make_mesh((2, 4), ("a", "b")))
    elif size != "0":
        mesh = jax.sharding.Mesh(np.array(jax.devices()[: int(size)]), "d")
    return mesh


if __name__ == "__main__":
    print(json.dumps(results(set_up(*sys.argv[1:]))))
