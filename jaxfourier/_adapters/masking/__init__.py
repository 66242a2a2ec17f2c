"""The game that explains a model at one input x. Read `adapter.py` first.

A *player* is a variable of the game. It either shows its entries of x to the model, or hides them
behind a row of the *background*, which is the user's `baseline`. `groups` assigns entries to
players, and `inputs` builds the model's batches for each type of x.
"""
