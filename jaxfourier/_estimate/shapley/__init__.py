"""Shapley values and interactions from few queries, by a Bayesian model that runs on the host.

A *pair* is a coalition with its complement. It measures the game's odd and even parts.

- `calls` is the public face. `design` chooses the pairs, from random ones that `pairs` draws.
- `index` applies an interaction index to the games that a model is made of.
- A `model` is a `linear` one in sparse `terms` and `guided` games. Its `remainder` is a Gaussian
  `process`, whose parameters `evidence` fits.
- `posterior` turns payoffs into estimates, and `held_out` checks them without the model.
"""
