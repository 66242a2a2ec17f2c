"""The searches for heavy coefficients. They propose, and `_certify` decides.

- `heavy` is the public call of the hashed search, which lies in `hashed`.
- `kushilevitz_mansour` is that of the prefix search, which lies in `prefix` and `levels`.
- `cost` predicts the queries of either. `checkpoint` and `stopping` keep a run's work.
"""
