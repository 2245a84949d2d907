"""Checks on the rows and the parameters that users pass."""
