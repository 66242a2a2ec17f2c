"""With too small an n, JAX would clamp f's reads, and a search would certify another function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from jax.ops import segment_sum
from jax.scipy.ndimage import map_coordinates

import jaxfourier as jf
from jaxfourier.benchmark import workloads
from tests.helpers import compilations, cube

INDICES = np.array([3, 40, 7], np.int32)


def mean(f, n):
    return jf.estimate_coefficients(f, n, [()], key=0, samples=32, bound=9)


def by_counter(x):
    return lax.fori_loop(0, 41, lambda i, product: product * x[i], jnp.float32(1))


OUTSIDE = {
    "an int": lambda x: x[3] * x[40],
    "a NumPy int": lambda x: x[np.int64(40)],
    "a NumPy array": lambda x: x[INDICES].prod(),
    "a JAX array": lambda x: x[jnp.array([[3, 40]])].prod(),
    "a range": lambda x: x[jnp.arange(0, 41, 8)].prod(),
    "a computed array": lambda x: x[jnp.sort(2 * jnp.array([20, 1]))[::-1]].prod(),
    "a random array": lambda x: x[jax.random.permutation(jax.random.key(0), 41)].prod(),
    "a mask that misses it": lambda x: jnp.where(INDICES > 5, x[INDICES], 1).prod(),
    "a mask that x decides": lambda x: jnp.where(x[0] < 0, x[40], 1),
    "take": lambda x: jnp.take(x, INDICES).prod() < 0,
    "take of bools": lambda x: jnp.take(x < 0, INDICES).all(),
    "a copy of x": lambda x: (1 - x)[40],
    "a window": lambda x: lax.dynamic_slice(x, (37,), (4,)).prod(),
    "vmap": lambda x: jax.vmap(lambda i: x[i])(INDICES).prod(),
    "jit": jax.jit(lambda x: x[INDICES].prod()),
    "a branch": lambda x: lax.cond(x[0] > 0, lambda: x[1], lambda: x[40]),
    "a while loop": lambda x: lax.while_loop(lambda s: s < 3, lambda s: s + x[40] ** 2, x[0]),
    "a scan": lambda x: lax.scan(lambda c, i: (c * x[i], None), x[0], INDICES)[0],
    "a leaf": jax.tree_util.Partial(lambda indices, x: x[indices].prod(), INDICES),
    "from_bits": jf.from_bits(lambda b: b[3] ^ b[40]),
    "from_bits of an array": jf.from_bits(lambda b: jnp.take(b, INDICES).sum()),
    "from_batched": jf.from_batched(lambda x: x[:, 40]),
    "from_batched of an array": jf.from_batched(lambda x: x[:, INDICES].prod(axis=1)),
}


@pytest.mark.parametrize("f", OUTSIDE.values(), ids=OUTSIDE)
def test_a_read_outside_x_names_the_index_and_n(f):
    with pytest.raises(ValueError, match="index 40 of x, but n=32"):
        mean(f, 32)
    assert mean(f, 41).spectrum.n == 41


@pytest.mark.parametrize(
    ("f", "index"),
    [
        (lambda x: x[31] * x[32], 32),
        (lambda x: x[-33], -33),
        (lambda x: x[np.array([0, -40])].sum(), -40),
        (lambda x: x[10:50][25], 25),
        (lambda x: x.reshape(4, 8)[4, 0], 4),
        (by_counter, 32),
        (lambda x: lax.fori_loop(0, 17, lambda i, c: c * x.reshape(-1, 2)[i, 0], x[0]), 16),
        (
            lambda x: lax.while_loop(lambda c: c[0] < 33, lambda c: (c[0] + 1, x[c[0]]), (0, x[0]))[
                1
            ],
            32,
        ),
        (lambda x: x[lax.cond(True, lambda: 33, lambda: 0)], 33),
    ],
)
def test_reads_just_outside_or_through_a_view(f, index):
    with pytest.raises(ValueError, match=f"index {index} of .*n=32"):
        mean(f, 32)


@pytest.mark.parametrize(
    "call",
    [
        lambda f: jf.heavy_coefficients(f, 32, 0.5, key=0),
        lambda f: jf.kushilevitz_mansour(f, 32, 0.5, key=0),
        lambda f: jf.estimate_coefficients(f, 32, [()], key=0, samples=9),
        lambda f: jf.exact_spectrum(f, 8),
        lambda f: jf.learn(f, 32, 0.1, key=0),
        lambda f: jf.learn_low_degree(f, 32, 0.1, key=0),
        lambda f: jax.jit(lambda: jf.pure.exact_spectrum(f, 8))(),
    ],
)
def test_every_entry_point_refuses(call):
    with pytest.raises(ValueError, match="index 40"):
        call(OUTSIDE["a computed array"])


@pytest.mark.parametrize(
    ("f", "subset"),
    [
        (lambda x: x[2:100].prod(), (2, 3)),
        (lambda x: x[-4] * x[-1] * x[7:9].prod(), (0, 3)),
        (lambda x: x.at[INDICES].get(mode="fill", fill_value=1).prod(), (3,)),
        (lambda x: jnp.take(x, INDICES, mode="clip").prod(), (3,)),
        (lambda x: jnp.where(INDICES < 4, -x[INDICES], 1).prod() * -1, (3,)),
        (lambda x: map_coordinates(x.reshape(2, 2), [jnp.ones(1), jnp.ones(1)], 1)[0], (3,)),
        (lambda x: x[np.zeros(0, int)].prod(), ()),
    ],
)
def test_slices_and_padding_that_is_asked_for_keep_their_meaning(f, subset):
    assert jf.exact_spectrum(f, 4).to_dict() == {subset: 1}


def test_a_branch_that_is_never_taken_reads_nothing():
    def f(x):
        def step(i, total):
            return total + lax.cond(i < 3, lambda: x[i] * x[i + 1], lambda: jnp.float32(0))

        return lax.fori_loop(0, 4, step, jnp.float32(0))

    assert sorted(jf.exact_spectrum(f, 4)) == [(0, 1), (1, 2), (2, 3)]


def test_a_structure_that_passed_is_checked_again_with_other_indices():
    mean(jax.tree_util.Partial(lambda indices, x: x[indices].prod(), INDICES % 9), 32)
    with pytest.raises(ValueError, match="index 40"):
        mean(OUTSIDE["a leaf"], 32)


def test_the_check_compiles_nothing_for_a_plain_index():
    mean(jnp.prod, 57)
    with compilations() as compiled:
        mean(lambda x: x[np.arange(13)].prod() * x[3] * by_counter(x), 57)
    assert len(compiled) == 1  # f itself


def product_from(turn, stop, step=jnp.multiply):
    def body(i, x, product):
        return lax.cond(i >= turn, lambda: step(product, x[i]), lambda: product)

    return lambda x: lax.fori_loop(0, stop, lambda i, c: body(i, x, c), jnp.float32(1))


def bit(sign):
    return (sign < 0).astype(jnp.int32)


def walk(x):
    """It stops at the first -1 from x[38] on, so it overruns at a quarter of the points."""
    return x[lax.while_loop(lambda i: (i < 44) & (x[i] > 0), lambda i: i + 1, 38)]


HIDDEN = {
    "late in a loop": product_from(6, 50),
    "late in a loop, and seldom felt": product_from(6, 50, jnp.minimum),
    "past what is followed": lambda x: lax.fori_loop(0, 50_000, lambda i, _: x[i // 1000], x[0]),
    "picked by x": lambda x: x[jnp.array([0, 41, 49])[1 + bit(x[0])]],
    "picked by x, with little effect": lambda x: x[1] + 1e-6 * x[39 + bit(x[0])],
    "picked by x, from bits": jf.from_bits(lambda b: b[38 + b[:3].sum()]),
    "picked by a rare count": lambda x: x[bit(x[:40]).sum()],
    "picked by x, as a row": lambda x: x.reshape(-1, 2)[jnp.arange(2) + 18 + bit(x[:2])].prod(),
    "picked by a key": jf.from_random(lambda x, key: x[jax.random.randint(key, (), 0, 50)]),
    "in a loop that x ends": walk,
    "in a scan": lambda x: lax.scan(lambda i, _: (i + bit(x[i]), x[i]), 37, length=5)[1].prod(),
    "under a rare mask": lambda x: jnp.where(x[:30] @ (-1.0) ** np.arange(30) == 30, x[45], 1),
    "a weight that is not zero": lambda x: x[np.array([1, 45])] @ np.float32([1, 1e-9]),
    "beside a large constant": lambda x: (4e9 * x[45] + 2e9) / 6e9,
    "under a rare mask, and an offset": lambda x: (1000 + HIDDEN["under a rare mask"](x)) / 1000,
    "a segment that is kept": lambda x: segment_sum(x[np.array([1, 45])], np.array([0, 1]), 2)[1],
}


@pytest.mark.parametrize("f", HIDDEN.values(), ids=HIDDEN)
def test_a_stray_read_is_found_wherever_it_hides(f):
    for call in mean, lambda f, n: jax.jit(lambda: jf.pure.sketch(f, n, 2, key=0))():
        with pytest.raises(ValueError, match=r"f reads .*index .*n=40"):
            call(f, 40)
    assert mean(f, 50).spectrum.n == 50


PADDED = np.array([[0, 1, 6], [2, 3, 4]])
REAL = PADDED < 6
WEIGHTS = REAL.astype(np.float32)
MATRIX = sparse.BCOO((np.float32([1, 2, 0]), np.array([[0, 1], [1, 3], [2, 6]])), shape=(2, 6))


def scanned(x):
    def step(total, row):
        return total + jnp.where(row[1], row[0], 1).prod(), row[0]

    total, rows = lax.scan(step, jnp.float32(0), (x[PADDED], REAL), reverse=True)
    return total + rows[1].sum()


PADDINGS = {
    "where": lambda x: jnp.where(REAL, (1 - x[PADDED]) / 2, 1).prod(1).sum(),
    "a product with a mask": lambda x: (x[PADDED] * WEIGHTS).sum(),
    "a power": lambda x: (x[PADDED] ** WEIGHTS).prod(),
    "a dot product": lambda x: jnp.tanh(x[PADDED].T.reshape(-1)) @ WEIGHTS.T.reshape(-1),
    "logic": lambda x: ((x[PADDED] < 0) | ~REAL).all(1).any(),
    "a slice": lambda x: jnp.cumsum(x[PADDED], 1)[:, 1].prod(),
    "an added mask": lambda x: jax.nn.softmax(x[PADDED] + (WEIGHTS - 1) * 1e4)[0, 0],
    "a sparse matrix": lambda x: (MATRIX * x[None]).sum() + (MATRIX @ x).prod(),
    "segments": lambda x: segment_sum(x[PADDED.ravel()], np.array([0, 0, 2, 1, 1, 1]), 2).prod(),
    "an overwrite": lambda x: x[PADDED].at[0, 2].set(1).prod(),
    "a zero over it": lambda x: (x[0] > 0) / x[5 + bit(x[0])],
    "a choice of keys": lambda x: jax.random.uniform(
        jax.random.split(jax.random.fold_in(jax.random.key(0), bit(x[1])))[bit(x[0])]
    ),
    "a scan": scanned,
    "a branch": lambda x: (
        lax.cond(x[5] > 0, lambda: x[PADDED], lambda: -x[PADDED]) * WEIGHTS
    ).sum(),
    "picked by x, with its zero weight": lambda x: x[5 + bit(x[0])] * (x[0] > 0),
    "picked and dropped by x": lambda x: jnp.where(x[0] < 0, 1, x[5 + bit(x[0])]),
}


@pytest.mark.parametrize("f", PADDINGS.values(), ids=PADDINGS)
def test_padding_that_never_reaches_the_value_passes(f):
    with jax.numpy_dtype_promotion("standard"), jax.default_matmul_precision("highest"):
        table = np.asarray(jax.vmap(f)(cube(6)))
        values = np.where(table, -1, 1) if table.dtype == bool else table
        np.testing.assert_allclose(jf.exact_spectrum(f, 6)(cube(6)), values, atol=1e-5)


def test_a_tree_is_settled_by_its_table_and_compiles_no_check():
    mean(jnp.prod, 57)
    for f in workloads.decision_tree(57, 9, 4).f, jf.functions.random_tree(57, 9, key=0):
        with compilations() as compiled:
            mean(f, 57)
        assert "_filled" not in str(compiled)
    with compilations() as compiled:
        mean(HIDDEN["picked by x, from bits"], 57)
    assert "_filled" in str(compiled)
