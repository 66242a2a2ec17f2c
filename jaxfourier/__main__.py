"""The entry point of the `jaxfourier` command. It owns its process, so it may configure JAX."""

import sys
import warnings

import jax
import platformdirs

from jaxfourier._cli import main


def run() -> None:
    """Keep compiled programs between runs: in the user's cache folder, unless JAX has its own."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxfourier"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A cache that cannot be used only costs time.
    warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
    sys.exit(main())


if __name__ == "__main__":
    run()
