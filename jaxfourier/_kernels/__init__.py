"""Array code for the device: packed bits, polynomials, sketches and the transform.

Nothing here calls a target. Where a CPU and an accelerator differ, one function holds both forms.
"""
