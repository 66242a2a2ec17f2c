"""Tests run in float32, as users do, and with strict promotion, which users may turn on."""

import importlib.util
from pathlib import Path

import jax
import pytest

from bench.t4 import MEMORY
from jaxfourier._kernels.device import Device

jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

collect_ignore = [] if importlib.util.find_spec("shapiq") else ["jaxfourier/_shapiq.py"]


@pytest.fixture(scope="session")
def data():
    """The folder of public circuits, S-boxes and landscapes that lies beside the checkout."""
    folder = Path(__file__).resolve().parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data in ../shared/data is absent")
    return folder


@pytest.fixture
def shape_for(monkeypatch):
    """Give the kernels the forms and sizes of another platform, with a T4's memory."""

    def choose(platform, memory=MEMORY):
        monkeypatch.setattr(Device, "current", lambda: Device(platform, memory))

    return choose


@pytest.fixture(params=["cpu", "gpu"])
def each_form(request, shape_for):
    shape_for(request.param)
