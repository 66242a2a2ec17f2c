"""The statistical tests behind `certified`. No other package can give that verdict.

The other packages only propose answers, so no heuristic there can break a guarantee. Read each file
here beside its section of docs/proofs.md, which uses the same symbols. Start with `heavy.py`.

f is the target, and h is a polynomial that was proposed for it: a *hypothesis*. Points are *fresh*
if they are drawn after h is fixed. A *gap* is the difference between two answers of f at one point.

- Shared: `betting` (Lemma 1), `bounds` (Lemmas 2 and 4), `residual_norms` (norms of f - h),
  `freshness` (independent random streams), `audit` (whether f repeats its answers) and `verdicts`.
- `heavy_coefficients`: `heavy` is the test, `sizes` picks its sample sizes and `sampler` draws the
  samples. `whole_cube` replaces them when f's whole truth table is read.
- `kushilevitz_mansour`: `pruning`.
- The estimators: `accuracy` (their options), `sequential` (intervals for means) and `weights`
  (bounds for `concentration`).
- The learners: `learning` holds a `tester` for each output, which proves one of the `claims`. Its
  points come from `batches`, are kept in `held_out`, and are scored in `sample`. `selection` keeps
  the best hypothesis in case none passes.
"""
