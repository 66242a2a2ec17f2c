"""The array code that every other layer uses. Nothing here queries f.

Read `bits` first, for how subsets and points are packed. Then read `sketch`, which hashes a
spectrum into buckets.

- Data: `bits`, `fields` (variables of many values), `polynomial` (a sparse polynomial h).
- The Walsh-Hadamard transform: `transform` (the public `fwht`), `butterflies` (its passes),
  `table_transform` (for tables of sketches, whose size is traced).
- Random points: `threefry` (uniform words), `distribution` (other product distributions).
- Sizes: `device` (blocks and chunks), `shapes` (the size classes of the hashed search).
- Writing a *kernel*, which is a jitted function: `compiler`, `blocks`, `loops`, `spares`.

A first call spends most of its time compiling. So arrays are padded to a few shapes, and the
number of *live* rows, those that are not padding, is a traced value. Where a CPU and an
accelerator need different code, one function holds both forms and picks by its `Device`.
"""
