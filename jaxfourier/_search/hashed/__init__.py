"""The hashed search: it hashes coefficients into buckets, and reads the subsets of the loud ones.

It keeps a polynomial h of the terms found, and works on the residual f - h. docs/algorithms.md
describes it. From the top down:

- `certified` runs it under a certificate, and `fixed` runs it inside a trace.
- `rounds` is the host's side of one round. `policy`, `buckets` and `sharing` choose its `actions`.
- `state` is the device's side. A survey is in `survey`, `residual` and `neighbours`. A descent is
  in `decode` and `folds`, with the `codes` of `bch`, `convolutional` and `scrambler`.
"""
