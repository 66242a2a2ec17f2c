"""Shapley values and interactions from few queries, by Bayesian quadrature on the host.

An index is linear in the game v, so a Gaussian model of v gives its posterior in closed form.
Coalitions are queried by paired sampling: here a *pair* is always a coalition and its complement.
With x = -1 for the players present, a pair measures the game's *odd part* (v(x) - v(-x))/2 and
its *even part* (v(x) + v(-x))/2. A Shapley value depends only on the odd part.

Read `calls` first, which has the public functions, and then `posterior`.

- `design` chooses the pairs to query, among random ones that `pairs` draws.
- `model` fits the game as a `linear` model plus a `remainder`. The linear model's columns are the
  players, sparse `terms` and, without a Gaussian process, some `covariates`.
- `process` is the remainder's Gaussian process, and `likelihood` fits its hyperparameters.
- `index` computes an interaction index of each of those components in closed form.
- `posterior` turns payoffs into estimates and intervals. `held_out` bounds their errors without
  trusting the model.
"""
