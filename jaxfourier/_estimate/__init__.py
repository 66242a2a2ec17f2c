"""Estimators: they measure given quantities of f, and search for nothing.

Most of them estimate some means: they draw samples until every mean's interval is within ε. Read
`expectation.py` first, the simplest of these, and then `means.py`, which they all share.

- The public calls are in `expectation`, `coefficients`, `measures` (influences and noise
  stability), `concentration`, `exact` and `shapley`.
- `means` takes its samples from one of the `sources`, in the loop of `looks`. Its intervals are
  proved in `_certify/sequential.py`. With no bound on f they come from `normal`, and the points may
  be the quasi-random ones of `nets`.
- The queries are built in `estimators`, `energies`, `staircase` and `stars`. The searches, the
  learners and `jaxfourier.pure` use the same ones.
"""
