"""The values that pass between the user and the library, and between its layers.

They are `Spectrum`, the results and their files, checked arguments, and random streams.
"""
