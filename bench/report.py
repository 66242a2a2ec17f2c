"""Printing a section's table row by row, so that a failure loses only its own cells."""

import functools
import importlib.util

from bench.isolate import Failed, Worker, isolated
from jaxfourier.benchmark.timing import markdown_row


def fresh(measure):
    """A step for `Report.table` that runs `measure(name)` in a new process for each row."""
    return functools.partial(isolated, measure)


def print_heading(columns):
    print(markdown_row(columns.values()), "|---" * len(columns) + "|", sep="\n", flush=True)


def print_row(columns, row):
    print(markdown_row(_escaped(row.get(key, "")) for key in columns), flush=True)


def _escaped(cell):
    return cell.replace("|", "/") if isinstance(cell, str) else cell


class Report:
    """One section's output, with the command's options and the failures so far."""

    def __init__(self, options):
        self.options, self.worker, self.failures = options, Worker(), []

    def reused(self, measure):
        """As `fresh`, in one process for all rows: for rows with no first call or peak memory."""
        return functools.partial(self.worker.call, measure)

    def has_peer(self, module):
        """Whether to run the peer that needs this module."""
        if self.options.no_peers:
            return False
        if not (is_installed := importlib.util.find_spec(module) is not None):
            print(f"Without {module}, which comes with the extra `bench`.\n")
        return is_installed

    def chosen(self, names):
        """The names that the options `--only` and `--smoke` leave."""
        names = [name for name in names if self.options.only in name]
        return names[:1] if self.options.smoke else names

    def table(self, columns, names, *steps):
        """Print a row for each name as soon as it is measured, and return the rows.

        Args:
            columns: The heading for each key of a row. The first column holds the name.
            names: The names of the cases.
            steps: Functions from a name to some of its row, as a dict. A step that is False is
                skipped. If one raises `Failed`, the row's first empty cell says why.
        """
        print_heading(columns)
        rows = []
        for name in self.chosen(names):
            row = {next(iter(columns)): name}
            for step in filter(None, steps):
                try:
                    row |= step(name)
                except Failed as failure:
                    self.failures.append(f"{name}: {failure}")
                    row[next(key for key in columns if key not in row)] = f"failed: {failure}"
            print_row(columns, row)
            rows.append(row)
        return rows

    def say(self, text):
        """Print a paragraph of summary figures under the table."""
        print(f"\n{text}", flush=True)
