"""The benchmark behind docs/performance.md. Run `python -m bench` from the repository's root.

`cases/` has what is measured, `peers/` has what the library is compared with, and `sections/` has a
file for each table of the page. Read `sections/transform.py` first, which is the shortest, then
`report.py`. `t4/` compiles calls for a GPU that is not there.
"""
