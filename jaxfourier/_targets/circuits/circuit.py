"""A combinational circuit, and the function that reads one from a file."""

import functools
import os
from pathlib import Path

import jax
from jax.typing import ArrayLike

from jaxfourier._targets.circuits import yosys
from jaxfourier._targets.circuits.aiger import read_aiger
from jaxfourier._targets.circuits.bench import read_bench
from jaxfourier._targets.circuits.blif import read_blif
from jaxfourier._targets.circuits.evaluate import CircuitOutput, at_point
from jaxfourier._targets.circuits.netlist import Netlist, errors_located_in, find_output, link
from jaxfourier._targets.circuits.pla_circuit import read_pla
from jaxfourier._targets.circuits.schedule import Program, schedule
from jaxfourier._targets.circuits.truth import read_truth

READERS = {
    ".bench": read_bench,
    ".aag": read_aiger,
    ".aig": read_aiger,
    ".blif": read_blif,
    ".pla": read_pla,
    ".truth": read_truth,
}


class Circuit:
    r"""A combinational circuit, from `read_circuit`. It is a target, and so is each of its outputs.

    Called on one point, it gives float32[outputs] of ±1, where True is -1.

    Attributes:
        n: The number of inputs. Variable i is the i-th input declared.
        input_names: The inputs' names; "i0", "i1", ... where the file gives none.
        output_names: The outputs' names; "o0", "o1", ... where the file gives none.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxfourier as jf
        >>> ports = ["INPUT(a)", "INPUT(b)", "OUTPUT(sum)", "OUTPUT(carry)"]
        >>> gates = ["sum = XOR(a, b)", "carry = AND(a, b)"]
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "adder.bench")
        ...     _ = path.write_text("\n".join(ports + gates))
        ...     adder = jf.read_circuit(path)
        >>> adder([-1.0, -1.0]).tolist()  # 1 + 1 has sum False and carry True
        [1.0, -1.0]
        >>> jf.exact_spectrum(adder.output("sum"), adder.n).to_dict()
        {(0, 1): 1.0}
    """

    def __init__(self, netlist: Netlist) -> None:
        self.n = len(netlist.inputs)
        self.input_names = tuple(port.name for port in netlist.inputs)
        self.output_names = tuple(port.name for port in netlist.outputs)
        self._graph, self._outputs = link(netlist)

    @property
    def names(self) -> tuple[str, ...]:
        """The same as `input_names`. Results label their variables from this attribute."""
        return self.input_names

    def __call__(self, x: ArrayLike) -> jax.Array:
        return at_point(*self._all_outputs, self.n, x)

    @functools.cached_property
    def _all_outputs(self) -> tuple[jax.Array, Program]:
        """The inputs that any output is wired to, and one program for all the outputs."""
        if not self._outputs:
            raise ValueError("The circuit declares no output. Add one to its file.")
        with jax.ensure_compile_time_eval():  # the first call may be inside a trace
            return schedule(self._graph, self._outputs)

    def output(self, index_or_name: int | str) -> CircuitOutput:
        """One output as a function of all n inputs. Only the gates that feed it are evaluated.

        Args:
            index_or_name: An int is a position, from 0. A str is a name, even if it is all digits.

        Returns:
            A callable pytree from one point, float32[n] of ±1, to a float32 scalar ±1, where True
            is -1. It has attributes `n` and `names`, and is fast under `jax.vmap`.

        Raises:
            ValueError: If no output matches, or several different ones do.
        """
        literal = find_output(self.output_names, self._outputs, index_or_name)
        return CircuitOutput(*schedule(self._graph, [literal]), self.input_names)

    def __repr__(self) -> str:
        return f"Circuit(n={self.n}, outputs={len(self.output_names)})"


def read_circuit(path: str | os.PathLike[str]) -> Circuit:
    r"""Read a circuit from an ISCAS, AIGER, flat BLIF, Espresso PLA or ABC truth-table file.

    Args:
        path: A file whose name ends in `.bench`, `.aag`, `.aig`, `.blif`, `.pla` or `.truth`.

    Returns:
        The circuit, with inputs and outputs in the order that the file declares them. Then each
        latch adds its state as an input, and its next state as an output.

    Raises:
        ValueError: If the file is malformed. The message names the file and, in a text file, the
            line. Also if a `.pla` of type `fr` or `fdr` leaves rows unspecified: `read_examples`
            reads that.
        OSError: If the file cannot be opened.

    Example:
        >>> import pathlib, tempfile
        >>> import jax.numpy as jnp
        >>> import jaxfourier as jf
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "and.bench")
        ...     _ = path.write_text("INPUT(a)\nINPUT(b)\nOUTPUT(y)\ny = AND(a, b)\n")
        ...     circuit = jf.read_circuit(path)
        >>> circuit.input_names
        ('a', 'b')
        >>> float(circuit.output("y")(jnp.array([-1.0, -1.0])))  # True is -1.
        -1.0
    """
    path = Path(path)
    if path.suffix.lower() in (".v", ".sv"):
        raise ValueError(f"{path}: Verilog is not read. {yosys.for_verilog(path)}.")
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise ValueError(
            f"{path}: unknown suffix {path.suffix!r}. "
            f"Convert or rename the circuit to one of {', '.join(READERS)}."
        )
    with errors_located_in(path):
        return Circuit(reader(path))
