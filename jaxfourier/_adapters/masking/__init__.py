"""The game that explains a model at one input x. Read `adapter.py` first.

Each player either shows its entries of x, or hides them behind a background row. `groups` assigns
entries to players, and `inputs` builds the model's batches for each type of x.
"""
