"""Statistics: sample-size bounds, estimators and sketches."""
