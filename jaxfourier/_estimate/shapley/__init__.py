"""Shapley values from few queries, by a Bayesian model of the game that runs on the host.

A *pair* is a coalition with its complement. Only the gap between their payoffs bears on the values.

- `values` is the public call. `design` chooses the pairs, from random ones that `pairs` draws.
- `posterior` turns payoffs into values. Its model is a Gaussian `process`, whose parameters
  `evidence` fits, and a few sparse `terms`.
"""
