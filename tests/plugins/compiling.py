"""Less time in XLA's compiler, where most tests would otherwise spend most of theirs.

Settings go into the environment too, so that workers and child processes inherit them.
"""

import os
import shutil
import tempfile
from importlib.util import find_spec

import jax
import pytest

# With its older code generator, XLA compiles for a CPU in half the time.
_QUICK_FLAGS = (
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true,"
    "xla_cpu_disable_slp_vectorizer=true,xla_cpu_disable_loop_unrolling=true "
    "--xla_cpu_parallel_codegen_split_count=1"
)


def pytest_addoption(parser):
    parser.addoption(
        "--xla-defaults", action="store_true", help="compile as for a user, which takes longer"
    )


def pytest_configure(config):
    if hasattr(config, "workerinput"):
        return
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores
    # Asking JAX would start its backend, which reads these settings once.
    on_cpu = os.environ.get("JAX_PLATFORMS") == "cpu" or not find_spec("jax_plugins")
    if on_cpu and not config.getoption("--xla-defaults"):
        os.environ["XLA_FLAGS"] = f"{_QUICK_FLAGS} {os.environ.get('XLA_FLAGS', '')}"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = tempfile.mkdtemp(prefix="jaxfourier-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
        _set("jax_compilation_cache_dir", folder)
    _set("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_collection_modifyitems(items):
    """A process keeps its programs, so the tests that need optimised ones go first."""
    items.sort(key=lambda item: not _runs_long(item))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Unoptimised code compiles twice as fast again, and runs up to ten times slower."""
    if jax.default_backend() == "cpu" and not item.config.getoption("--xla-defaults"):
        _set("jax_disable_most_optimizations", not _runs_long(item))


def _runs_long(item):
    return item.get_closest_marker("many_queries") is not None


def _set(option, value):
    jax.config.update(option, value)
    os.environ[option.upper()] = str(value)
