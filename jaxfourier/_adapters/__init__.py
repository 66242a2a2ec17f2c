"""What counts as a target, and the public `from_*` functions that make one.

Read `targets.py` first. A target is a JAX function of one point of ±1, which a `Formula` wraps with
its names, or else a `HostTarget`. `wrappers`, `truth_table` and `masking` hold the `from_*`
functions. `packed` lets a target read a point's words, `batched` adapts a function of batches, and
`spaces` adapts a function of variables that are not bits.
"""
