"""The hashed search: it hashes coefficients into buckets, and reads the subsets of the large ones.

It builds a polynomial h in rounds of two kinds. A *survey* finds the large buckets of f - h, and a
*descent* reads their subsets. Both query f in *tables*, which `_kernels.sketch` defines.

docs/search.md explains the ideas. Then read `fixed`, which is the search with no choices to make,
and `search`, which is the adaptive loop for one output. The other files are in three groups.

- **Choosing a round,** on the host. `search` picks one of the `actions` from a `summary` of the
  last table's `buckets`, by comparing the `costs` of surveys and of the possible `descents`.
- **Running rounds.** `scheduler` combines the requests of many outputs, `rounds` runs one round for
  them, and `progress` holds what each output has found.
- **The device's side,** which is `state.step`. A survey is in `survey`, `residual` and
  `neighbours`. A descent is in `decode`, `hashes` and `coarsening`, with the `codes` that are
  made of `convolutional`, `bch` and `scrambler`.

A *live* bucket is one that may hold a term worth reading, whereas a live row of an array is one
that is not padding. A descent's *frontier* is the buckets that it reads.
"""
