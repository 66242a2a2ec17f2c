"""Measured fitness landscapes, as tables of examples for `fit`. Needs pandas."""

import csv

import numpy as np
import pandas as pd

from bench.cases import DATA

# The fluorescence landscape of Poelwijk, Socolich and Ranganathan (2019), on 13 binary sites.
POELWIJK = DATA / "landscapes" / "poelwijk2019.csv"
# name: path, for the landscapes with many letters at a site
LETTER_LANDSCAPES = {
    path.name.split(".")[0]: path
    for path in sorted((DATA / "landscapes" / "letters").glob("*.csv.gz"))
}
TRAINING_ROWS, TEST_ROWS = 2000, 10_000  # at most


def read_landscape(path):
    """Return Poelwijk's genotypes, as int[rows, 13], and their brightness."""
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    genotypes = np.array([[int(site) for site in row["genotype"]] for row in rows])
    return genotypes, np.array([float(row["brightness"]) for row in rows])


def split_letters(path, seed):
    """Return random (letters[rows, sites], fitness[rows]) for training, and others for testing."""
    table = pd.read_csv(path, keep_default_na=False, na_values={"fitness": [""]}).dropna()
    table, rows = table.sample(frac=1, random_state=seed), min(TRAINING_ROWS, len(table) // 4)
    table = table[: rows + TEST_ROWS]
    letters, y = np.array(list(map(list, table.genotype))), table.fitness.to_numpy()
    return (letters[:rows], y[:rows]), (letters[rows:], y[rows:])
