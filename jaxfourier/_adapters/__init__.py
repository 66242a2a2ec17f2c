"""What counts as a target, and the public `from_*` functions that make one."""
