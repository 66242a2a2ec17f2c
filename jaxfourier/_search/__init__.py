"""The searches for heavy coefficients. They propose, and `_certify` decides."""
