"""Families of functions, and circuits. They know no search."""
