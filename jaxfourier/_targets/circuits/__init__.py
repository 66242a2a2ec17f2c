"""Circuits as targets.

A reader (`aiger`, `bench`, `blif`, `pla_circuit`, `truth`) or `layered` makes a `netlist`. That is
linked into a `graph` of ANDs, which `schedule` lays out as steps for `evaluate`. `circuit` is what
users hold. A `pla` that leaves rows unspecified is no circuit, and goes to `pla_examples`.
"""
