"""Which programs a CPU compiles with their reductions fused."""

import jax.numpy as jnp
import numpy as np
import pytest

from jaxfourier._query import cpu_fusion
from jaxfourier._query.queries import Store, Sum
from jaxfourier._trace.tracing import trace

TREE, LIBRARY = "tree_reduction_rewriter", "dot-library-rewriter"
WEIGHTS = np.ones((16, 64), np.float32)


@pytest.mark.parametrize(
    ("f", "disabled"),
    [
        (lambda x: x.prod(), {TREE, LIBRARY}),
        (lambda x: WEIGHTS[0] @ x, {TREE, LIBRARY}),
        (lambda x: x.sum(), set()),
        (lambda x: WEIGHTS[:, 0] @ jnp.tanh(WEIGHTS @ x), {TREE}),
        (lambda x: (WEIGHTS @ x).max() + x.sum(), set()),
    ],
)
def test_long_sums_keep_their_tree_and_large_products_their_library(shape_for, f, disabled):
    shape_for("cpu")
    traced = trace(f, 64)
    passes = cpu_fusion.options(traced, Store()).get("xla_disable_hlo_passes", "")
    assert set(passes.split(",")) - {""} == disabled
    assert "xla_disable_hlo_passes" not in cpu_fusion.options(traced, Sum(jnp.sum))
