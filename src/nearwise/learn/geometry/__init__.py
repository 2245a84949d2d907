"""Scaling, whitening and the directions in which rows spread."""
