"""A `.pla` file as a circuit: an AND for each cube, and an OR for each output."""

import functools
from pathlib import Path
from typing import NamedTuple

from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    Gate,
    Netlist,
    NetlistError,
    Port,
    negated,
    numbered,
)
from jaxfourier._targets.circuits.pla import Cube, Pla, parse_pla


class _Masks(NamedTuple):
    """A cube's pattern, with a bit for each input."""

    care: int  # the inputs that are 0 or 1, and not - (don't care)
    ones: int  # the inputs that are 1
    cube: Cube


def read_pla(path: Path) -> Netlist:
    pla = parse_pla(path)
    if pla.lists_both_sets:
        _require_every_row(pla)
    # Only the on-set is used, or else only the off-set. A don't-care counts as an unlisted row.
    listed, combine = ("1", Graph.any) if "f" in pla.type else ("0", negated(Graph.any))
    inputs, outputs = numbered("i", len(pla.inputs)), numbered("o", len(pla.outputs))
    cubes = {str(cube.line): cube for cube in pla.cubes}
    gates = [
        Gate(signal, functools.partial(Graph.cube, pattern=cube.pattern), inputs)
        for signal, cube in cubes.items()
    ]
    for j, output in enumerate(outputs):
        terms = [signal for signal, cube in cubes.items() if cube.values[j] == listed]
        gates.append(Gate(output, combine, terms))
    return Netlist(
        list(map(Port, inputs, pla.inputs)), gates, list(map(Port, outputs, pla.outputs))
    )


def _require_every_row(pla: Pla) -> None:
    masks = list(map(_as_masks, pla.cubes))
    for j, name in enumerate(pla.outputs):
        if not _covers(pla, j, [each for each in masks if each.cube.values[j] in "01"]):
            raise NetlistError(
                f"output {name!r} is unspecified on some rows, so this file of type {pla.type} is "
                "a table of examples, not a circuit. Learn from it with `x, y = "
                "jaxfourier.read_examples(path)` and `jaxfourier.fit(x, y, key=0)`, or change it "
                "to '.type f' if those rows are 0"
            )


def _as_masks(cube: Cube) -> _Masks:
    care, ones = cube.pattern.replace("0", "1").replace("-", "0"), cube.pattern.replace("-", "0")
    return _Masks(int(care or "0", 2), int(ones or "0", 2), cube)


def _covers(pla: Pla, output: int, masks: list[_Masks]) -> bool:
    """Whether the cubes cover every row, by Shannon expansion. Raises if it meets a contradiction.

    `parts` is a stack of subcubes to check, each as a mask of the inputs that are not yet fixed
    and the cubes that intersect it.
    """
    parts = [(-1, masks)]
    while parts:
        open_, masks = parts.pop()
        if not masks:
            return False
        widest = min(masks, key=lambda each: (each.care & open_).bit_count())
        care = widest.care & open_
        if care and any(each.care & open_ != care for each in masks):
            bit = care & -care
            # The half that the widest cube misses is the likelier to have a gap, so it pops first.
            for side in widest.ones, ~widest.ones:
                half = [each for each in masks if not each.care & bit & (each.ones ^ side)]
                parts.append((open_ ^ bit, half))
            continue
        # Either one cube fills the part (`care` is 0), or every cube fixes exactly the inputs
        # of `care`. So the part is covered if every assignment to `care` appears.
        rows = {widest.ones & care: widest.cube}
        for _, ones, cube in masks:
            if (first := rows.setdefault(ones & care, cube)).values[output] != cube.values[output]:
                raise pla.contradiction(output, first, cube)
        if len(rows) < 2 ** care.bit_count():
            return False
    return True
