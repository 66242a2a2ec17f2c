"""Everything that the benchmark measures, with a file for each kind of case. Tests use them too.

known       targets whose spectra are known, among them the eight that ship in the wheel
dense       ciphers, PUFs, multipliers and networks, whose terms crowd around θ
large       targets that are expensive enough to load an accelerator
outputs     targets with many outputs
means       targets for means, influences and gradients
calls       single calls of the learners and estimators, from tiny to huge
models      trained models to learn from a few thousand queries
landscapes  measured fitness landscapes, for `fit`
motifs      functions of DNA sequences
sobol       functions with known Sobol indices
games       games with known Shapley values
"""

from pathlib import Path

# Public circuits, games and landscapes. Their cases are left out where this folder is absent.
DATA = Path(__file__).parents[3] / "shared" / "data"
