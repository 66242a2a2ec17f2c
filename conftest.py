"""Tests run in float32, as users do, and with strict promotion, which users may turn on."""

import gc
import importlib.util
from pathlib import Path

import jax
import pytest

pytest_plugins = ["tests.plugins.compiling", "tests.plugins.devices"]

jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

collect_ignore = [] if importlib.util.find_spec("shapiq") else ["jaxfourier/_shapiq.py"]
if not importlib.util.find_spec("platformdirs"):  # a source tree that was never installed
    collect_ignore.append("jaxfourier/__main__.py")


@pytest.fixture(scope="session")
def data():
    """The folder of public circuits, S-boxes and landscapes that lies beside the checkout."""
    folder = Path(__file__).resolve().parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return folder


@pytest.fixture(autouse=True)
def _young_heap():
    """JAX's caches grow to millions of objects, which every full collection would visit."""
    gc.collect()
    gc.freeze()
