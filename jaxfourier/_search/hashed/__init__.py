"""The hashed search: it hashes coefficients into buckets, and reads the subsets of the loud ones.

Start with `search`, which holds the whole loop for one output. docs/search.md describes it.

- Its rules see a `view` of the last table's `buckets`, and compare the `prices` of `descents`.
- `scheduler` serves the `actions` of many outputs at once, through `rounds`, which keeps each
  one's `progress`. `fixed` runs set rounds inside a trace instead.
- `state` is the device's side. A survey is in `survey`, `residual` and `neighbours`. A descent is
  in `decode`, `hashes` and `folds`, with the `codes` of `bch`, `convolutional` and `scrambler`.
"""
