"""The statistical tests behind `certified`. No other package can give that verdict.

docs/proofs.md proves what this package computes. The other packages only propose answers.

- For all: `bounds` (the inequalities), `freshness` (independent random streams) and `verdicts`.
- For `heavy_coefficients`: `heavy`, with `distance`, `sampler` and `sizes`; or `whole_cube`.
- For `kushilevitz_mansour`: `pruning`.
- For the estimators: `hoeffding`, `sequential` and `weights`.
- For the learners: `learning`, with `judge`, `batches`, `sample` and `squared_error`.
"""
