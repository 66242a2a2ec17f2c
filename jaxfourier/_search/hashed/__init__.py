"""The hashed search: a frozen state, its steps, and the policy that chooses them."""
