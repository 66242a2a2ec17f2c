"""The only layer that calls a target.

`adapters` and `masking` make targets from other functions. A query (`queries`) pairs a design of
points (`designs`) with a sink for f's values. An `Oracle` (`oracle`) hands it to an evaluator
(`evaluators` for a JAX function, `host` for any other) and books it in a `Ledger` (`ledger`).
Inside a trace, `pure_oracle` stands in for those three.
"""
