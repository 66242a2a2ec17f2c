"""Ready-made targets, each a callable pytree of one point. Nothing here imports a search.

`classic` has the textbook Boolean functions, and is the file to read first. `trees` has decision
trees, `scikit_learn` converts fitted ones, and `circuits` reads and evaluates circuits.
"""
