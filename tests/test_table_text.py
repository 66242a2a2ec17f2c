"""Truth tables written as digits, in a string or in a `.truth` file."""

import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import truth_table

MAJORITY = {(0,): 0.5, (1,): 0.5, (2,): 0.5, (0, 1, 2): -0.5}


@pytest.mark.parametrize(
    ("text", "n", "terms"),
    [
        ("11101000", 3, MAJORITY),
        ("0xe8", 3, MAJORITY),
        (" 0XE8\r\n", 3, MAJORITY),
        ("1010", 2, {(0,): 1.0}),
        ("0x0f", 3, {(2,): -1.0}),
        ("0x00ff", 4, {(3,): -1.0}),
    ],
)
def test_digits_give_the_last_row_first(text, n, terms):
    assert jf.exact_spectrum(jf.from_table(text), n).to_dict() == terms


@pytest.mark.parametrize(
    ("text", "message"),
    [("e8", "or 0x and"), ("", "binary digits"), ("0x", "binary digits"), ("101", r"2\^n rows")],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        jf.from_table(text)


def test_text_in_a_space_has_variable_0_running_fastest():
    f = jf.from_table("000110", space=jf.Product.of(["ab", "xyz"]))
    true = [(i, j) for i in range(2) for j in range(3) if f(np.int32([i, j]))]
    assert true == [(0, 1), (1, 0)]
    biased = jf.Product.biased(2, [0.1, 0.3])
    only_the_first = jf.exact_spectrum(jf.from_table("0x2", space=biased), biased)
    assert only_the_first[()] == pytest.approx(1 - 2 * 0.1 * 0.7)
    with pytest.raises(ValueError, match=r"shape \(2, 2\)"):
        jf.from_table("0xe8", space=biased)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "table.truth").write_bytes(text.encode())
        return jf.read_circuit(tmp_path / "table.truth")

    return read


@pytest.mark.parametrize("name", ["ex10", "ex16", "ex41"])
def test_each_contest_table_equals_its_circuit(data, name):
    path = data / "truth_tables" / name
    table, circuit = (jf.read_circuit(path.with_suffix(end)) for end in (".truth", ".aig"))
    np.testing.assert_array_equal(truth_table(table), truth_table(circuit), strict=True)


@pytest.mark.parametrize(
    ("text", "true_rows", "n"),
    [
        # As ABC writes them: write_truth, write_truth -x, &write_truths and &write_truths -x.
        ("00E8", [[3, 5, 6, 7]], 4),
        ("0000000011101000", [[3, 5, 6, 7]], 4),
        ("0x1001\n", [[0, 12]], 4),
        ("10010110\n11101000\n", [[1, 2, 4, 7], [3, 5, 6, 7]], 3),
        ("1001", [[0, 3]], 2),
        ("01\n80\n10", [[0], [7], [4]], 3),
        ("0x80\n00000010", [[7], [1]], 3),
        ("0x80\n0a", [[7], [1, 3]], 3),
        ("1\n0", [[0], []], 0),
        ("\ufeff# and, or\r\n 1000\t\r\n\r\n1110 \r", [[3], [1, 2, 3]], 2),
    ],
)
def test_a_file_has_a_line_for_each_output(read, text, true_rows, n):
    circuit = read(text)
    assert circuit.input_names == ("i0", "i1", "i2", "i3")[:n]
    assert circuit.output_names == ("o0", "o1", "o2")[: len(true_rows)]
    assert [np.flatnonzero(column).tolist() for column in truth_table(circuit).T] == true_rows


def test_a_table_of_sixteen_inputs(read):
    rows = np.arange(2**16)
    product = (rows % 256 * (rows // 256))[:, None] >> np.arange(16) & 1
    table = np.c_[product, np.random.default_rng(0).integers(2, size=2**16)]
    circuit = read("\n".join("".join(map(str, column[::-1])) for column in table.T))
    assert (truth_table(circuit) == table).all()
    assert list(circuit.output(0).support) == [0, 8]


def test_equal_subtables_share_their_gates(read):
    parity, n = 0, 22
    for i in range(n):
        parity |= (parity ^ (1 << 2**i) - 1) << 2**i
    f = read(f"0x{parity:0{2**n // 4}x}").output(0)
    assert np.count_nonzero(f.program.operands) < 20 * n  # zeros pad the steps
    x = np.random.default_rng(0).choice(np.float32([-1, 1]), (8, n))
    assert [f(point) for point in x] == x.prod(axis=1).tolist()
