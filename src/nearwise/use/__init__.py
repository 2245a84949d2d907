"""Putting a distance to work."""
