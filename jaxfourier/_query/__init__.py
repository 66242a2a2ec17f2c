"""The only layer that queries a target f. Read `queries.py` first, and then `oracle.py`.

A `Query` (`queries`) joins a design, which makes points (`designs`, `flips`), to a sink, which
stores or sums f's values there. A public function opens an `Oracle` (`driver`, `call`, `oracle`),
which runs each `Query` and counts its points in a `Ledger` (`ledger`). A sink sees f shifted and
scaled (`units`), with any number of outputs (`outputs`).

- For a JAX function, `on_device` queues the work, `evaluators` compiles it, and `chunks` is the
  loop that calls f. `pace` chooses when to wait, `cpu_fusion` sets the compiler's options, and
  `batch_audit` tests a batched f. `placement` and `agreement` deal with a mesh.
- For a host function, `on_host` makes the points and `host_answers` calls f.
- A search is written once, against the protocol `Evaluate`. `steps` implements it with an `Oracle`,
  with the help of `tables`, and `pure_oracle` implements it inside a trace.
"""
