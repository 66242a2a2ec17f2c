"""Tests run in float32, as users do, and with strict promotion, which users may turn on."""

from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def data():
    """The folder of public circuits, S-boxes and landscapes that lies beside the checkout."""
    folder = Path(__file__).resolve().parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return folder
