"""Functions that run in Python: their target, their kept answers, and the checks on those."""
