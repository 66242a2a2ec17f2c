"""The and-inverter graph: the one form that every circuit takes before it is evaluated."""

from collections.abc import Callable, Sequence

# As in AIGER, a literal is twice a node, plus one if negated. Node 0 is the constant.
FALSE, TRUE = 0, 1


class Graph:
    """Two-input ANDs of literals. Nodes 1 to n are the inputs; an AND follows its operands.

    Each operation takes literals and returns one. Constants are propagated and equal ANDs are
    shared, which makes tables and redundant netlists cheap.
    """

    def __init__(self, n: int) -> None:
        self.n = n
        self.operands: dict[int, tuple[int, int]] = {}
        self._literals: dict[tuple[int, int], int] = {}
        self._tables: dict[tuple[int, ...], int] = {}

    def input(self, i: int) -> int:
        return 2 * (i + 1)

    def both(self, a: int, b: int) -> int:
        """a AND b. This is the only operation that adds a node."""
        a, b = min(a, b), max(a, b)
        if a in (FALSE, b ^ 1):
            return FALSE
        if a in (TRUE, b):
            return b
        if (a, b) not in self._literals:
            node = 1 + self.n + len(self.operands)
            self.operands[node] = a, b
            self._literals[a, b] = 2 * node
        return self._literals[a, b]

    def select(self, condition: int, if_true: int, if_false: int) -> int:
        if if_true == if_false:
            return if_true
        return self.any([self.both(condition, if_true), self.both(condition ^ 1, if_false)])

    def all(self, literals: Sequence[int]) -> int:
        return _balanced(self.both, literals or [TRUE])

    def any(self, literals: Sequence[int]) -> int:
        return self.all([literal ^ 1 for literal in literals]) ^ 1

    def parity(self, literals: Sequence[int]) -> int:
        return _balanced(lambda a, b: self.select(a, b ^ 1, b), literals or [FALSE])

    def cube(self, literals: Sequence[int], pattern: str) -> int:
        """Whether the literals match a pattern of 0, 1 and -."""
        pairs = zip(literals, pattern, strict=True)
        return self.all([literal ^ (bit == "0") for literal, bit in pairs if bit != "-"])

    def lookup(self, literals: Sequence[int], table: int) -> int:
        """Bit r of `table`, where literal i is bit i of r.

        This is a reduced decision diagram: each distinct subtable is built once, and is reused
        for its negation and by every other table of the same literals.
        """
        if table == 0:
            return FALSE
        if table & 1:
            return self.lookup(literals, table ^ _ones(2 ** len(literals))) ^ 1
        if (key := (table, *literals)) not in self._tables:
            *rest, last = literals
            half = 2 ** len(rest)
            high, low = self.lookup(rest, table >> half), self.lookup(rest, table & _ones(half))
            self._tables[key] = self.select(last, high, low)
        return self._tables[key]


def _ones(count: int) -> int:
    return (1 << count) - 1


def _balanced(combine: Callable[[int, int], int], literals: Sequence[int]) -> int:
    """Reduces by halves, so that a wide gate adds only logarithmic depth."""
    if len(literals) == 1:
        return literals[0]
    half = len(literals) // 2
    return combine(_balanced(combine, literals[:half]), _balanced(combine, literals[half:]))
