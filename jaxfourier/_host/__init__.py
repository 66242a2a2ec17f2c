"""Host functions: targets that run in Python, and that JAX never traces. Read `target.py` first.

Their queries are expensive, so answers are memoised within a call (`memo`), and can be cached in a
file between calls (`cache`, `answer_file`). They may also break the proofs' assumption that f is
one function, so `repeats` checks a deterministic f, and `independence` a random one.
"""
