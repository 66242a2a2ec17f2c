"""A digest of what a function computes, to notice that it changed since it was last compiled.

`jax.jit` remembers a function by identity, so a rebound global or a retrained attribute would get
the old function's answer, with a certificate. The digest joins the identity as the cache's key.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def fingerprint(jaxpr: Any) -> bytes:
    text = str(jaxpr)
    if "callback[" in text:
        return os.urandom(32)  # what the host will compute cannot be seen, so never reuse it
    # Addresses of helper objects differ from one trace to the next.
    digest = hashlib.sha256(re.sub(r" at 0x[0-9a-fA-F]+", "", text).encode())
    for constant in _constants(jaxpr, set()):
        if isinstance(constant, jax.core.Tracer):
            digest.update(str(id(constant)).encode())
            continue
        if isinstance(constant, jax.Array) and jnp.issubdtype(constant.dtype, jax.dtypes.prng_key):
            constant = jax.random.key_data(constant)
        digest.update(np.asarray(constant).tobytes())
    return digest.digest()


def _constants(node: Any, seen: set[int]) -> Iterator[Any]:
    """The closed-over arrays and the literals of a jaxpr, and of the jaxprs inside it."""
    if isinstance(node, tuple | list):
        for part in node:
            yield from _constants(part, seen)
    elif hasattr(node, "eqns") and id(node) not in seen:
        seen.add(id(node))
        yield from getattr(node, "consts", ())
        inner = getattr(node, "jaxpr", node)
        atoms = [*inner.outvars, *(atom for equation in inner.eqns for atom in equation.invars)]
        yield from (atom.val for atom in atoms if hasattr(atom, "val"))
        yield from _constants([list(equation.params.values()) for equation in inner.eqns], seen)
