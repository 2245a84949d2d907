"""Predictions from a learned distance, with the training rows behind each."""
