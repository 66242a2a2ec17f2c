"""The values that pass between the user and the library, and between its layers.

They are `Spectrum`, the results and their files, checked arguments, and random streams. A `Product`
(`product`) becomes a `Space` (`space`), which has a `basis`. `values` reads its points as users
write them, and `keys` its terms.
"""
