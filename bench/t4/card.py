"""Compiling a recorded program for a T4."""

import functools
import math
import os
import re
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

# The card's published figures, as XLA's GpuTargetConfigProto.
_DESCRIPTION = """
gpu_device_info {
  name: "Tesla T4"
  cuda_compute_capability { major: 7 minor: 5 }
  core_count: 40  fpus_per_core: 64  clock_rate_ghz: 1.59
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 1024
  max_blocks_per_multiprocessor: 16
  thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 65536
  shared_memory_per_core: 65536  l2_cache_size: 4194304
  device_memory_size: 16106127360  memory_bandwidth: 320000000000  device_address_bits: 64
  driver_version: "13.0.0"  runtime_version: "13.0.0"  compile_time_toolkit_version: "13.0.0"
  dnn_version: "9.12.0"  cub_version: "3.1.2"
}
platform_name: "CUDA"
device_description_str: "Tesla T4"
"""
_INSTRUCTION = re.compile(r"%([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*?)\)")


class Report(NamedTuple):
    seconds: float  # of CPU time, to trace, lower and compile
    kernels: int  # in the program's text
    waiting_loops: int  # loops of unknown length: the host waits at each step to read the condition
    memory: int  # arguments, results and temporary arrays
    kernel_launches: int  # in one run, counting one step of each waiting loop
    bytes: int  # that those kernels read and write


@functools.cache
def _sharding() -> jax.sharding.Sharding:
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=_DESCRIPTION, topology="1x1x1"
    )
    mesh = jax.sharding.Mesh(topology.devices[:1], "card")
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())


def build(function, options, arguments) -> jax.stages.Compiled:
    """Compile `jax.jit(function, **options)` for arguments whose arrays are given by shape."""

    def on_card(leaf):
        if not isinstance(leaf, jax.ShapeDtypeStruct):
            return leaf
        return leaf.update(sharding=_sharding())

    args, kwargs = jax.tree.map(on_card, arguments)
    traced = jax.jit(function, **options, out_shardings=_sharding()).trace(*args, **kwargs)
    return traced.lower(lowering_platforms=("cuda",)).compile()


def report(function, options, arguments) -> Report:
    start = sum(os.times()[:4])  # the assembler may be a process of its own
    compiled = build(function, options, arguments)
    seconds, text = sum(os.times()[:4]) - start, compiled.as_text()
    loops = [line for line in text.splitlines() if " while(" in line]
    sizes = compiled.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return Report(
        seconds,
        len(re.findall(r" (?:fusion|custom-call|sort)\(", text)),
        sum("known_trip_count" not in line for line in loops),
        held + sizes.temp_size_in_bytes,
        *_one_run(text).tolist(),
    )


def _one_run(text):
    """Return [kernel launches, bytes moved] for one run, from a compiled program's text."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S))
    sizes = {name: _bytes(kind) for name, kind, _, _ in _INSTRUCTION.findall(text)}

    def of_line(line):
        name, _, operation, operands = _INSTRUCTION.search(line).groups()
        if operation in ("while", "call"):
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
            called = re.findall(r"(?:body|condition|to_apply)=%([\w.-]+)", line)
            return int(trips[1] if trips else 1) * sum(map(of_body, called))
        if operation not in ("fusion", "custom-call", "sort", "copy"):
            return np.zeros(2, int)
        read = sorted(sizes[each] for each in re.findall(r"%([\w.-]+)", operands))
        if re.search("slice|scatter", name) and read[-1] == sizes[name]:  # it works in place
            return np.array([1, 2 * sum(read[:-1])])
        return np.array([1, sizes[name] + (sizes[name] if "slice" in name else sum(read))])

    def of_body(name):
        return sum(map(of_line, filter(_INSTRUCTION.search, bodies[name].splitlines())))

    return of_body(re.search(r"^ENTRY %(\S+)", text, re.M)[1])


def _bytes(kind):
    """The size of an HLO type, less its s8 arrays, which are CUDA libraries' scratch space."""
    arrays = re.findall(r"\b(?!s8)(?:pred|[a-z]+(\d+))\[([\d,]*)\]", kind)
    lengths = (math.prod(map(int, filter(None, shape.split(",")))) for _, shape in arrays)
    return sum(int(bits or 8) // 8 * n for (bits, _), n in zip(arrays, lengths, strict=True))


def start() -> None:
    """Load the compiler, so that the first program's time does not include that."""
    build(lambda x: x + 1, {}, ((jax.ShapeDtypeStruct((8,), np.float32),), {}))
