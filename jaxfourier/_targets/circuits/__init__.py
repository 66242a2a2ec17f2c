"""Circuits as targets.

A reader (`aiger`, `bench`, `blif`) or `layered` makes a `netlist`. That is linked into a `graph`
of ANDs, which `schedule` lays out as steps for `evaluate`. `circuit` is what users hold.
"""
