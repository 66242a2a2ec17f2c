"""Families of targets with known structure. This layer knows no search."""
