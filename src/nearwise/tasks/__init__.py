"""Putting a metric to work."""
