"""Estimates of given coefficients, restrictions and energies."""
