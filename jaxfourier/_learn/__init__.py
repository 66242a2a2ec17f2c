"""The learners: each returns a polynomial h that predicts f, with its measured error.

- `learned` is their result.
- `low_degree` is `learn_low_degree`, which needs no search and no regression.
- `sparse` is `learn`, which spends a budget in stages: the hashed search in `by_rounds`, a
  regression in `by_examples` and `active`, and a rule for giving up in `stalling`.
- `fit` learns from a user's table, with `cross_validation` and its check for `outliers`. The table
  is read by `examples` (bits), `categories` (other values), `labels` (y) and `cells`, and
  `frequencies` counts its values.
- `regression` is the sparse regression that `learn` and `fit` share. Read `neighbours` first: it
  grows a model one bit at a time, alternating a `ridge` fit with an empirical Bayes `prior`.
  `isolated_terms` finds the terms that such growth misses, `folds` holds rows out, and `coding`
  lets all of them work on variables with many values.

In `sparse` and its stages, a *round* is one of the hashed search, and an output of f is *open*
until it passes its test or stalls. In the regression, a round is one of `neighbours.search`. A
*long* term is one of high degree.
"""
