"""The statistical tests behind `certified`. No other package can give that verdict.

docs/proofs.md proves what this package computes. The other packages only propose answers.

- For all: `betting` and `bounds` (the inequalities), `freshness` (independent random streams),
  `audit` and `verdicts`.
- For `heavy_coefficients`: `heavy`, with `distance`, `squared_error`, `sampler` and `sizes`; or
  `whole_cube`.
- For `kushilevitz_mansour`: `pruning`.
- For the estimators: `accuracy`, `sequential` and `weights`.
- For the learners: `learning`, with `judge`, `claims`, `choice`, `pool`, `batches` and `sample`.
"""
