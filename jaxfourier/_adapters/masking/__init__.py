"""The game that explains a model at one input: each player shows its entries, or hides them."""
