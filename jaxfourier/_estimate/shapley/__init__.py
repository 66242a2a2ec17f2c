"""Shapley values and interactions from few queries, by Bayesian quadrature on the host.

An index is linear in the game v, so a Gaussian model of v gives its posterior in closed form.
Coalitions are queried by paired sampling: here a *pair* is always a coalition and its complement.
With x = -1 for the players present, a pair measures the game's *odd part* (v(x) - v(-x))/2 and
its *even part* (v(x) + v(-x))/2. A Shapley value depends only on the odd part.

Read `calls` first, which has the public functions, and then `posterior`.

- `design` chooses the pairs to query, among random ones that `pairs` draws.
- `model` fits the game as a `linear` model, of the players and sparse `terms`, plus a `remainder`.
- The remainder is a Gaussian `process`, whose hyperparameters `likelihood` fits. For pairs or
  players that are too many for that, it is noise, and the linear model gains `covariates`. That
  model is called the *regression*. At middling budgets, both models are fitted and averaged.
- `index` computes an interaction index of each of those components in closed form.
- `posterior` turns payoffs into estimates and intervals. `held_out` bounds their errors without
  trusting the model.
"""
