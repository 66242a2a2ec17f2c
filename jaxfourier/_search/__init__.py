"""The searches for heavy coefficients. They propose terms, and `_certify` tests them.

Read `prefix` first: it is the lectures' algorithm, which walks down the tree of prefixes.

- `kushilevitz_mansour` is the public call of that search, and `levels` estimates its nodes.
- `heavy` is `heavy_coefficients`. It runs the hashed search in `hashed/`, which takes far fewer
  queries, or transforms the whole cube with `cube` and `passes` where that is cheaper still.
- `cost` predicts the queries of each. `checkpoint` and `stopping` keep an unfinished run's work.

c(S) is a Fourier coefficient of f. Past the public calls, f and θ have been divided by `bound`, so
that |f| ≤ 1. These are the *oracle's units*. A learner that runs the hashed search sets its own.
"""
