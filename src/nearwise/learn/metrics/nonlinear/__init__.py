"""Methods whose map is not a matrix."""
