"""The types that users pass and get back, and that every layer above shares.

Read `spectrum` first. Inside the library, terms and points are packed into uint32 words, and the
`*_format` files convert what users write to that form. *Fair bits* are uniform ±1 variables, the
default space. In any space, a value's *position* is its index in its variable's list of values.

- Spectra: `spectrum` has the class. Its work is done in `evaluation`, `algebra`, `term_sums` and
  `interaction_indices`, its file in `storage`, and its printing in `term_labels` and `display`.
- Variables: the user's `Product` (`product`, `alphabets`) is wrapped in a `Space` (`space`), which
  has an orthonormal `basis`. `rebasing` converts terms to that basis.
- Results: `results`, `estimates`, `outputs`, `padded`, `outcome`, and the prefix search's `tree`.
- Input: `checks`, `randomness`, `term_format`, `point_format`, `frames`, `half_precision` and
  `truth_table_text`.
"""
