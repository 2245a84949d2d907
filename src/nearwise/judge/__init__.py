"""Choosing among candidates on held-out rows, and the verdict on whether learning helped."""
