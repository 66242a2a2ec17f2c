"""Limiting BLAS to one thread, for host code that calls SciPy's linear algebra.

NumPy and SciPy each have a pool of BLAS threads, which spin between calls. So alternating between
them, or with JAX, can be up to ten times slower than using one thread.
"""

import functools
from contextlib import AbstractContextManager

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")


@functools.cache  # finding the libraries takes longer than a small factorisation
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401, since a controller sees only the libraries that are loaded

    return ThreadpoolController()
