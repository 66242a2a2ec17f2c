"""The entry point of the `jaxfourier` command. It owns its process, so it may configure JAX."""

import sys
import warnings

import jax
import platformdirs

from jaxfourier._cli.command import main


def run() -> None:
    """Run the command, with compiled programs kept on disk so that the next run starts sooner."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxfourier"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # A compilation cache that cannot be read or written only costs time, so do not warn of it.
    warnings.filterwarnings("ignore", "Error .* persistent compilation cache")
    sys.exit(main())


if __name__ == "__main__":
    run()
