"""The fixed search cases, timed on this device. They ship in the package for notebooks to run.

`workloads.py` has the cases, and `timing.py` times them.
`python -m bench`, in a clone, adds other libraries, peak memory and the other benchmarks.
"""

from jaxfourier.benchmark.timing import table

__all__ = ["table"]
