"""Losses: squared edge lengths in, a value and one derivative per edge out."""
