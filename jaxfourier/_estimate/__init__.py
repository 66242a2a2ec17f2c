"""Estimators: they measure given quantities of f by sampling, and search for nothing.

- The public calls are in `expectation`, `coefficients` (with energies), `exact`, `concentration`,
  `measures` (influences and noise stability) and `shapley`.
- Those that measure means share `means`. It samples from `sources` in `looks`, and with no bound
  takes its intervals from `normal`, and maybe its points from `nets`.
- The queries that they ask are built in `estimators`, `energies`, `staircase` and `stars`. The
  searches, the learners and `jaxfourier.pure` ask the same ones.
"""
