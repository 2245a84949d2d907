"""Texts as vectors, and as words to match."""
