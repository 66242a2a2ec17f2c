"""The only layer that calls a target."""
