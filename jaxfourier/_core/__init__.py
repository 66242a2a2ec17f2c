"""Values and kernels: packed bits, the transform, spectra and results."""
