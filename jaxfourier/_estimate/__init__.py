"""Estimators: they measure given quantities of f by sampling, and search for nothing.

- The public calls are in `coefficients` (with energies), `concentration`, `measures`
  (influences and noise stability) and `shapley`.
- The queries that they ask are built in `estimators`, `energies`, `staircase` and `stars`. The
  searches, the learners and `jaxfourier.pure` ask the same ones.
"""
