"""The readers on small files: clean, untidy, wrong and damaged."""

import itertools
import random
import re

import jax
import numpy as np
import pytest

from jaxfourier import read_circuit
from tests.helpers import truth_table

HALF_ADDERS = {
    ".bench": b"# adder\nINPUT(x)\nINPUT(y)\n\nOUTPUT(s)\nOUTPUT(c)\n"
    b"s = NOR(c, none)\nc = AND(x, y)\nnone = LUT 0x1 (x, y)\n",
    ".aag": b"aag 7 2 0 2 3\n2\n4\n6\n12\n6 13 15\n12 2 4\n14 3 5\ni0 x\ni1 y\no0 s\no1 c\nc\n",
    ".aig": b"aig 5 2 0 2 3\n10\n6\n\x02\x02\x03\x02\x01\x02i0 x\ni1 y\no0 s\no1 c\nc\n",
    ".blif": b"# adder\n.model m\n.inputs x \\\n y\n.outputs s\n.outputs c\n"
    b".names c none s # NOR\n1- 0\n-1 0\n.names x y c\n11 1\n.names x y none\n00 1\n.end\n",
    ".pla": b"# adder\n.i 2\n.o 2\n.ilb x y\n.ob s c\n.type fr\n.p 4\n"
    b"01 10\n10 10\n11 01\n00 00\n.e\n",
}
BLIF = ".model m\n.inputs a b c\n.outputs y\n"
PORTS = "INPUT(a)\nINPUT(b)\nINPUT(c)\nOUTPUT(y)\n"


@pytest.fixture
def read(tmp_path):
    def read(suffix, content):
        path = tmp_path / f"circuit{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_circuit(path)

    return read


def table(circuit, output=0):
    """The truth table as a list of bools, with input i at bit i of the row number."""
    return truth_table(circuit.output(output)).tolist()


def assert_half_adder(circuit):
    assert (circuit.input_names, circuit.output_names) == (("x", "y"), ("s", "c"))
    assert (table(circuit, "s"), table(circuit, 1)) == ([0, 1, 1, 0], [0, 0, 0, 1])
    assert repr(circuit) == "Circuit(n=2, outputs=2)"


@pytest.mark.parametrize(
    ("gate", "truth"),
    [
        ("AND(a, b, c)", lambda a, b, c: a & b & c),
        ("nand(a, b, a)", lambda a, b, c: 1 - (a & b)),
        ("Or(a, c)", lambda a, b, c: a | c),
        ("NOR(a, b, c)", lambda a, b, c: 1 - (a | b | c)),
        ("XOR(a, b, c, b)", lambda a, b, c: a ^ c),
        ("XNOR(a, b, c)", lambda a, b, c: 1 ^ a ^ b ^ c),
        ("NXOR(a, b)", lambda a, b, c: 1 ^ a ^ b),
        ("MUX(a, b, c)", lambda a, b, c: c if a else b),
        ("MUX(a, gnd, VDD)", lambda a, b, c: a),
        ("NOT(b)", lambda a, b, c: 1 - b),
        ("buf(c)", lambda a, b, c: c),
        ("BUFF(a)", lambda a, b, c: a),
        ("LUT 0xB2 ( a, b, c )", lambda a, b, c: 0xB2 >> (a + 2 * b + 4 * c) & 1),
        ("gnd", lambda a, b, c: 0),
        ("vdd", lambda a, b, c: 1),
    ],
)
def test_gates(read, gate, truth):
    expected = [truth(a, b, c) for c, b, a in itertools.product([0, 1], repeat=3)]
    assert table(read(".bench", f"{PORTS}y = {gate}")) == expected


@pytest.mark.parametrize(
    ("cover", "truth"),
    [
        (".names y", lambda a, b, c: 0),
        (".names y\n1", lambda a, b, c: 1),
        (".names a $true y\n11 1", lambda a, b, c: a),
        (".names y\n 0", lambda a, b, c: 0),
        (".names a b c y\n1-0 1\n-\\\n11 1", lambda a, b, c: a & ~c & 1 | b & c),
        (".names a b y\n10 0\n.exdc\n.names a y\n1 1\n.end", lambda a, b, c: 1 - (a & ~b & 1)),
        (".default_input_arrival 0 0\n.conn b y\n.names unknown dead\n1 1", lambda a, b, c: b),
    ],
)
def test_covers(read, cover, truth):
    expected = [truth(a, b, c) for c, b, a in itertools.product([0, 1], repeat=3)]
    assert table(read(".blif", BLIF + cover)) == expected


@pytest.mark.parametrize(
    ("suffix", "content", "following"),
    [
        (".bench", "q = DFF(d)\nPINPUT(x)\nPOUTPUT(y)\ny = NOT(q)\nd = AND(x, y)", "d"),
        (".bench", "INPUT(x)\nOUTPUT(y)\nq = DFFRSE(d, gnd, gnd)\ny = NOT(q)\nd = AND(x, y)", "d"),
        (
            ".blif",
            ".inputs x\n.outputs y\n.latch d q re clk 2\n.names q y\n0 1\n.names x y d\n11 1",
            "d",
        ),
        (".aag", "aag 3 1 1 1 1\n2\n4 6 1\n5\n6 5 2\ni0 x\nl0 q\no0 y\n", "q"),
        (".aig", b"aig 3 1 1 0 1 1\n6\n5\n\x01\x03i0 x\nl0 q\nb0 y\ncn\0\0", "q"),
    ],
)
def test_a_latch_is_an_input_and_an_output(read, suffix, content, following):
    circuit = read(suffix, content)
    assert (circuit.input_names, circuit.output_names) == (("x", "q"), ("y", following))
    assert (table(circuit, 0), table(circuit, 1)) == ([1, 1, 0, 0], [0, 1, 0, 0])


def test_every_kind_of_property_is_an_output(read):
    text = "aag 1 0 1 1 0 1 1 1 1\n2 3\n2\n3\n2\n2\n0\n1\n3\nl0 q\no0 q\nc0 assumed\nc\nc0 text\n"
    circuit = read(".aag", text)
    assert circuit.output_names == ("q", "b0", "q_next", "assumed", "j0[0]", "j0[1]", "f0")
    assert [table(circuit, i)[0] for i in range(7)] == [0, 1, 1, 0, 0, 1, 1]


def test_wide_gate(read):
    names = [str(i) for i in range(2001)]
    text = "".join(f"INPUT({name})\n" for name in names) + f"OUTPUT(y)\ny = XOR({','.join(names)})"
    x = np.random.default_rng(0).choice(np.float32([1, -1]), (50, 2001))
    np.testing.assert_array_equal(jax.vmap(read(".bench", text).output(0))(x), x.prod(axis=1))


def test_no_inputs_and_default_names(read):
    constants = read(".aag", "aag 0 0 0 2 0\n0\n1")
    assert (table(constants, "o0"), table(constants, "o1")) == ([False], [True])
    assert constants.output(1)(np.zeros(0)) == -1
    inverter = read(".aig", "aig 2 2 0 1 0\n5\ni0 first input\n")
    assert (inverter.input_names, table(inverter)) == (("first input", "i1"), [1, 1, 0, 0])


def test_choosing_an_output(read):
    circuit = read(".bench", "INPUT(1)\nINPUT(0)\nOUTPUT(1)\nOUTPUT(0)\nOUTPUT(0)")
    assert table(circuit, "1") == table(circuit, np.int64(0)) == [0, 1, 0, 1]
    assert table(circuit, "0") == [0, 0, 1, 1]
    for missing in (3, -1, "y"):
        with pytest.raises(ValueError, match=r"no output .* 0 to 2 or a name: '1', '0'"):
            circuit.output(missing)
    with pytest.raises(ValueError, match="declares none"):
        read(".aag", "aag 0 0 0 0 0\n").output(0)
    with pytest.raises(ValueError, match="Give an index: 0, 1"):
        read(".aag", "aag 0 0 0 2 0\n0\n1\no0 y\no1 y\n").output("y")


@pytest.mark.parametrize("suffix", HALF_ADDERS)
def test_comments_in_any_encoding(read, suffix):
    for comment in ("é\u2028Ω\x85x\f=".encode(), "é".encode("cp1252"), "表".encode("sjis"), b"\0"):
        assert_half_adder(read(suffix, HALF_ADDERS[suffix] + b"# " + comment))


@pytest.mark.parametrize("suffix", [".bench", ".aag", ".blif", ".pla"])
@pytest.mark.parametrize(
    "untidy",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b" ", b"\t"),
        lambda data: data.replace(b"\n", b" \n\n  "),
        lambda data: re.sub(rb"aag|[A-Z]+|[io]\d|0x", lambda word: word[0].title(), data),
        bytes.rstrip,
    ],
    ids=["bom", "crlf", "cr", "tabs", "spaces", "case", "no final newline"],
)
def test_untidy_files(read, suffix, untidy):
    assert_half_adder(read(suffix.upper(), untidy(HALF_ADDERS[suffix])))


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".bench", PORTS + "y = DFF(b, a)", "line 5: DFF takes one argument"),
        (".bench", PORTS + "y = AND(a, z)\nz = NOT(y)", "line 5: .* cycle, y -> z -> y"),
        (".bench", PORTS + "y = AND(a, z)", "line 5: signal 'z' is undefined"),
        (".bench", PORTS + "y = AND(a, B)", "line 5: .*case-sensitive: write 'b'"),
        (".bench", PORTS, "line 4: signal 'y' is undefined.*truncated"),
        (".bench", PORTS + "b = NOT(a)", "line 5: .*'b' is defined twice, here and on line 2"),
        (".bench", PORTS + "y = MAJ(a, b, c)", "line 5: unknown gate 'MAJ'. Use one of AND"),
        (".bench", PORTS + "y = NOT(a, b)", "line 5: NOT takes one argument, but has 2"),
        (".bench", PORTS + "y = AND", "line 5: AND takes at least one"),
        (".bench", PORTS + "y = LUT(a)", "line 5: .*takes a table"),
        (".bench", PORTS + "y = LUT 0x1f (a, b)", "line 5: .*more than the 4 bits"),
        (".bench", PORTS + f"y = LUT 0x1 ({'a,' * 99}a)", "line 5: LUT takes 1 to 16"),
        (".bench", PORTS + "y = AND(a, b", "line 5: cannot read .*truncated"),
        (".bench", PORTS.encode("utf-16"), "line 1: .*UTF-8"),
        (".bench", "", "no output is declared"),
        (".aag", "", "line 1: expected the header"),
        (".aag", "aag 1 0 1 0 0\n2\n", "line 2: expected a latch"),
        (".aag", f"aag 1 0 0 0 0 0 0 1\n{10**12}\n", "line 2: expected a justice literal"),
        (".blif", BLIF + ".subckt and A=a B=b Y=y", "line 4: .*hierarchy.*yosys -p 'read_blif"),
        (".blif", BLIF + ".model other", "line 4: .*hierarchy.*-top m;"),
        (".blif", BLIF + ".gate and A=a B=b Y=y", "line 4: .*library.*yosys -p 'read_liberty"),
        (".blif", BLIF + ".names a b y\n1 1", "line 5: cannot read the row '1 1'. Give 2"),
        (".blif", BLIF + ".names a b y\n11 1\n00 0", "line 6: .*mixes"),
        (".blif", BLIF + ".names a z y\n11 1", "line 4: signal 'z' is undefined"),
        (".blif", BLIF + ".latch y", "line 4: cannot read '.latch y'"),
        (".blif", BLIF.encode("utf-16"), "line 1: .*UTF-8"),
        (".aag", "aag 2 1 0 1 1\n2\n4\n4 2 5\n", "line 4: .*cycle"),
        (".aag", "aag 3 1 0 1 1\n2\n4\n4 2 7\n", "line 4: signal '6' is undefined"),
        (".aag", "aag 1 1 0 1 0\n2\n9\n", "line 3: literal 9 is undefined"),
        (".aag", "aag 2 2 0 0 0\n2\n2\n", "line 3: .*defined twice"),
        (".aag", "aag 2 1 0 0 0\n3\n", "line 2: cannot define literal 3"),
        (".aag", "aag 3 2 0 1 1\n2\n4\n6\n", "line 4: .*found the end of the file"),
        (".aag", "aag 7 2 0 1 1\n2\n12\n6\n6 2 1", "line 5: .*truncated inside the number 1"),
        (".aag", "aag 2 1 0 1 0\n2\n2\n4 2 2\n", "line 4: .*counts are wrong"),
        (".aag", "aag 1 1 0 0 0\n2\ni1 x\n", "line 3: expected a port's name"),
        (".aag", f"aag {10**12} 0 0 0 {10**12}\n", "line 1: .*1,000,000,000,000 gates"),
        (".aig", f"aig {10**12} 0 0 0 {10**12}\n", "1,000,000,000,000 gates"),
        (".aig", f"aig {10**12} {10**12} 0 0 0\n", "inputs, and the limit is 1,048,576"),
        (".aig", b"aig 9 2 0 1 1\n6\n\x02\x02", r"I \+ L \+ A = 3"),
        (".aig", b"aig 3 2 0 1 1\n6\n\x02\x82", "ends among its gates"),
        (".aig", b"aig 3 2 0 1 1\n6\n\x02\x05", "byte 18 is corrupt"),
        (".aig", b"aig 3 2 0 1 1\r\n6\r\n\x02\x02", "CRLF"),
        (".v", "module m;", "yosys -p 'read_verilog .*write_blif"),
        (
            ".eqn",
            "y = a;",
            r"unknown suffix '.eqn'.* \.bench, \.aag, \.aig, \.blif, \.pla, \.truth",
        ),
        (".truth", "", "holds no table"),
        (".truth", "1110100", "line 1: this table has 7 rows. .*truncated"),
        (".truth", "11101000\n\n1001", "line 3: this table has 4 rows, and that on line 1 has 8"),
        (".truth", "e8\n10010110", "line 2: this table has 32 rows.*one notation"),
        (".truth", "1110\n10-0", "line 2: cannot read '10-0'"),
        (".truth", "1110".encode("utf-16"), "line 1: .*UTF-8"),
    ],
)
def test_errors_name_the_file_line_and_cause(read, suffix, content, message):
    with pytest.raises(ValueError, match=rf"circuit\{suffix}[,:] .*{message}"):
        read(suffix, content)


@pytest.mark.parametrize("suffix", HALF_ADDERS)
def test_damage_gives_a_message_or_a_working_circuit(read, suffix):
    clean, rng = HALF_ADDERS[suffix], random.Random(0)
    damaged = [clean[:end] for end in range(len(clean))]
    for _ in range(600):
        start, source = rng.randrange(len(clean)), rng.randrange(len(clean))
        noise = [b"", rng.randbytes(1), b"%d" % rng.randrange(20), b"9" * 5000, b"\xff" * 20]
        patch = rng.choice([*noise, clean[source : source + rng.randrange(16)]])
        damaged.append(clean[:start] + patch + clean[start + rng.choice([0, 1, 1, 8]) :])

    messages, programs = [], set()
    for content in damaged:
        try:
            circuit = read(suffix, content)
        except ValueError as error:
            messages.append(str(error))
            continue
        for i in range(len(circuit.output_names)):
            target = circuit.output(i)
            program = (target.n, target.program.operands.tobytes())
            if program not in programs:
                programs.add(program)
                assert float(target(np.ones(target.n, np.float32))) in (1, -1)
    assert programs
    assert messages
    assert all(f"circuit{suffix}" in message for message in messages)


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (".names a b y\n1- 1\n-1 1\n", ".names a b y\n-1 1\n1- 1\n"),
        (".names a y\n1 1\n", ".conn a y\n"),
    ],
)
def test_a_blif_signal_may_be_defined_twice_in_the_same_way(read, first, again):
    assert table(read(".blif", BLIF + first + again)) == table(read(".blif", BLIF + first))


@pytest.mark.parametrize("other", [".names a y\n0 1\n", ".names b y\n1 1\n"])
def test_two_different_definitions_of_a_blif_signal_are_refused(read, other):
    with pytest.raises(ValueError, match=r"line 6: .*'y' is defined twice, here and on line 4"):
        read(".blif", BLIF + ".names a y\n1 1\n" + other)
