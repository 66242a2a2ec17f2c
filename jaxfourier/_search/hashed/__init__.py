"""The hashed search: it hashes coefficients into buckets, and reads the subsets of the large ones.

docs/search.md explains the ideas. Read `fixed` first, which is the search with no choices to make,
and then `search`, which is the adaptive loop for one output. The other files are in three groups.

- **Choosing a round,** on the host. `search` picks one of the `actions` from a `summary` of the
  last table's `buckets`, by comparing the `costs` of surveys and of the possible `descents`.
- **Running rounds.** `scheduler` merges the requests of many outputs, `rounds` runs one round for
  them, and `progress` holds what each output has found.
- **The device's side,** which is `state.step`. A survey is in `survey`, `residual` and
  `neighbours`. A descent is in `decode`, `hashes` and `coarsening`, with the `codes` that are
  made of `convolutional`, `bch` and `scrambler`.
"""
