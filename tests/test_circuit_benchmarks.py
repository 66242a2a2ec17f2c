"""Public benchmark circuits against arithmetic, each other, and their exact spectra."""

import functools
import json

import jax
import numpy as np
import pytest

from jaxfourier import read_circuit


@pytest.fixture(scope="module")
def read(data):
    return functools.cache(lambda name: read_circuit(data / "circuits" / name))


def random_bits(n):
    return np.random.default_rng(0).integers(2, size=(256, n))


def simulate(target, bits):
    """A circuit's outputs, or just one, as bools."""
    return np.asarray(jax.jit(jax.vmap(target))(np.float32(1 - 2 * bits))) < 0


def numbers(bits):
    return [sum(int(bit) << i for i, bit in enumerate(row)) for row in bits]


@pytest.mark.parametrize(
    ("name", "split", "truth"),
    [
        ("epfl/adder.aig", 128, lambda a, b: a + b),
        ("epfl/multiplier.aig", 64, lambda a, b: a * b),
        ("epfl/square.aig", 64, lambda a, _: a * a),
        ("epfl/bar.aig", 128, lambda a, b: (a << b | a >> (128 - b)) % 2**128),
        ("epfl/voter.aig", 1001, lambda a, _: int(a.bit_count() > 500)),
        # This multiplier declares its last two outputs in the wrong order.
        ("iscas85/c6288.bench", 16, lambda a, b: a * b % 2**30 | [0, 2, 1, 3][a * b >> 30] << 30),
    ],
)
def test_arithmetic(read, name, split, truth):
    circuit = read(name)
    bits = random_bits(circuit.n)
    outputs = simulate(circuit, bits)
    assert numbers(outputs) == [truth(x % 2**split, x >> split) for x in numbers(bits)]
    last = len(circuit.output_names) - 1
    np.testing.assert_array_equal(simulate(circuit.output(last), bits), outputs[:, last])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("iscas85/c499.bench", "iscas85/c1355.bench"),
        ("iscas85/c17.bench", "dialects/c17_upper.bench"),
        ("iscas85/c17.bench", "dialects/c17_crlf.bench"),
        ("iscas85/c7552.bench", "dialects/c7552_upper.bench"),
        ("dialects/c432.aig", "dialects/c432_lut.bench"),
        ("dialects/c880.aig", "dialects/c880_lut.bench"),
        ("blif/ctrl.blif", "epfl/ctrl.aig"),
        ("aag/halfadder.aag", "aag/half_adder_json.aag"),
    ],
)
def test_equivalent_files(read, first, second):
    bits = random_bits(read(first).n)
    np.testing.assert_array_equal(simulate(read(first), bits), simulate(read(second), bits))


def test_every_file_is_read(data, read):
    circuits = [read(f"{path.parent.name}/{path.name}") for path in (data / "circuits").glob("*/*")]
    assert len(circuits) > 50
    assert all(len(circuit.input_names) == circuit.n for circuit in circuits)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("dialects/majority_abc.aig", lambda a, b, c: [a + b + c > 1]),
        ("dialects/opt07.aag", lambda a, b, c: [b & c]),
        ("dialects/and_to_bad_out.aig", lambda a, b: [a & b]),
        ("blif/full_adder.blif", lambda a, b, c: [a ^ b ^ c, a + b + c > 1]),
        ("blif/dc.blif", lambda a, b: [a & b]),
    ],
)
def test_dialects(read, name, truth):
    bits = random_bits(read(name).n)
    np.testing.assert_array_equal(simulate(read(name), bits).T, truth(*bits.T))


def test_the_flip_flops_of_s27(read):
    circuit = read("sequential/s27.bench")
    assert circuit.input_names == ("G0", "G1", "G2", "G3", "G5", "G6", "G7")
    assert circuit.output_names == ("G17", "G10", "G11", "G13")
    bits = random_bits(7)
    np.testing.assert_array_equal(
        simulate(circuit, bits)[:, 3], ~bits[:, 2] & (bits[:, 1] | bits[:, 6])
    )


def test_exact_spectra_of_small_cones(data, read):
    cases = json.loads((data / "circuits" / "spectra.json").read_text())
    for case in (case for case in cases if len(case["support"]) <= 13):
        circuit, support = read(case["file"]), case["support"]
        assert (circuit.n, circuit.output_names[case["output"]]) == (case["n"], case["output_name"])
        bits = np.zeros((2 ** len(support), circuit.n), np.int8)
        bits[:, support] = np.arange(len(bits))[:, None] >> np.arange(len(support)) & 1
        spectrum = 1.0 - 2 * simulate(circuit.output(case["output_name"]), bits)
        for _ in support:
            even, odd = spectrum[::2], spectrum[1::2]
            spectrum = np.concatenate([even + odd, even - odd]) / 2
        assert np.abs(spectrum).sum() == pytest.approx(case["l1_norm"])
        for subset, value in case["coefficients"]:
            assert spectrum[sum(2 ** support.index(i) for i in subset)] == value
