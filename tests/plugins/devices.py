"""The device under test: the one that JAX has, or a CPU that stands in for an accelerator."""

import os
import types

import jax
import numpy as np
import pytest
from jax import lax

from bench import t4
from jaxfourier._kernels.device import Device

H100 = "gpu", int(0.75 * 81_559 * 2**20)  # JAX may take three quarters of the card


def pytest_addoption(parser):
    parser.addoption(
        "--as-gpu", action="store_true", help="run on a CPU with an H100's sizes, forms and TF32"
    )
    parser.addoption("--t4", action="store_true", help="also compile for a T4; needs the extra t4")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # Otherwise the first process takes most of a card, and workers and children find no room.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if config.getoption("--as-gpu"):
        os.environ["JAX_PLATFORMS"] = "cpu"
        jax.config.update("jax_platforms", "cpu")
        patch = pytest.MonkeyPatch()
        config.add_cleanup(patch.undo)
        use_sizes(patch, *H100)
        for product in lax.dot_general_p, lax.conv_general_dilated_p:
            patch.setattr(product, "bind", _in_tf32(product.bind))


def _in_tf32(bind):
    """An H100 keeps ten bits of each float32 input of a product, unless told to keep them all."""

    def product(*operands, **params):
        if params["precision"] != (lax.Precision.HIGHEST,) * 2:
            operands = [
                lax.reduce_precision(x, 8, 10) if x.dtype == np.float32 else x for x in operands
            ]
        return bind(*operands, **params)

    # It stands in for a part of JAX, so the library must not take it for a part of the target.
    as_jax = globals() | {"__name__": "jax.stand_in"}
    return types.FunctionType(product.__code__, as_jax, closure=product.__closure__)


def use_sizes(patch, platform, memory):
    patch.setattr(Device, "current", lambda: Device(platform, memory))


def current_sizes():
    """The platform and memory that programs are now shaped for."""
    device = Device.current()
    return device.platform, device.memory


def is_cpu():
    return Device.current().is_cpu


@pytest.fixture
def shape_for(monkeypatch):
    """Give the kernels the forms and sizes of another platform, with a T4's memory."""
    return lambda platform, memory=t4.MEMORY: use_sizes(monkeypatch, platform, memory)


@pytest.fixture(params=["cpu", "gpu"])
def each_form(request, shape_for):
    shape_for(request.param)


@pytest.fixture(params=["gpu", "tpu"])
def accelerator(request, shape_for):
    shape_for(request.param)
    return request.param
