"""Circuits as targets.

Start with `circuit`, which has the public class. A file reader (`aiger`, `bench`, `blif`,
`pla_circuit`, `truth`) or the random generator `layered` makes a `netlist`: gates over named
signals. The netlist is linked into a `graph` of two-input ANDs, whose edges are *literals*: a node
or its negation. `schedule` lays out the ANDs as steps, and `evaluate` runs them on 32 points a
word. `pla` parses Espresso's files; one that leaves rows unspecified is read by `pla_examples`.
"""
