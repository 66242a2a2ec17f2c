"""The only layer that queries a target.

A query (`queries`) pairs a design of points (`designs`) with a sink for f's values. An `Oracle`
(`oracle`) has it answered, by `on_device` for a JAX function and by `on_host` for any other, and
books it in a `Ledger` (`ledger`). Inside a trace, `pure_oracle` stands in for all of these.
"""
