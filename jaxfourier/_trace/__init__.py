"""Tracing the user's f, and checking its jaxpr.

Read `tracing` first. It traces f anew in each call, and returns a `Traced` (in `traced`): f's
equations, with its arrays taken out as arguments.

- Is the trace what the user's own f(x) computes? `retracing` compares several traces, with the
  help of `watcher`. `numpy_copies` finds stale copies of NumPy arrays, and `training` finds a
  model in training mode.
- Does f index x out of bounds? `reads` decides from the jaxpr where it can, with `static_values`
  and `taints`. `sampled_reads` tests the remaining reads at random points.
- Can f reuse a compiled program? `structure` gives the key, for the caches of `lru`.
- What does f cost? `resources` estimates its work and memory.

`jaxprs` has the helpers for walking a jaxpr. docs/audit.md describes these checks for users.
"""
