"""The searches for heavy coefficients, and their certificate."""
