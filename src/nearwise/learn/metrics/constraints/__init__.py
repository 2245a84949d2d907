"""Methods that learn from a batch of pairs or comparisons."""
