"""Circuit files and their evaluation. This layer makes targets and knows no search."""
