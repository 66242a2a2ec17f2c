"""Shapley values from few queries: pairs of coalitions, and a Bayesian model of their gaps."""
