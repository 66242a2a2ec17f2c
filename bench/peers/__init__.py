"""What the library is compared with: other packages, and what an expert would write by hand."""
