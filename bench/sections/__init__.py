"""One module for each table of docs/performance.md. Its `run(report)` measures and prints it."""

SECTIONS = (
    "by-hand", "sparse-transform", "quick", "other-calls", "limits", "outputs", "host-functions",
    "prefix", "trials", "transform", "learners", "landscapes", "mean-queries", "mean-time",
    "influences", "gradients", "shapley", "shapley-time", "sobol", "four-letters", "t4",
)  # fmt: skip
