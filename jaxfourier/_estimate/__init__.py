"""Estimators: they measure given quantities of f, and search for nothing.

Most of them estimate some means: they draw samples until every mean's interval is within ε. Read
`expectation.py` first, the simplest of these, and then `means.py`, which they share. A *sample* is
one value of the statistic that is averaged, such as f(x) f(y), and may take several queries of f.

- The public calls are in `expectation`, `coefficients`, `measures` (influences and noise
  stability), `concentration`, `exact` and `shapley`.
- `means` takes its samples from one of the `sources`, in the loop of `looks`. Its intervals are
  proved in `_certify/sequential.py`. With no bound on f they come from `normal`, and the points may
  be the quasi-random ones of `nets`.
- `estimators`, `energies`, `staircase` and `stars` build `Query` objects. Each describes a whole
  pass: the points at which to evaluate f, a chunk at a time, and what to sum or store. The
  searches, the learners and `jaxfourier.pure` use them too.
"""
