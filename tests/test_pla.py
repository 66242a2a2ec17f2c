"""Espresso's files, as circuits and as examples. What they mean is from espresso(5)."""

import itertools

import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import truth_table

HEAD = ".i 2\n.o 1\n"
FR = HEAD + ".type fr\n"
# A full adder, from ABC's `collapse; write_pla`.
ADDER = """\
.i 3
.o 2
.ilb a b c
.ob sum carry
.p 7
001 10
010 10
100 10
111 10
-11 01
1-1 01
11- 01
.e
"""


@pytest.fixture
def file(tmp_path):
    def file(content):
        path = tmp_path / "table.pla"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return file


def digits(table):
    return ["".join(map(str, row)) for row in np.atleast_2d(table).astype(int)]


def test_a_file_from_abc(file):
    circuit = jf.read_circuit(file(ADDER))
    assert (circuit.input_names, circuit.output_names) == (("a", "b", "c"), ("sum", "carry"))
    assert (truth_table(circuit) @ [1, 2]).tolist() == [row.bit_count() for row in range(8)]


@pytest.mark.parametrize(
    ("body", "rows"),  # the rows go 00, 10, 01, 11
    [
        ("10 1", "0100"),
        ("10 1\n01 0\n11 ~", "0100"),
        ("1- 1\n-1 -", "0101"),
        ("1- 1\n-- 0", "0101"),
        (".type f\n1- 1\n01 -", "0101"),
        (".type r\n1- 0\n00 1", "1010"),
        (".type dr\n10 0\n01 -", "1011"),
        (".type fr\n1- 1\n0- 0\n-- -", "0101"),
        (".type fdr\n1- 1\n-1 1\n00 0\n-- ~", "0111"),
        ("12 4\n01 3\n00 2", "0101"),
        ("1 0|1\n011", "0110"),
        (".p 2\n1\n0\n1\n01\n# between\n1", "0110"),
        ("10 1 # why\n.END\n\n# done", "0100"),
        (".i 2\n10 1", "0100"),
        (".p 0", "0000"),
        (".p 1\n11 1\n00 1", "1001"),
        (".p 3\n11 1\n.e", "0001"),
        ("11 1\n.e\n00 1\nNotes on the above\x1a", "0001"),
        (".e", "0000"),
    ],
)
def test_what_a_matrix_means(file, body, rows):
    assert digits(truth_table(jf.read_circuit(file(HEAD + body))).T) == [rows]


def test_names_may_be_missing_continued_or_shared(file):
    circuit = jf.read_circuit(file(HEAD + "11 1"))
    assert (circuit.input_names, circuit.output_names) == (("i0", "i1"), ("o0",))
    circuit = jf.read_circuit(file(HEAD + ".ilb o0\n  b<1>\n.ob o0\n01 1"))
    assert (circuit.input_names, circuit.output_names) == (("o0", "b<1>"), ("o0",))
    assert digits(truth_table(circuit).T) == ["0010"]


def test_no_inputs(file):
    assert jf.read_circuit(file(".i 0\n.o 2\n.type fr\n10"))([]).tolist() == [-1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *[
            (f"{HEAD}{keyword} 1\n11 1", rf"line 3: '\{keyword}' is not read. Describe")
            for keyword in (".mv", ".phase", ".pair", ".symbolic", ".kiss", ".label")
        ],
        (HEAD + ".type esop\n11 1", "line 3: the type 'esop' is not read"),
        (HEAD + ".p 2\n11 1\n", "line 3: .p declares 2 cubes, but the file has 1.*truncated"),
        (HEAD + "11 1\n00", "line 4: cannot read the cube '00'.*truncated"),
        (HEAD + "1 1\n00 1\n01 1", "line 3: cannot read the cube '1 1'. Give 2"),
        (HEAD + "11 10", "line 3: cannot read the cube"),
        (HEAD + "1~ 1", "line 3: cannot read the cube"),
        (HEAD + ".ob y\n1x 1", "line 4: cannot read the cube"),
        (HEAD + ".i 3\n11 1", "line 3: .i differs from that on line 1"),
        (".i 3\n.o 1\n.ilb a\n111 1", "line 3: .i is 3, but .ilb names 1"),
        (HEAD + ".ob y z\n11 1", "line 3: .o is 1, but .ob names 2"),
        (".i 2\n11 1", r"\.o is missing"),
        (".i two\n.o 1\n11 1", "line 1: .i takes one whole number"),
        (".i 2\n.o 0\n.e", "line 2: .o is 0"),
        (f".i {10**12}\n.o 1\n.e", "line 1: .* from 0 to 1,048,576"),
        (HEAD, "no cube and no .e"),
        ((HEAD + "11 1").encode("utf-16"), "UTF-8"),
        (FR + "1- 1\n0- 0\n11 0", "line 6: output 'o0' is both 0 and 1 .* line 4"),
    ],
)
@pytest.mark.parametrize("read", [jf.read_circuit, jf.read_examples])
def test_errors_name_the_file_line_and_cause(file, read, content, message):
    with pytest.raises(ValueError, match=rf"table\.pla[,:] .*{message}"):
        read(file(content))


def test_on_and_off_sets_against_brute_force(file):
    rng, seen = np.random.default_rng(0), set()
    points = ["".join(row)[::-1] for row in itertools.product("01", repeat=4)]
    for _ in range(300):
        truth, given, lines = rng.random(16) < rng.random(), np.zeros((2, 16), bool), []
        for pattern in rng.choice(list("01-"), (rng.integers(150), 4)):
            inside = [all(a in (b, "-") for a, b in zip(pattern, p, strict=True)) for p in points]
            value = int(truth[inside][0])
            if (truth[inside] == value).all() or rng.random() < 0.01:
                given[value] |= inside
                lines.append(f"{''.join(pattern)} {value}")
        path = file("\n".join([".i 4\n.o 1\n.type fr", *lines, ".e"]))
        seen.add((consistent := not given.all(0).any(), complete := given.any(0).all()))
        if consistent:
            x, y = jf.read_examples(path)
            expected = [(points[r], given[1, r]) for r in np.flatnonzero(given.any(0))]
            assert sorted(zip(digits(x), y, strict=True)) == sorted(expected)
        else:
            with pytest.raises(ValueError, match="both 0 and 1"):
                jf.read_examples(path)
        if consistent and complete:
            assert (truth_table(jf.read_circuit(path))[:, 0] == given[1]).all()
        else:
            faults = ["both 0 and 1"] * (not consistent) + ["unspecified"] * (not complete)
            with pytest.raises(ValueError, match="|".join(faults)):
                jf.read_circuit(path)
    assert len(seen) == 4


def test_a_wide_file_is_checked_without_listing_its_rows(file):
    n = 200
    lines = [f".i {n}\n.o 1\n.type fr", "1" * n + " 1"]
    lines += ["-" * i + "0" + "-" * (n - 1 - i) + " 0" for i in range(n)]
    every = jf.read_circuit(file("\n".join(lines))).output(0)
    assert (every(-np.ones(n)), every(np.r_[1, -np.ones(n - 1)])) == (-1, 1)
    with pytest.raises(ValueError, match="table of examples"):
        jf.read_circuit(path := file("\n".join(lines[:-1])))
    with pytest.raises(ValueError, match="up to 199 in one, would add more than 67,108,864"):
        jf.read_examples(path)


def test_a_dont_care_of_type_fdr_is_unspecified(file):
    path = file(HEAD + ".type fdr\n1- 1\n00 0\n01 -")
    with pytest.raises(ValueError, match="table of examples"):
        jf.read_circuit(path)
    assert digits(jf.read_examples(path)[0]) == ["10", "11", "00"]


def test_examples_go_to_fit_as_the_error_says(file):
    train, test = np.random.default_rng(0).random((2, 400, 40)) < 0.5
    lines = [f"{row} {int(x[3] & ~x[35])}" for row, x in zip(digits(train), train, strict=True)]
    path = file("\n".join([".i 40\n.o 1\n.p 400\n.type fr", *lines, ".e"]))
    with pytest.raises(ValueError, match=r"read_examples\(path\).*fit\(x, y, key=0\)"):
        jf.read_circuit(path)
    x, y = jf.read_examples(path)
    assert (x == train).all()
    assert (jf.fit(x, y, key=0).predict(test) == test[:, 3] & ~test[:, 35]).all()


def test_each_row_comes_once_with_all_its_outputs(file):
    x, y = jf.read_examples(file(".i 2\n.o 2\n.type fr\n11 10\n0- 0~\n10 --\n0- ~1\n11 10"))
    assert (digits(x), digits(y)) == (["11", "00", "01"], ["10", "01", "01"])
    assert x.dtype == y.dtype == bool


def test_outputs_on_different_rows_are_read_one_at_a_time(file):
    path = file(".i 2\n.o 2\n.ob p q\n.type fr\n11 10\n0- 0-")
    with pytest.raises(ValueError, match=r"line 6: .*read_examples\(path, output='q'\)"):
        jf.read_examples(path)
    for output, rows, values in (0, ["11", "00", "01"], [1, 0, 0]), ("q", ["11"], [0]):
        x, y = jf.read_examples(path, output)
        assert (digits(x), y.tolist()) == (rows, values)
    with pytest.raises(ValueError, match=r"no output 'r'.* 'p', 'q'"):
        jf.read_examples(path, "r")


def test_other_files_hold_no_examples(file):
    with pytest.raises(ValueError, match=r"type fd .* Use read_circuit, or write '\.type fr'"):
        jf.read_examples(file(HEAD + "11 1\n00 0"))
    with pytest.raises(ValueError, match=r"only \.pla files"):
        jf.read_examples("rows.csv")
