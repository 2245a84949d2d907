"""From the columns of a real table to numbers."""
