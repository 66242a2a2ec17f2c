"""The learners: each returns a polynomial h that predicts f, with its measured error.

- `sparse` is `learn`, whose stages are `by_rounds`, `by_examples` and `active`.
- `low_degree` is `learn_low_degree`.
- `fit` learns from a user's table, which `examples` and `cells` read if it holds bits, and
  `categories` otherwise. `frequencies` counts its values.
- `regression` serves both `fit` and `by_examples`. Each of its `folds` is a search by
  `neighbours`, which rests on `ridge`, `prior`, `coding` and `lone_terms`. `outliers` checks it.
- `learned` is the result of them all.
"""
