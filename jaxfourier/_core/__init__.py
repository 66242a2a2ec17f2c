"""Values: `Spectrum`, results, random streams, checks on arguments, and the file format."""
